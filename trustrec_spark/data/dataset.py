"""What ingest hands to the other stages."""

from collections.abc import Mapping, Sequence
from dataclasses import InitVar, dataclass, field, replace
from functools import cached_property

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark import schemas
from trustrec_spark.blocks.frames import BlockedTable, sparse_frame, to_frame
from trustrec_spark.blocks.sizing import Size, available_cores, block_count
from trustrec_spark.blocks.spark import SparkGrid
from trustrec_spark.blocks.values import zip_map
from trustrec_spark.config import Settings
from trustrec_spark.config.inputs import InputSettings
from trustrec_spark.data.blocked import BlockedData, CleanData
from trustrec_spark.data.pairs import MergedEvents, events_frame, pair_columns
from trustrec_spark.schemas import LABELS, LINKS, PAIRS, REJECTED, DataFacts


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

    def grid(self, spark: SparkSession, entries: int, users: int, items: int) -> SparkGrid:
        """With as many blocks as a run on that many events and links needs."""
        size = Size(entries, users, items, self.rank, self.top_n)
        blocks = self.blocks or block_count(size, available_cores(spark))
        return SparkGrid(spark, blocks, self.mapped_files)


@dataclass(frozen=True)
class Dataset:
    """The tables of `schemas`, and the same on `blocks`. A table that was not given is empty."""

    users: DataFrame
    items: DataFrame
    events: DataFrame
    links: DataFrame
    labels: DataFrame
    rejected: DataFrame
    facts: DataFacts
    layout: Layout = Layout()
    on_blocks: InitVar[MergedEvents | CleanData | None] = None  # from whoever has that already
    blocks: BlockedData = field(init=False, repr=False, compare=False)

    def __post_init__(self, on_blocks: MergedEvents | CleanData | None) -> None:
        blocks = on_blocks if isinstance(on_blocks, CleanData) else BlockedData(self, on_blocks)
        object.__setattr__(self, "blocks", blocks)

    @cached_property
    def pairs(self) -> DataFrame:
        """The PAIRS table, which is read from the blocks."""
        columns = zip_map(pair_columns, *self.blocks.pairs, self.blocks.grid.each())
        return to_frame(columns, PAIRS)

    @staticmethod
    def of_tables(
        tables: Mapping[str, DataFrame],
        facts: DataFacts,
        layout: Layout = Layout(),
    ) -> "Dataset":
        """The links, the labels and the rejected rows may be missing."""
        spark = tables["users"].sparkSession
        links, labels, rejected = (
            tables[name] if name in tables else schemas.empty(spark, columns)
            for name, columns in (("links", LINKS), ("labels", LABELS), ("rejected", REJECTED))
        )
        users, items, events = tables["users"], tables["items"], tables["events"]
        return Dataset(users, items, events, links, labels, rejected, facts, layout)

    def tables(self) -> dict[str, DataFrame]:
        names = ("users", "items", "events", "links", "labels", "rejected")
        return {name: getattr(self, name) for name in names}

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
        found = named.where(named.item_id.isin(*item_ids)).collect()
        return {row.item_id: row.item for row in found}

    def with_events(self, events: DataFrame) -> "Dataset":
        """The data with other EVENTS, and with facts that are true of them."""
        changed = replace(self, events=events)
        merged = changed.blocks.merged
        facts = self.facts.model_copy(update=merged.total().as_facts())
        changed.blocks.grid.disown(merged.rows)
        return replace(self, events=events_frame(merged.rows), facts=facts, on_blocks=merged)

    def without(self, suspects: DataFrame | BlockedTable) -> "Dataset":
        """The data less flagged users' events and links, and less the events of capped surges."""
        if not isinstance(suspects, BlockedTable):
            read = {"user", "flagged", "held_items", "counted_items"}
            unread = [name for name in suspects.columns if name not in read]
            suspects = BlockedTable.of_frame(self.blocks.grid, suspects.drop(*unread))
        clean = CleanData(self.blocks, suspects)
        links = sparse_frame(clean.links, LINKS) if self.facts.links else self.links
        return replace(self, events=events_frame(clean.events), links=links, on_blocks=clean)
