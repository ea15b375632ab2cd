"""Independent Spark jobs side by side, which hides the driver's planning behind other tasks."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from pyspark import SparkContext

T = TypeVar("T")
R = TypeVar("R")


def each(action: Callable[[str, T], R], things: Mapping[str, T]) -> dict[str, R]:
    """`action(name, thing)` by name. Every call has ended by the time an error is raised.

    The jobs stay in the caller's job group and scheduler pool, which Spark keeps per thread.
    """
    context: Any = SparkContext._active_spark_context
    scala = context and context._jsc.sc()
    properties = scala and scala.getLocalProperties()

    def inherit() -> None:
        if scala:
            scala.setLocalProperties(properties.clone())

    with ThreadPoolExecutor(4, initializer=inherit) as pool:
        return dict(zip(things, pool.map(action, things, things.values()), strict=True))


def together(*jobs: Callable[[], Any]) -> list[Any]:
    return list(each(lambda _, job: job(), {str(n): job for n, job in enumerate(jobs)}).values())
