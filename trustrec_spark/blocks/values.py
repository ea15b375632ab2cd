"""Blocked and shared values, and the grid that holds them in this process."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce, wraps
from typing import Any, Generic, Literal, ParamSpec, TypeVar, cast, overload

import numpy as np

from trustrec_spark.kernels import Array

A = TypeVar("A")
B = TypeVar("B")
C = TypeVar("C")
D = TypeVar("D")
E = TypeVar("E")
F = TypeVar("F")
G = TypeVar("G")
R = TypeVar("R")
T = TypeVar("T", covariant=True)
P = ParamSpec("P")
# How a cache is kept. Two copies outlive the loss of an executor, and a checkpoint is two copies
# that also cut the tasks' lineage.
Level = Literal["once", "twice", "checkpoint"]


@dataclass(frozen=True)
class Block:
    """One of `count` blocks."""

    index: int
    count: int

    def ids(self, total: int) -> Array:
        """Which of the ids below `total` this block owns."""
        return np.arange(self.index, total, self.count, dtype=np.int32)


class Blocked(Generic[T]):
    """One value for each block. On Spark it is computed when, and as often as, it is needed."""

    def __init__(self, grid: "Grid", node: Any) -> None:
        self.grid, self.node = grid, node  # only the grid knows what a node is

    def map(self, function: Callable[[T], R]) -> "Blocked[R]":
        return zip_map(function, self)

    def cache(self, level: Level = "once") -> "Blocked[T]":
        """The same values, computed once."""
        (cached,) = self.grid.store(self.map(lambda value: (value,)), 1, level)
        return cached

    def computed(self) -> "Blocked[T]":
        """Fill a cache now, and not when it is first read."""
        self.map(lambda _: None).collect()
        return self

    def collect(self) -> list[T]:
        """Every block's value on the driver, so only for values that are small."""
        return self.grid.collect(self)

    def reduce(self, combine: Callable[[T, T], T] = operator.add) -> T:
        """The values combined in the order of their blocks, so that sums are repeatable."""
        return reduce(combine, self.collect())


class Shared(Blocked[T]):
    """The same value for every block, sent once to each executor. The driver has it as `value`."""

    def __init__(self, grid: "Grid", node: Any, value: T) -> None:
        super().__init__(grid, node)
        self.value = value


class Grid:
    """Blocks in this process, one after the other. `SparkGrid` does the same on Spark."""

    def __init__(self, blocks: int = 1) -> None:
        self.blocks = blocks

    def of(self, values: Sequence[A]) -> Blocked[A]:
        """A value for each block, from this process."""
        return Blocked(self, list(values))

    def each(self) -> Blocked[Block]:
        """Tells each block which it is."""
        return self.of([Block(index, self.blocks) for index in range(self.blocks)])

    def none(self) -> Blocked[None]:
        """What stands for an optional value that is not given."""
        return self.each().map(lambda _: None)

    def broadcast(self, value: A) -> Shared[A]:
        return Shared(self, [value] * self.blocks, value)

    def apply(self, function: Callable[..., R], given: Sequence[Blocked[Any]]) -> Blocked[R]:
        return self.of(list(map(function, *(values.node for values in given))))

    def store(
        self, tuples: Blocked[Any], kept: int, level: Level, sent: int = 0
    ) -> list[Blocked[Any]]:
        """Cache the first `kept` parts of each tuple apart, and `shuffle` the `sent` after them.

        One task thus computes a block's result and sends its messages.
        """
        parts = [tuples.map(operator.itemgetter(part)) for part in range(kept + sent)]
        return parts[:kept] + [self.shuffle(part) for part in parts[kept:]]

    def shuffle(self, outgoing: Blocked[Sequence[A]]) -> Blocked[list[A]]:
        return self.of([list(incoming) for incoming in zip(*outgoing.node, strict=True)])

    def collect(self, values: Blocked[A]) -> list[A]:
        return values.node

    def mark(self) -> int:
        """Now, for `release`."""
        return 0

    def release(self, since: int, keep: Sequence[Blocked[Any] | None] = ()) -> None:
        """Free the caches, shuffles and broadcasts that this thread made since a `mark`.

        What `keep` reads stays. What is freed can still be used, but is then computed again.
        """


