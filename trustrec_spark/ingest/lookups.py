"""Ids to look up in a data set: pairs to predict or exclude, items to allow or deny, and lists."""

import logging
import re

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
    """`read_items` for an allow or deny list, which holds for everybody alike."""
    listed = _load(spark, path, "item list", data)
    if listed.understood["unread"]:
        _stop_if_qualified(listed)
    return _numbered(listed, data).select("item").dropna().distinct()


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
    source = Input(
        name, sources.location(given), NumberSettings(max_rejected=0, decimal="."), aliases
    )
    first = Numbering.of(data, source.kind.ids[0].removesuffix("_id")).table.selectExpr(
        "string(id)"
    )
    with sources.unchanged(spark, {name: given}):
        return rows.load(spark, given, source).with_first_row(given, first)


def _stop_if_qualified(listed: rows.Rows) -> None:
    """Rows of one item that differ in another column, such as a country, mean more than is read."""
    versions = listed.table.rows.where("trim(string(item_id)) != ''").groupBy("item_id")
    differing = versions.agg(F.count_distinct("unread_hash").alias("rows")).where("rows > 1")
    if found := differing.orderBy("item_id").head(1):
        raise listed.source.error(
            f"item {found[0].item_id!r} has several rows that differ in "
            f"{' or '.join(map(repr, listed.understood['unread']))}, but the list holds for all "
            "users. Give each item once, and use --exclude for what only some users must not see"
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
