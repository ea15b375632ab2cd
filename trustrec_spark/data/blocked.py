"""A data set on blocks, which is how every stage reads it."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyspark.sql import functions as F

from trustrec_spark.blocks.exchange import concatenate, interleave
from trustrec_spark.blocks.frames import BlockedTable, scatter, sparse_blocks
from trustrec_spark.blocks.spark import SparkGrid
from trustrec_spark.blocks.values import Block, Blocked, Shared, blocked_in, zip_map
from trustrec_spark.data import left_out as without
from trustrec_spark.data.left_out import LeftOut
from trustrec_spark.data.log import History, Log, as_log, history_of, kept_by_guests
from trustrec_spark.data.pairs import MergedEvents, Pairs, pseudo_ratings, scatter_events
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr, empty, index_of
from trustrec_spark.schemas import is_product_column

if TYPE_CHECKING:
    from trustrec_spark.data.dataset import Dataset


class BlockedData:
    """The owner of a data set's caches. Each part is cut when it is first read, until `release`."""

    def __init__(self, data: "Dataset", merged: MergedEvents | None = None) -> None:
        self.data, self.facts = data, data.facts
        self._ingested = merged.rows if merged else None
        if merged:
            self.merged = merged

    @property
    def whole(self) -> "BlockedData":
        """The data with all that the shilling stage left out."""
        return self

    @cached_property
    def grid(self) -> SparkGrid:
        if self._ingested:
            assert isinstance(self._ingested.grid, SparkGrid)
            return self._ingested.grid
        facts, spark = self.facts, self.data.users.sparkSession
        return self.data.layout.grid(spark, facts.events + facts.links, facts.users, facts.items)

    @cached_property
    def merged(self) -> MergedEvents:
        facts = self.facts
        rows = self._ingested or scatter_events(self.grid, self.data.events, bool(facts.kinds))
        return MergedEvents.of(rows, facts.users, facts.only_browsed)

    @property
    def events(self) -> Blocked[pa.Table]:
        return self.merged.rows

    @cached_property
    def pairs(self) -> Pairs:
        pairs = self.merged.pairs
        if self.facts.explicit:
            return pairs
        ratings = zip_map(partial(pseudo_ratings, self.facts), pairs.ratings, pairs.quantities)
        return pairs._replace(ratings=ratings.cache())

    @property
    def ratings(self) -> Blocked[Csr]:
        return self.pairs.ratings

    @property
    def times(self) -> Blocked[Array]:
        """Each pair's time, or an empty array for undated data."""
        if self.facts.time_range:
            return self.pairs.times
        return self.grid.each().map(lambda _: np.zeros(0, np.int64))

    @cached_property
    def history(self) -> Blocked[History] | None:
        """None where it says nothing that the pairs do not."""
        if not self.facts.history_matters:
            return None
        return zip_map(partial(history_of, self.facts.users), self.events, self.grid.each()).cache()

    @property
    def log(self) -> Blocked[Log]:
        history: Blocked[History | None] = self.history or self.grid.none()
        return zip_map(as_log, self.ratings, self.times, history)

    @cached_property
    def anonymous(self) -> Blocked[Log] | None:
        """The events that count for their item's popularity alone, such as guests' purchases."""
        has_guests = self.facts.sources.get("purchases", {}).get("guests") != 0
        return self.events.map(kept_by_guests).cache() if self.facts.kinds and has_guests else None

    @cached_property
    def links(self) -> Blocked[Csr]:
        """A row for each truster, negative for distrust."""
        users = self.facts.users
        if self.facts.links:
            return sparse_blocks(self.grid, self.data.links, users).cache()
        return self.grid.each().map(lambda block: empty(len(block.ids(users))))

    @cached_property
    def left_out(self) -> Blocked[LeftOut]:
        users = self.facts.users
        return self.grid.each().map(lambda block: LeftOut.nobody(len(block.ids(users))))

    @cached_property
    def user_ids(self) -> Blocked[pa.Table]:
        """The column `user_id`, with a row for each user."""
        rows = scatter(self.grid, self.data.users.select("user", "user_id"))
        return zip_map(partial(_in_order, self.facts.users), rows, self.grid.each()).cache()

    def user_attributes(self) -> Blocked[pa.Table]:
        """The column `attributes`, with a row for each user."""
        rows = scatter(self.grid, self.data.users.select("user", "attributes"))
        return zip_map(partial(_in_order, self.facts.users), rows, self.grid.each())

    @cached_property
    def items(self) -> pa.Table:
        """ITEMS on the driver, in their order. Of the attributes it has only `item_group_id`."""
        understood = self.facts.sources.get("items", {}).get("understood", {})
        columns: list[Any] = ["item", "item_id", "title", "categories"]
        if names := list(filter(is_product_column, understood.get("attributes", ()))):
            columns.append(
                F.map_filter("attributes", lambda key, _: key == names[0]).alias("attributes")
            )
        rows = scatter(self.grid, self.data.items.select(columns))
        return interleave(
            zip_map(partial(_in_order, self.facts.items), rows, self.grid.each()).collect()
        )

    @cached_property
    def item_ids(self) -> Shared[pa.Table]:
        return self.grid.broadcast(self.items.select(["item_id", "title"]))

    def caches(self) -> list[Blocked[Any]]:
        """What this object has made so far."""
        return blocked_in(vars(self))

    def release(self, everything: bool = False) -> None:
        """Free what was made from the data. With `everything`, free the data's own parts too."""
        if everything:
            for owner in {self, self.whole}:
                owner._forget()
        self.grid.release_all(keep=[] if everything else self.caches() + self.whole.caches())

    def _forget(self) -> None:
        for name in list(vars(self)):
            if name != "grid" and isinstance(getattr(type(self), name, None), cached_property):
                delattr(self, name)


