"""What the benchmarks share: public data sets, clocks, fresh processes and Markdown tables."""

import json
import multiprocessing
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import psutil
from pyspark.sql import SparkSession

from trustrec_spark import ingest
from trustrec_spark.config.loader import load
from trustrec_spark.data.dataset import Dataset

TRUSTREC = str(Path(sys.executable).with_name("trustrec"))
PUBLIC = {
    "filmtrust": {"ratings": "ratings.txt", "trust": "trust.txt"},
    "ciaodvd": {"ratings": "movie-ratings.txt", "trust": "trusts.txt"},
    "ciao": {"ratings": "ratings.csv.gz", "trust": "trust.csv.gz"},
    "epinions": {"ratings": "ratings.csv.gz", "trust": "trust.csv.gz"},
    "ml-latest-small": {"ratings": "ratings.csv", "items": "movies.csv"},
    "lastfm": {"purchases": "ratings.txt", "trust": "trusts.txt"},
    "online-retail": {"purchases": "."},
}
MEASURED = ["total", "driver MB", "memory GB", "disk GB"]
STAGES = ["ingest", "shilling", "trust", "pmf", "recommend", "publish"]
COLUMNS = {"ciaodvd": ["user_id=1", "item_id=2", "rating=5"]}


def public_inputs(folder: Path, name: str) -> ingest.Inputs:
    return ingest.Inputs(**{kind: str(folder / name / f) for kind, f in PUBLIC[name].items()})


def public(
    spark: SparkSession, folder: Path, name: str, *assignments: str, before: int | None = None
) -> Dataset:
    columns = [f"ratings.columns.{column}" for column in COLUMNS.get(name, [])]
    settings = load(None, [*columns, *assignments])
    return ingest.read(spark, public_inputs(folder, name), settings, before)


def timed(work: Callable[..., Any], *arguments: Any, **named: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work(*arguments, **named)
    return time.perf_counter() - started, result


def shuffled(spark: SparkSession) -> int:
    """The bytes that the session has written to shuffles so far."""
    context = spark.sparkContext._jsc.sc()
    context.listenerBus().waitUntilEmpty()
    executors = context.statusStore().executorList(False)
    return sum(executors.apply(n).totalShuffleWrite() for n in range(executors.size()))


def alone(work: Callable[..., Any], *arguments: Any) -> Any:
    """The result of a function, run in a process, and so a JVM, of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def flags(inputs: ingest.Inputs) -> list[str]:
    return [word for name, path in vars(inputs).items() if path for word in (f"--{name}", path)]


def command(*words: Any) -> dict[str, float]:
    """A command's seconds, its own peak memory, and the machine's peak memory and added disk."""

    def disk() -> int:
        return shutil.disk_usage(tempfile.gettempdir()).used

    with tempfile.TemporaryFile("w+") as output:
        started, before, peaks = time.perf_counter(), disk(), [0, 0, 0]
        process = psutil.Popen(list(map(str, words)), stdout=output, stderr=subprocess.STDOUT)
        while process.poll() is None:
            before = min(before, disk())  # the last command's JVM may still be deleting its files
            now = process.memory_info().rss / 2**20, psutil.virtual_memory().used / 1e9
            peaks = list(map(max, peaks, (*now, (disk() - before) / 1e9)))
            time.sleep(0.1)
        if process.returncode:
            output.seek(0)
            raise RuntimeError(output.read()[-5000:])
    return dict(zip(MEASURED, (time.perf_counter() - started, *peaks), strict=True))


def latest(output: Path) -> Path:
    return output / "runs" / (output / "LATEST").read_text().strip()


def manifest(run: Path) -> dict[str, Any]:
    return json.loads((run / "manifest.json").read_text())


def whole_run(inputs: ingest.Inputs, output: Path, *words: str) -> dict[str, float]:
    """`trustrec run`: the seconds of each stage, and what `command` measures."""
    shutil.rmtree(output, ignore_errors=True)
    measured = command(TRUSTREC, "run", *flags(inputs), "--output", output, *words)
    return manifest(latest(output))["seconds"] | measured


def show(header: Sequence[str], rows: Iterable[Sequence[Any]], digits: int = 1) -> None:
    """Print a Markdown table, each row as soon as it is there."""
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|", flush=True)
    for row in rows:
        cells = (f"{cell:,.{digits}f}" if isinstance(cell, float) else str(cell) for cell in row)
        print("| " + " | ".join(cells) + " |", flush=True)
