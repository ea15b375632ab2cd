"""Four signs of a fake account. Each marks many real users too, so none flags anybody alone.

A sign sorts users into groups, named by GROUP, and `targets` then looks for an item that a group
gangs up on. Only the pool sign has levels, and only the burst sign has more than one window.
"""

from functools import reduce

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.shilling.cells import ENDS
from trustrec_spark.shilling.profiles import Profiles

POOL, BURST, COPY, RING = range(4)
WORDS = {
    POOL: "whose other items look unlike those of most users",
    BURST: "that all came and went within one week",
    COPY: "whose other ratings are exact copies of another account's",
    RING: "that are trusted only by accounts that rate alike",
}
GROUP = ["sign", "cell", "window"]
LOWEST_LEVEL, HIGHEST_LEVEL = -3, 20
HALF_WEEK = 84 * 3600
MIN_COPIED = 3  # ratings
MIN_TRUSTERS, MAX_TRUSTERS = 2, 5


def members(profiles: Profiles, scored: DataFrame, links: DataFrame) -> DataFrame:
    """user, GROUP, level, and the user's number of ratings `inside` and `outside` the cell."""
    by_cell = scored.select("*", F.posexplode("pool").alias("cell", "score")).withColumns(
        {"outside": F.expr("size - inside[cell]"), "inside": F.expr("inside[cell]")}
    )
    ends = by_cell.where(F.col("cell").isin(*ENDS))
    pool = by_cell.where(F.col("score") >= LOWEST_LEVEL)
    groups = [
        _group(pool, POOL, level=f"least(floor(score), {HIGHEST_LEVEL})"),
        _group(_copies(ends), COPY),
    ]
    if profiles.facts.time_range:
        groups.append(_group(_short_lived(ends), BURST, window="window"))
    if profiles.facts.links:
        rings = _echoes(profiles.ratings, links)
        groups.append(_group(ends.join(rings, ["user", "cell"], "left_semi"), RING))
    return reduce(DataFrame.union, groups)


def _group(users: DataFrame, sign: int, window: str = "0", level: str = "0") -> DataFrame:
    return users.selectExpr(
        "user",
        f"{sign} AS sign",
        "cell",
        f"int({window}) AS window",
        f"int({level}) AS level",
        "inside",
        "outside",
    )


def _copies(users: DataFrame) -> DataFrame:
    """Users whose ratings outside the cell are exactly those of someone else."""
    alike = F.count("*").over(Window.partitionBy("cell", F.expr("prints[cell]")))
    return users.where(F.col("outside") >= MIN_COPIED).withColumn("alike", alike).where("alike > 1")


def _short_lived(users: DataFrame) -> DataFrame:
    """Users with each `window` that holds all their ratings: a week, starting every half week."""
    first, last = (f"floor({end} / {HALF_WEEK})" for end in ("first", "last"))
    return users.where(f"{last} - {first} <= 1").withColumn(
        "window", F.expr(f"explode(sequence({last} - 1, {first}))")
    )


def _echoes(ratings: DataFrame, links: DataFrame) -> DataFrame:
    """(user, cell) where the user and everyone who trusts them gave one item the cell's rating.

    A sample stands for the trusters of a user who has many.
    """
    drawn = Window.partitionBy("trustee").orderBy(F.xxhash64("truster", "trustee"), "truster")
    sample = (
        links.withColumn("turn", F.row_number().over(drawn))
        .where(F.col("turn") <= MAX_TRUSTERS)
        .groupBy("trustee")
        .agg(F.collect_list("truster").alias("trusters"))
        .where(F.size("trusters") >= MIN_TRUSTERS)
        .selectExpr("trustee", "explode(array_append(trusters, trustee)) AS user")
    )
    # A mark is an item and an end of the scale in one number, whose parity is the cell.
    marks = (
        ratings.where("band IN (0, 4)")
        .groupBy("user")
        .agg(F.expr("collect_list(2L * item + int(band = 0)) AS marks"))
    )
    return (
        sample.join(marks, "user", "left")
        .groupBy("trustee")
        .agg(F.expr("collect_list(coalesce(marks, array())) AS marks"))
        .selectExpr(
            "trustee AS user",
            "explode(aggregate(marks, marks[0], (a, b) -> array_intersect(a, b))) AS mark",
        )
        .selectExpr("user", "int(mark % 2) AS cell")
    )
