"""Small tables are worked on in one task, where Spark needs no shuffle to group or sort them."""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame

from trustrec_spark.blocks.lineage import settled, without_plan

SMALL_ROWS = 300_000


@dataclass(frozen=True)
class TableSize:
    small: bool

    @staticmethod
    def of(rows: int) -> "TableSize":
        return TableSize(rows < SMALL_ROWS)

    def gathered(self, frame: DataFrame) -> DataFrame:
        return frame.coalesce(1) if self.small else frame

    def settled(self, frame: DataFrame, *keys: str | Column) -> DataFrame:
        """As `blocks.lineage.settled`. The result of a small one is gathered already."""
        if self.small:
            return without_plan(frame.repartition(1)).coalesce(1)
        return settled(frame, *keys)
