"""What ingest hands to the other stages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.config import Settings
from trustrec_spark.config.inputs import InputSettings
from trustrec_spark.schemas.inputs import PURCHASE, REFUND, DataFacts

if TYPE_CHECKING:
    from trustrec_spark.blocks.data import BlockedData


@dataclass(frozen=True)
class Layout:
    """The settings that decide how a data set is cut into blocks."""

    blocks: int | None = None
    mapped_files: bool = True
    rank: int = 64
    top_n: int = 10

    @staticmethod
    def of(settings: InputSettings) -> "Layout":
        if not isinstance(settings, Settings):
            return Layout()
        ratings = (settings.pmf.rank + 3) ** 2 // 2  # a row sends the products of its factors too
        engine, rank = settings.engine, max(settings.lists.rank, ratings)
        return Layout(engine.blocks, engine.mapped_files, rank, settings.recommend.top_n)


@dataclass(frozen=True)
class Dataset:
    """The result of ingest. A table that was not given is empty."""

    users: DataFrame
    items: DataFrame
    events: DataFrame
    links: DataFrame
    labels: DataFrame
    rejected: DataFrame
    ignored: DataFrame  # EVENTS that count for their own user's list alone; empty from ingest
    facts: DataFacts
    history: DataFrame | None = None  # None without purchases
    layout: Layout = Layout()
    suspects: DataFrame | None = None  # the SUSPECTS that the data is `without`

    @cached_property
    def blocks(self) -> "BlockedData":
        """The events and links in blocks, which every stage that is given this object reuses."""
        from trustrec_spark.blocks.data import BlockedData  # Numba is slow to import

        return BlockedData(self)

    def may_have(self, name: str) -> bool:
        """False when ingest read the data without that input, which spares a look at its table."""
        sources = self.facts.sources
        if name == "items":  # a log may describe them too
            read = (source.get("understood", {}).get("columns", {}) for source in sources.values())
            if any(columns.keys() & {"title", "categories", "brand"} for columns in read):
                return True
        return name in sources or not sources

    def numbers_of(self, item_ids: Sequence[str]) -> dict[str, int]:
        """The `item` of each of a few ids that the data knows."""
        if not item_ids:
            return {}
        named = self.items.select(F.col("item_id").cast("string").alias("item_id"), "item")
        return {
            row.item_id: row.item for row in named.where(named.item_id.isin(*item_ids)).collect()
        }

    def without(self, suspects: DataFrame) -> "Dataset":
        """The data less flagged users' events and links, and less the events of capped surges."""
        from trustrec_spark.blocks.data import BlockedData

        for name in {"held_items", "counted_items"} - {*suspects.columns}:  # in earlier formats
            suspects = suspects.withColumn(name, F.array().cast("array<int>"))
        touched = suspects.selectExpr("user AS suspect", "flagged", "held_items AS held")
        touched = touched.where("flagged OR size(held) > 0")
        left_out = F.expr("user = suspect AND (flagged OR array_contains(held, item))")
        links = self.links
        for end in ("truster", "trustee"):
            links = links.join(suspects.where("flagged").select("user").toDF(end), end, "left_anti")
        clean = replace(
            self,
            events=self.events.join(touched, left_out, "left_anti"),
            ignored=self.events.join(touched, left_out, "left_semi"),
            history=self.history and self.history.join(touched, left_out, "left_anti"),
            links=links.select(*self.links.columns),
            suspects=suspects,
        )
        vars(clean)["blocks"] = BlockedData(clean, self.blocks)
        return clean

    @property
    def anonymous(self) -> DataFrame | None:
        """`item, rating, time` of the events that count for their item's popularity alone.

        They are guests' purchases, where an order stands for one person, and the part of a capped
        surge that is allowed to count.
        """
        parts = []
        if self.history is not None and self.facts.sources.get("purchases", {}).get("guests") != 0:
            parts.append(_kept_by_guests(self.history))
        if self.suspects is not None:
            counted = self.suspects.where("NOT flagged").select(
                "user", F.explode("counted_items").alias("item")
            )
            capped = self.ignored.join(counted, ["user", "item"], "left_semi")
            parts.append(capped.select("item", "rating", "time"))
        return reduce(DataFrame.union, parts) if parts else None


def _kept_by_guests(history: DataFrame) -> DataFrame:
    """An item counts once in an order, unless it was refunded. With no order, each row counts."""
    guests = history.where(f"user IS NULL AND kind IN ({PURCHASE}, {REFUND})")
    kept = F.sum(F.expr(f"IF(kind = {PURCHASE}, quantity, -abs(quantity))")).alias("kept")
    by_order = guests.where("basket IS NOT NULL").groupBy("basket", "item")
    orders = by_order.agg(F.max("time").alias("time"), kept).where("kept > 0")
    rows = guests.where(f"basket IS NULL AND kind = {PURCHASE}")
    both = orders.select("item", "time").union(rows.select("item", "time"))
    return both.selectExpr("item", "float(NULL) AS rating", "time")