# fmt: off
@overload
def zip_map(function: Callable[[A], R], a: Blocked[A], /) -> Blocked[R]: ...
@overload
def zip_map(function: Callable[[A, B], R], a: Blocked[A], b: Blocked[B], /) -> Blocked[R]: ...
@overload
def zip_map(function: Callable[[A, B, C], R], a: Blocked[A], b: Blocked[B], c: Blocked[C],
            /) -> Blocked[R]: ...
@overload
def zip_map(function: Callable[[A, B, C, D], R], a: Blocked[A], b: Blocked[B], c: Blocked[C],
            d: Blocked[D], /) -> Blocked[R]: ...
@overload
def zip_map(function: Callable[[A, B, C, D, E], R], a: Blocked[A], b: Blocked[B], c: Blocked[C],
            d: Blocked[D], e: Blocked[E], /) -> Blocked[R]: ...
@overload
def zip_map(function: Callable[[A, B, C, D, E, F], R], a: Blocked[A], b: Blocked[B], c: Blocked[C],
            d: Blocked[D], e: Blocked[E], f: Blocked[F], /) -> Blocked[R]: ...
@overload
def zip_map(function: Callable[[A, B, C, D, E, F, G], R], a: Blocked[A], b: Blocked[B],
            c: Blocked[C], d: Blocked[D], e: Blocked[E], f: Blocked[F], g: Blocked[G],
            /) -> Blocked[R]: ...
# fmt: on
def zip_map(function: Callable[..., R], /, *given: Blocked[Any]) -> Blocked[R]:
    """`function` of each block's values, which it must not change. Chained calls share one task."""
    return given[0].grid.apply(function, given)


def unzip(tuples: Blocked[tuple[A, B]], level: Level = "once") -> tuple[Blocked[A], Blocked[B]]:
    """Cache the parts of a pair apart, so that each reader is sent only the part that it reads."""
    first, second = tuples.grid.store(tuples, 2, level)
    return first, second


def shuffle(outgoing: Blocked[Sequence[A]]) -> Blocked[list[A]]:
    """From each block's values for every block, to each block's values from every block."""
    return outgoing.grid.shuffle(outgoing)


def blocked_in(*values: Any) -> list[Blocked[Any]]:
    """The blocked values among these, and inside any tuples, lists and dictionaries of them."""
    found: list[Blocked[Any]] = []
    for value in values:
        if isinstance(value, Blocked):
            found.append(value)
        elif isinstance(value, tuple | list):
            found += blocked_in(*value)
        elif isinstance(value, dict):
            found += blocked_in(*value.values())
    return found


def in_one_task(program: Callable[P, Blocked[R]]) -> Callable[P, Blocked[R]]:
    """A program of many steps, which a single block takes in one task and not in many jobs.

    Its blocked arguments may stand in named tuples.
    """

    @wraps(program)
    def run(*given: P.args, **named: P.kwargs) -> Blocked[R]:
        inputs: list[Blocked[Any]] = []

        def set_aside(values: Blocked[Any]) -> Blocked[Any]:
            inputs.append(values)
            return Blocked(Grid(), len(inputs) - 1)

        positional = [_replaced(argument, set_aside) for argument in given]
        by_name = {name: _replaced(argument, set_aside) for name, argument in named.items()}
        grid = inputs[0].grid
        if grid.blocks > 1 or type(grid) is Grid:
            return program(*given, **named)

        def alone(*values: Any) -> R:
            def filled(argument: Any) -> Any:
                return _replaced(argument, lambda aside: Grid().of([values[aside.node]]))

            keywords = {name: filled(argument) for name, argument in by_name.items()}
            return cast(Any, run)(*map(filled, positional), **keywords).collect()[0]

        return grid.apply(alone, inputs)

    return run


def _replaced(argument: Any, change: Callable[[Blocked[Any]], Blocked[Any]]) -> Any:
    if isinstance(argument, tuple) and hasattr(argument, "_fields"):
        return type(argument)(*(_replaced(field, change) for field in argument))
    return change(argument) if isinstance(argument, Blocked) else argument
