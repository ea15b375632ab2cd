"""Dense integers for users and items, in the order of their ids."""

from collections import Counter
from dataclasses import dataclass
from functools import reduce
from itertools import accumulate

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.lineage import settled
from trustrec_spark.errors import InputError

_FLOATS = ("float", "double")
_BROADCAST_IDS = 1_000_000
_POINTED = "^([0-9]+)[.]0$"
_TWINS = 10  # this many ids written both with and without ".0" are not chance
_ROW_BITS = 33  # monotonically_increasing_id is the partition, then this many bits of row number


@dataclass(frozen=True)
class Mention:
    """A column of ids in one input."""

    input: str
    frame: DataFrame
    column: str

    def fits(self, to: str) -> bool:
        changed = as_type(self.frame, self.column, to).isNull()
        return dict(self.frame.dtypes)[self.column] == to or self.frame.where(changed).isEmpty()


@dataclass(frozen=True)
class Numbering:
    """`table` has `number` and `id`. `inputs` counts the ids by the inputs that hold them."""

    table: DataFrame
    size: int
    inputs: Counter[frozenset[str]]

    def attach(self, frame: DataFrame, column: str, name: str, how: str = "inner") -> DataFrame:
        """`frame` with the number of each id in `column`, as the column `name`."""
        key = as_type(frame, column, dict(self.table.dtypes)["id"])
        strategy = "broadcast" if self.size <= _BROADCAST_IDS else "merge"
        table = self.table.toDF(name, "_id").hint(strategy)
        return frame.join(table, key == F.col("_id"), how).drop("_id")


def as_type(frame: DataFrame, column: str, to: str) -> Column:
    """Ids in another type, or null for one that it would change: `7` is 7, and `007` is not."""
    own = dict(frame.dtypes)[column]
    if own == to:
        return F.col(column)
    written = _written(column, own)
    cast = f"try_cast({written} AS {to})"
    back = _written(cast, to)
    forms = f"{back}, {back} || '.0'" if to in _FLOATS else back
    return F.expr(f"IF({written} IN ({forms}), {cast}, NULL)")


def _written(sql: str, kind: str) -> str:
    """An id as text. pandas turns whole numbers into floats when one of them is missing."""
    whole = f"try_cast({sql} AS bigint)"
    if kind in _FLOATS:
        return f"IF({whole} = {sql}, string({whole}), string({sql}))"
    return f"string({sql})"


def number(users: list[Mention], items: list[Mention]) -> tuple[Numbering, Numbering]:
    """Sorts the distinct ids across partitions, and counts on from each partition's start.

    Users and items share one sort, users first, which halves the Spark jobs.
    """
    names = sorted({mention.input for mention in users + items})
    sides = [_distinct(users, "user_id", names), _distinct(items, "item_id", names)]
    ordered = sides[0].unionByName(sides[1], allowMissingColumns=True).orderBy("item_id", "user_id")
    ordered = settled(ordered.withColumn("place", F.monotonically_increasing_id()), "place")
    partition = F.shiftright("place", _ROW_BITS).cast("int")
    pointed = F.expr(f"count_if(coalesce(string(user_id), string(item_id)) RLIKE '{_POINTED}')")
    grouped = ordered.groupBy(partition, F.isnull("item_id"), "inputs")
    groups = grouped.agg(F.count("*"), pointed).collect()
    sizes = [0] * (max((group[0] for group in groups), default=0) + 1)
    inputs: dict[bool, Counter[frozenset[str]]] = {True: Counter(), False: Counter()}
    for index, is_user, bits, count, _ in groups:
        sizes[index] += count
        inputs[is_user][frozenset(n for i, n in enumerate(names) if bits >> i & 1)] += count
    starts = F.expr(f"array({', '.join(f'{n}L' for n in accumulate(sizes, initial=0))})")
    rank = F.get(starts, partition) + F.col("place") % (1 << _ROW_BITS)

    def numbering(side: str, first: int, counts: Counter[frozenset[str]]) -> Numbering:
        table = ordered.where(F.col(side).isNotNull())
        table = table.select((rank - first).cast("int").alias("number"), F.col(side).alias("id"))
        if sum(group[4] for group in groups if group[1] == (side == "user_id")) >= _TWINS:
            _stop_if_twinned(table, side)
        return Numbering(table, counts.total(), counts)

    of_users = numbering("user_id", 0, inputs[True])
    return of_users, numbering("item_id", of_users.size, inputs[False])


def _stop_if_twinned(table: DataFrame, side: str) -> None:
    """pandas writes 7 as 7.0 in just those files where some id is missing."""
    plain = F.regexp_replace(F.col("id").cast("string"), _POINTED, "$1").alias("plain")
    twins = table.groupBy(plain).count().where("count > 1").agg(F.count("*"), F.min("plain"))
    count, example = twins.collect()[0]
    if count >= _TWINS:
        raise InputError(
            f"{count:,} values of {side} are written in two ways, such as {example!r} and "
            f"'{example}.0', and each would count as two. Save them alike in all files and inputs."
        )


def _distinct(mentions: list[Mention], side: str, names: list[str]) -> DataFrame:
    """Each id once, with a bit in `inputs` for each of the named inputs that holds it."""
    common = _common_type(mentions)
    parts = (
        m.frame.select(as_type(m.frame, m.column, common), F.lit(1 << names.index(m.input)))
        for m in mentions
    )
    every = reduce(DataFrame.union, parts).toDF(side, "inputs")
    return every.groupBy(side).agg(F.bit_or("inputs").alias("inputs"))


def _common_type(mentions: list[Mention]) -> str:
    """The first input's type if it can hold every other id unchanged, or else text."""
    first = dict(mentions[0].frame.dtypes)[mentions[0].column]
    for common in [first, "bigint"] if first in ("tinyint", "smallint", "int") else [first]:
        if common == "string" or all(each.fits(common) for each in mentions):
            return common
    return "string"