class CleanData(BlockedData):
    """The same without flagged users' events and links, and without capped surges."""

    def __init__(self, whole: BlockedData, suspects: BlockedTable) -> None:
        self.data, self.facts, self.grid = whole.data, whole.facts, whole.grid
        self._whole, self._suspects = whole, suspects

    @property
    def whole(self) -> BlockedData:
        return self._whole

    @cached_property
    def left_out(self) -> Blocked[LeftOut]:
        read = partial(LeftOut.of, self.facts.users)
        return zip_map(read, self._suspects.rows, self.grid.each()).cache()

    @property
    def events(self) -> Blocked[pa.Table]:
        return zip_map(without.events_without, self.left_out, self.whole.events, self.grid.each())

    @cached_property
    def pairs(self) -> Pairs:
        kept = zip_map(without.pairs_without, self.left_out, *self.whole.pairs)
        return Pairs(*self.grid.store(kept, 3, "once"))

    @cached_property
    def history(self) -> Blocked[History] | None:
        history = self.whole.history
        return zip_map(without.history_without, self.left_out, history).cache() if history else None

    @cached_property
    def anonymous(self) -> Blocked[Log]:
        pairs, guests = self.whole.pairs, self.whole.anonymous
        counted = zip_map(without.still_counted, self.left_out, pairs.ratings, pairs.times)
        if guests:
            counted = zip_map(lambda *both: concatenate(both), counted, guests)
        return counted.cache()

    @cached_property
    def links(self) -> Blocked[Csr]:
        if not self.facts.links:
            return self.whole.links
        return without.links_without(self.left_out, self.whole.links).cache()


def _in_order(total: int, rows: pa.Table, block: Block) -> pa.Table:
    """The rows by the number in their first column, which is dropped. A missing row is null."""
    height = len(block.ids(total))
    places = index_of(rows[0].to_numpy() // block.count, height)[:height]
    return rows.remove_column(0).take(pa.array(places, mask=places < 0))
