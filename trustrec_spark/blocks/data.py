"""A data set's events and links, cut into blocks once for all the stages of a run."""

from collections.abc import Callable, Container
from functools import partial
from threading import RLock
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from trustrec_spark.blocks.frames import scatter, sparse_blocks
from trustrec_spark.blocks.sizing import Size, available_cores, block_count
from trustrec_spark.blocks.spark import SparkGrid
from trustrec_spark.blocks.values import Block, Blocked, unzip, zip_map
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr, entry_numbers, from_entries, numbered_entries

if TYPE_CHECKING:
    from trustrec_spark.schemas import Dataset, Layout

Kept = TypeVar("Kept", bound=tuple[Blocked[Any] | None, ...])
NO_TIME = np.iinfo(np.int64).min // 2


class Events(NamedTuple):
    """A row for each user, with NaN for an event without a rating, and each entry's time."""

    ratings: Blocked[Csr]
    times: Blocked[Array]


class History(NamedTuple):
    """Each user's rows of the purchases, by item and then by time, and as two matrices."""

    kinds: Csr
    times: Csr


def grid_for(
    spark: SparkSession, entries: int, users: int, items: int, layout: "Layout"
) -> SparkGrid:
    """With as many blocks as a run on that much data needs."""
    size = Size(entries, users, items, layout.rank, layout.top_n)
    blocks = layout.blocks or block_count(size, available_cores(spark))
    return SparkGrid(spark, blocks, layout.mapped_files)


class BlockedData:
    """Each part is cut when it is first read. `whole` is the data of which this is `without`."""

    def __init__(self, data: "Dataset", whole: "BlockedData | None" = None) -> None:
        facts, layout, spark = data.facts, data.layout, data.events.sparkSession
        self.facts, self.whole = facts, whole
        self._events, self._links, self._ignored = data.events, data.links, data.ignored
        self._history = data.history
        self._kept: dict[str, Any] = {}
        self._made_from: dict[str, Any] = {}
        self._lock = RLock()
        sizes = facts.events + facts.links, facts.users, facts.items
        self.grid: SparkGrid = whole.grid if whole else grid_for(spark, *sizes, layout)

    @property
    def events(self) -> Events:
        return self.once("events", self._cut_events)

    @property
    def ratings(self) -> Blocked[Csr]:
        return self.events.ratings

    @property
    def paid(self) -> Blocked[Csr]:
        """The events that are purchases."""
        if self.facts.all_paid:
            return self.ratings
        bought = self._events.where("quantity IS NOT NULL").select("user", "item", "quantity")
        return self._matrix(bought, self.facts.kinds.get("purchase", 0))

    @property
    def links(self) -> Blocked[Csr]:
        """A row for each truster, negative for distrust."""
        return self.once("links", lambda: (self._matrix(self._links, self.facts.links),))[0]

    @property
    def history(self) -> Blocked[History] | None:
        """None where it says nothing that the events do not."""
        if self._history is None or not self.facts.history_matters:
            return None
        rows = self._history.where("user IS NOT NULL").select("user", "item", "kind", "time")
        build, grid = partial(_history, self.facts.users), self.grid
        return self.once(
            "history", lambda: (zip_map(build, scatter(grid, rows), grid.each()).cache(),)
        )[0]

    def once(self, name: str, make: Callable[[], Kept], made_from: Any = None) -> Kept:
        """Cached values that outlast `release`. They give way to ones `made_from` other things."""
        with self._lock:
            if name not in self._kept or self._made_from[name] != made_from:
                self.grid.release_only(self._kept.pop(name, ()))
                self._kept[name], self._made_from[name] = make(), made_from
            return self._kept[name]

    def release(self, everything: bool = False, but: Container[str] = ()) -> None:
        """Free all but the values of `once`. With `everything` they go too, `but` for some."""
        owners = [self, self.whole] if self.whole else [self]
        for owner in owners if everything else ():
            owner._kept = {name: kept for name, kept in owner._kept.items() if name in but}
        kept = (part for owner in owners for parts in owner._kept.values() for part in parts)
        self.grid.release_all(list(kept))

    def _matrix(self, entries: DataFrame, count: int) -> Blocked[Csr]:
        if count:
            return sparse_blocks(self.grid, entries, self.facts.users).cache()
        return self.grid.each().map(partial(_no_entries, self.facts.users))

    def _cut_events(self) -> Events:
        if self.whole:
            ignored = self._ignored.select("user", "item", "rating")
            gone = sparse_blocks(self.grid, ignored, self.facts.users)
            return Events(*unzip(zip_map(_without, *self.whole.events, gone)))
        columns = ["user", "item", "rating", *(["time"] if self.facts.time_range else [])]
        rows = scatter(self.grid, self._events.select(*columns))
        return Events(*unzip(zip_map(partial(_events, self.facts.users), rows, self.grid.each())))


def times_of(column: pa.ChunkedArray) -> Array:
    return column.fill_null(NO_TIME).to_numpy()


def _events(users: int, table: pa.Table, block: Block) -> tuple[Csr, Array]:
    """Data without times gets an empty array of them."""
    user, item, rating = (column.to_numpy() for column in table.columns[:3])
    rows, height = user // block.count, len(block.ids(users))
    if "time" not in table.column_names:
        return from_entries(rows, item, rating, height), np.zeros(0, np.int64)
    matrix, order = numbered_entries(rows, item, height)
    return matrix.with_values(rating[order]), times_of(table["time"])[order]


def _history(users: int, table: pa.Table, block: Block) -> History:
    times = times_of(table["time"])
    first = np.lexsort((table["kind"].to_numpy(), times))
    user, item, kind = (column.to_numpy()[first] for column in table.columns[:3])
    matrix, order = numbered_entries(user // block.count, item, len(block.ids(users)))
    return History(matrix.with_values(kind[order]), matrix._replace(values=times[first][order]))


def _without(ratings: Csr, times: Array, gone: Csr) -> tuple[Csr, Array]:
    keep, found = np.ones(len(ratings.columns), bool), entry_numbers(ratings, gone)
    keep[found[found >= 0]] = False
    return ratings.where(keep), times[keep] if len(times) else times


def _no_entries(users: int, block: Block) -> Csr:
    nothing = np.zeros(0, np.int32)
    return from_entries(nothing, nothing, nothing, len(block.ids(users)))
