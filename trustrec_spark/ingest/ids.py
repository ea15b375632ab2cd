"""Dense integers for users and items, in the order of their ids."""

from collections import Counter
from dataclasses import dataclass, field
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.data.dataset import Dataset
from trustrec_spark.errors import InputError
from trustrec_spark.ingest.sizing import TableSize

_FLOATS = ("float", "double")
BROADCAST_IDS = 1_000_000  # up to this many ids go to every task, so that no table is shuffled
_POINTED = "^([0-9]+)[.]0$"
_TWINS = 10  # this many ids written both with and without ".0" are not chance
_ROW_BITS = 33  # monotonically_increasing_id is the partition, then this many bits of row number


class _Group(NamedTuple):
    """The ids of one side, in one partition of the sort, that the same inputs hold."""

    partition: int
    is_users: bool
    inputs: int  # a bit for each
    ids: int
    pointed: int  # those that end in ".0"
    most_rows: list[int]  # of one id, in the ratings and in the purchases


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
    """`table` has `number` and `id`, and may have each id's rows in `ratings` and `purchases`."""

    table: DataFrame
    size: int
    # The number of ids, by the inputs that hold them.
    inputs: Counter[frozenset[str]] = field(default_factory=Counter)
    most: dict[str, int] = field(default_factory=dict)  # the most rows of one id, by input

    @staticmethod
    def of(data: Dataset, side: str) -> "Numbering":
        """A data set's numbers for each "user" or each "item"."""
        table = getattr(data, f"{side}s").select(side, f"{side}_id").toDF("number", "id")
        return Numbering(table, getattr(data.facts, f"{side}s"))

    def count(self, name: str) -> int:
        """How many ids an input holds."""
        return sum(n for inputs, n in self.inputs.items() if name in inputs)

    def attach(self, frame: DataFrame, column: str, name: str, how: str = "inner") -> DataFrame:
        """`frame` with the number of each id in `column`, as the column `name`."""
        key = as_type(frame, column, dict(self.table.dtypes)["id"])
        strategy = "broadcast" if self.size <= BROADCAST_IDS else "merge"
        table = self.table.select("number", "id").toDF(name, "_id").hint(strategy)
        return frame.join(table, key == F.col("_id"), how).drop("_id")

    def look_up(self, frame: DataFrame, column: str, name: str) -> DataFrame:
        """As a left `attach`. An unknown `7` is the known `7.0`, and the other way round.

        pandas writes ids in the second way in just those files where one of them is missing.
        """
        text = written(column, dict(frame.dtypes)[column])
        twin = (
            f"CASE WHEN {text} RLIKE '{_POINTED}' THEN substring_index({text}, '.', 1) "
            f"WHEN {text} RLIKE '^[0-9]+$' THEN {text} || '.0' END"
        )
        found = self.attach(frame, column, name, "left").withColumn("_twin", F.expr(twin))
        found = self.attach(found, "_twin", "_twins_number", "left")
        return found.withColumn(name, F.coalesce(name, "_twins_number")).select(
            *frame.columns, name
        )


def as_type(frame: DataFrame, column: str, to: str) -> Column:
    """Ids in another type, or null for one that it would change: `7` is 7, and `007` is not."""
    own = dict(frame.dtypes)[column]
    if own == to:
        return F.col(column)
    text = written(column, own)
    cast = f"try_cast({text} AS {to})"
    back = written(cast, to)
    forms = f"{back}, {back} || '.0'" if to in _FLOATS else back
    return F.expr(f"IF({text} IN ({forms}), {cast}, NULL)")


def written(sql: str, kind: str) -> str:
    """An id as text. pandas turns whole numbers into floats when one of them is missing."""
    whole = f"try_cast({sql} AS bigint)"
    if kind in _FLOATS:
        return f"IF({whole} = {sql}, string({whole}), string({sql}))"
    return f"string({sql})"


def number(
    users: list[Mention], items: list[Mention], size: TableSize
) -> tuple[Numbering, Numbering]:
    """Sorts the distinct ids across partitions, and counts on from each partition's start.

    Users and items share one sort, users first, which halves the Spark jobs.
    """
    names = sorted({mention.input for mention in users + items})
    counted = [name for name in names if name in ("ratings", "purchases")]
    sides = [
        _distinct(m, side, names, counted, size)
        for side, m in (("user_id", users), ("item_id", items))
    ]
    ordered = size.gathered(sides[0].unionByName(sides[1], allowMissingColumns=True))
    ordered = ordered.orderBy("item_id", "user_id").withColumn(
        "place", F.monotonically_increasing_id()
    )
    ordered = size.settled(ordered, "place")
    partition = f"int(shiftright(place, {_ROW_BITS}))"
    pointed = F.expr(f"count_if(coalesce(string(user_id), string(item_id)) RLIKE '{_POINTED}')")
    grouped = ordered.groupBy(F.expr(partition), F.isnull("item_id"), "inputs")
    found = grouped.agg(F.count("*"), pointed, F.array(*map(F.max, counted))).collect()
    groups = [_Group(*row) for row in found]
    sizes = [0] * (max((group.partition for group in groups), default=0) + 1)
    for group in groups:
        sizes[group.partition] += group.ids
    starts = f"array({', '.join(f'{n}L' for n in accumulate(sizes, initial=0))})"
    rank = f"get({starts}, {partition}) + place % {1 << _ROW_BITS}"

    def numbering(side: str, first: int) -> Numbering:
        table = ordered.where(f"{side} IS NOT NULL")
        table = table.selectExpr(f"int({rank} - {first}) AS number", f"{side} AS id", *counted)
        own = [group for group in groups if group.is_users == (side == "user_id")]
        counts = Counter[frozenset[str]]()
        for group in own:
            counts[frozenset(n for i, n in enumerate(names) if group.inputs >> i & 1)] += group.ids
        if _TWINS <= sum(group.pointed for group in own) <= counts.total() - _TWINS:
            _stop_if_twinned(table, side)
        most = {
            name: max((group.most_rows[place] for group in own), default=0)
            for place, name in enumerate(counted)
        }
        return Numbering(table, counts.total(), counts, most)

    of_users = numbering("user_id", 0)
    return of_users, numbering("item_id", of_users.size)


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


def _distinct(
    mentions: list[Mention], side: str, names: list[str], counted: list[str], size: TableSize
) -> DataFrame:
    """Each id once, with a bit in `inputs` for each of the named inputs that holds it."""
    common = _common_type(mentions)
    parts = (
        m.frame.select(as_type(m.frame, m.column, common), F.lit(1 << names.index(m.input)))
        for m in mentions
    )
    every = reduce(DataFrame.union, parts).toDF(side, "inputs")
    rows = (F.expr(f"count_if(inputs = {1 << names.index(name)}) AS {name}") for name in counted)
    return size.gathered(every).groupBy(side).agg(F.bit_or("inputs").alias("inputs"), *rows)


def _common_type(mentions: list[Mention]) -> str:
    """The first input's type if it can hold every other id unchanged, or else text."""
    first = dict(mentions[0].frame.dtypes)[mentions[0].column]
    for common in [first, "bigint"] if first in ("tinyint", "smallint", "int") else [first]:
        if common == "string" or all(each.fits(common) for each in mentions):
            return common
    return "string"
