"""Ids to look up in a data set: pairs to predict or exclude, items to allow or deny, and lists."""

import logging
import re
from itertools import chain

from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from trustrec_spark.config.inputs import NumberSettings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.ingest import rows, sources
from trustrec_spark.ingest.ids import Numbering, written
from trustrec_spark.ingest.kinds import Input
from trustrec_spark.ingest.rivals import ENOUGH_ROWS
from trustrec_spark.ingest.sources import Given
from trustrec_spark.ingest.vocabulary import fold

LARGEST_BOOST = 1_000_000


def read_pairs(spark: SparkSession, path: Given, data: Dataset) -> DataFrame:
    """`user_id, item_id, user, item` for each row, with a null number where the id is unknown."""
    pairs = _load(spark, path, "pairs", data).frame.select("user_id", "item_id")
    for side in ("user", "item"):
        pairs = Numbering.of(data, side).look_up(pairs, f"{side}_id", side)
    return pairs


def read_items(spark: SparkSession, path: Given, data: Dataset) -> DataFrame:
    """The `item` of each known id in a list, once."""
    return _numbered(_load(spark, path, "item list", data), data).select("item").dropna().distinct()


def read_rule(spark: SparkSession, path: Given, data: Dataset) -> DataFrame:
    """`item, segment` for each row of an allow or deny list whose item is known.

    The segment holds the row's filled cells in the columns that the users have too.
    """
    listed = _load(spark, path, "item list", data)
    columns = _shared_with_users(listed, data)
    entries = F.filter(
        "attributes", lambda cell: cell.key.isin(list(columns)) & (F.trim(cell.value) != "")
    )
    names = F.create_map(*map(F.lit, chain(*(columns or {"": ""}).items())))
    cells = F.transform(entries, lambda cell: F.struct(names[cell.key], _plain(cell.value)))
    rows = _numbered(listed, data).where("item IS NOT NULL")
    rows = rows.withColumn("cells", cells)
    if unread := [name for name in listed.understood["attributes"] if name not in columns]:
        _stop_if_qualified(listed, rows, unread)
    found = rows.select("item", "cells").distinct()
    found = found.select("item", F.map_from_entries("cells").alias("segment"))
    for own, theirs in columns.items():
        _stop_if_nobodys(
            listed,
            own,
            found.select(F.col("segment")[theirs]),
            data.users.select(_plain(F.col("attributes")[theirs])),
        )
    return found


def read_boosts(spark: SparkSession, path: Given, data: Dataset) -> DataFrame:
    """BOOSTS for the known items."""
    listed = _load(spark, path, "boosts", data)
    rows = _numbered(listed, data)
    weights = rows.groupBy("item_id", "item").agg(
        F.min("value").alias("low"), F.max("value").alias("high")
    )
    doubtful = weights.where(f"low < high OR low <= 0 OR high > {LARGEST_BOOST}")
    for row in doubtful.orderBy("item_id").head(1):
        if row.low < row.high:
            raise listed.source.error(
                f"item {row.item_id!r} has the weights {row.low:g} and {row.high:g}. Give it one"
            )
        raise listed.source.error(
            f"item {row.item_id!r} has the weight {row.low:g}. A weight multiplies the score, so "
            f"it must be above 0 and at most {LARGEST_BOOST:,}. To keep an item out, use "
            "--deny-items"
        )
    return weights.where("item IS NOT NULL").selectExpr("item", "float(low) AS weight")


def read_excluded(spark: SparkSession, path: Given, data: Dataset) -> DataFrame:
    """The `user, item` of each pair of known ids, once."""
    pairs = _numbered(_load(spark, path, "pairs", data), data)
    return pairs.select("user", "item").dropna().distinct()


def read_lists(spark: SparkSession, path: Given, data: Dataset) -> DataFrame:
    """`user, item, rank` from lists with a rank or a score. An unknown item keeps its place."""
    listed = _load(spark, path, "lists", data)
    by_score = re.search(
        "score|rating|predict|relevance", fold(listed.understood["columns"]["rank"])
    )
    places = _numbered(listed, data).where("user IS NOT NULL").groupBy("user", "item", "item_id")
    best = places.agg(F.min(-F.col("value") if by_score else "value").alias("place"))
    rank = F.row_number().over(Window.partitionBy("user").orderBy("place", "item_id"))
    return best.select("user", "item", rank.alias("rank")).dropna()


def _load(spark: SparkSession, path: Given, name: str, data: Dataset) -> rows.Rows:
    """No row may be lost. The id columns may be named as they were in the run's own inputs."""
    aliases: dict[str, str] = {}
    for each in data.facts.sources.values():
        aliases = each["understood"]["columns"] | aliases
    given = sources.checked(name, path)
    settings = NumberSettings(max_rejected=0, decimal=None if name == "boosts" else ".")
    source = Input(name, sources.location(given), settings, aliases)
    first = Numbering.of(data, source.kind.ids[0].removesuffix("_id")).table.selectExpr(
        "string(id)"
    )
    with sources.unchanged(spark, {name: given}):
        return rows.load(spark, given, source).with_first_row(given, first)


