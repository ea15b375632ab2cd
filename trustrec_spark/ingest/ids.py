"""Dense integers for users and items, in the order of their ids."""

from collections import Counter
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.ingest.numbers import try_cast

_BROADCAST_IDS = 1_000_000
_ROW_BITS = 33  # monotonically_increasing_id is the partition, then this many bits of row number


@dataclass(frozen=True)
class Mention:
    """A column of ids in one input."""

    input: str
    frame: DataFrame
    column: str

    @property
    def type(self) -> str:
        return dict(self.frame.dtypes)[self.column]


@dataclass(frozen=True)
class Numbering:
    """`table` has `number` and `id`. `inputs` counts the ids by the inputs that hold them."""

    table: DataFrame
    size: int
    inputs: Counter[frozenset[str]]

    def attach(self, frame: DataFrame, column: str, name: str, how: str = "inner") -> DataFrame:
        """`frame` with the number of each id in `column`, as the column `name`."""
        table, key = self.table, F.col(column)
        if dict(frame.dtypes)[column] != dict(table.dtypes)["id"]:
            key = as_text(frame, column)
            table = table.select("number", as_text(table, "id").alias("id"))
        table = table.toDF(name, "_id").hint(
            "broadcast" if self.size <= _BROADCAST_IDS else "merge"
        )
        return frame.join(table, key == F.col("_id"), how).drop("_id")


def as_text(frame: DataFrame, column: str) -> Column:
    """Ids as they compare across types. pandas turns whole numbers into floats beside a gap."""
    given = F.col(column)
    if dict(frame.dtypes)[column] not in ("float", "double"):
        return given.cast("string")
    whole = try_cast(column, "long")
    return F.when(whole == given, whole.cast("string")).otherwise(given.cast("string"))


def number(users: list[Mention], items: list[Mention]) -> tuple[Numbering, Numbering]:
    """Sorts the distinct ids across partitions, and counts on from each partition's start.

    Users and items share one sort, users first, which halves the Spark jobs.
    """
    names = sorted({mention.input for mention in users + items})
    parts = []
    for side, mentions in (("user_id", users), ("item_id", items)):
        common = _common_type(mentions)
        for each in mentions:
            own = F.col(each.column) if each.type == common else as_text(each.frame, each.column)
            bit = F.lit(1 << names.index(each.input))
            parts.append(each.frame.select(own.cast(common).alias(side), bit.alias("inputs")))
    ordered = (
        reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), parts)
        .groupBy("item_id", "user_id")
        .agg(F.bit_or("inputs").alias("inputs"))
        .orderBy("item_id", "user_id")
        .withColumn("place", F.monotonically_increasing_id())
        .localCheckpoint()
    )
    partition = F.shiftright("place", _ROW_BITS).cast("int")
    groups = ordered.groupBy(partition, F.isnull("item_id"), "inputs").count().collect()
    sizes = [0] * (max((group[0] for group in groups), default=0) + 1)
    inputs: dict[bool, Counter[frozenset[str]]] = {True: Counter(), False: Counter()}
    for index, is_user, bits, count in groups:
        sizes[index] += count
        inputs[is_user][frozenset(n for i, n in enumerate(names) if bits >> i & 1)] += count
    starts = F.expr(f"array({', '.join(f'{n}L' for n in accumulate(sizes, initial=0))})")
    rank = F.get(starts, partition) + F.col("place") % (1 << _ROW_BITS)

    def numbering(side: str, first: int, counts: Counter[frozenset[str]]) -> Numbering:
        table = ordered.where(F.col(side).isNotNull())
        table = table.select((rank - first).cast("int").alias("number"), F.col(side).alias("id"))
        return Numbering(table, counts.total(), counts)

    return numbering("user_id", 0, inputs[True]), numbering(
        "item_id", inputs[True].total(), inputs[False]
    )


def _common_type(mentions: list[Mention]) -> str:
    """The first input's type if every other id can be written in it unchanged, or else text."""
    for common in dict.fromkeys(
        [mentions[0].type, *(m.type for m in mentions if m.type == "bigint")]
    ):
        if common != "string" and all(_fits(each, common) for each in mentions):
            return common
    return "string"


def _fits(mention: Mention, common: str) -> bool:
    if mention.type == common:
        return True
    written = mention.frame.select(as_text(mention.frame, mention.column).alias("written"))
    cast = written.withColumn("id", try_cast("written", common))
    return cast.where(~as_text(cast, "id").eqNullSafe(F.col("written"))).isEmpty()