def _shared_with_users(listed: rows.Rows, data: Dataset) -> dict[str, str]:
    """The list's further columns that the users have too, each with its name there."""
    if not (listed.understood["attributes"] and data.may_have("users")):
        return {}
    keys = data.users.select(F.explode(F.map_keys("attributes"))).distinct().collect()
    theirs = {fold(name): name for (name,) in sorted(keys)}
    return {
        name: theirs[fold(name)] for name in listed.understood["attributes"] if fold(name) in theirs
    }


def _plain(value: Column) -> Column:
    """`items.availability.plain` in SQL."""
    return F.regexp_replace(F.lower(F.trim(value)), r"^(\d+)\.0+$", "$1")


def _stop_if_qualified(listed: rows.Rows, found: DataFrame, unread: list[str]) -> None:
    """Rows of one item that differ in a column that is not read mean more than is understood."""
    others = F.xxhash64(F.filter("attributes", lambda cell: cell.key.isin(unread)))
    versions = found.groupBy("item_id", "cells").agg(F.count_distinct(others).alias("rows"))
    if differing := versions.where("rows > 1").orderBy("item_id").head(1):
        raise listed.source.error(
            f"item {differing[0].item_id!r} has several rows that differ in "
            f"{' or '.join(map(repr, unread))}, but they hold for the same users. Give each item "
            "once, or give --users a column of that name, so that a row holds for the users "
            "who have its value"
        )


def _stop_if_nobodys(listed: rows.Rows, name: str, values: DataFrame, of_users: DataFrame) -> None:
    """A column whose values no user has is written otherwise, or is no segment at all."""
    values, of_users = (frame.toDF("value").dropna() for frame in (values, of_users))
    if of_users.join(values, "value", "left_semi").isEmpty() and (ours := values.head(1)):
        raise listed.source.error(
            f"--users has the column {name!r} too, so a row holds only for users with its value. "
            f"But no user has any of the values, which are like {ours[0].value!r} here and like "
            f"{of_users.head(1)[0].value!r} there. Write them alike, or rename the column"
        )


def _numbered(listed: rows.Rows, data: Dataset) -> DataFrame:
    """A rule that misses its ids would publish what it was meant to keep out, so that is a stop."""
    frame, sides = listed.kept, [role.removesuffix("_id") for role in listed.source.kind.ids]
    for side in sides:
        frame = Numbering.of(data, side).attach(frame, f"{side}_id", side, "left")
    counts = frame.agg(*map(F.count, sides)).collect()[0]
    for side, count in zip(sides, counts, strict=True):
        if count < listed.usable:
            _stop_if_miswritten(frame.where(f"{side} IS NULL"), side, count, listed, data)
        known = f"{count:,} of {listed.usable:,} rows name a known {side}"
        logging.getLogger(__name__).info("%s: %s", listed.source.where, known)
    return frame


def _stop_if_miswritten(
    unknown: DataFrame, side: str, matched: int, listed: rows.Rows, data: Dataset
) -> None:
    """An unknown id may be a new one, unless it is a known one in disguise, or unlike them all."""

    def texts(frame: DataFrame, column: str, name: str) -> DataFrame:
        return frame.selectExpr(f"{written(column, dict(frame.dtypes)[column])} AS {name}")

    def bare(name: str) -> Column:
        return F.regexp_replace(F.lower(F.trim(name)), r"^'?0*(?=.)|[.,]0+$", "")

    def shape(name: str) -> Column:
        return F.regexp_replace(F.regexp_replace(name, r"\p{L}+", "a"), r"\d+", "9")

    theirs = texts(unknown, f"{side}_id", "theirs")
    ours = texts(Numbering.of(data, side).table, "id", "ours")
    cure = "Write the ids as in the other inputs"
    if twins := theirs.join(ours, bare("theirs") == bare("ours")).head(1):
        cause = f"{twins[0].theirs!r} is no known {side}, but {twins[0].ours!r} is"
        raise listed.source.error(f"{cause}. {cure}")
    if not matched and (
        (side == "item" and listed.usable >= ENOUGH_ROWS)
        or theirs.join(ours, shape("theirs") == shape("ours"), "left_semi").isEmpty()
    ):
        given, known = theirs.head(1)[0][0], ours.head(1)[0][0]
        cause = (
            f"no {side} is left to match: its ids are like {given!r}, and the run's like {known!r}"
        )
        raise listed.source.error(f"{cause}. {cure}")
