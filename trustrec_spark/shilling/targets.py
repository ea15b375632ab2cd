"""The target test: does a group give one item a cell's rating far more often than it should?"""

import math

import pandas as pd
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.shilling import cells
from trustrec_spark.shilling.pools import Population
from trustrec_spark.shilling.profiles import Profiles, small
from trustrec_spark.shilling.signs import GROUP, HALF_WEEK, POOL

TARGET = [*GROUP, "item"]
MIN_RATIO, MARGIN, WIDE_MARGIN = 5, 8, 30
MIN_HITS = 10  # for the signs without levels
# A faint target proves nothing alone, but many of them are an attack that is spread thinly.
FAINT_RATIO, FAINT_SURPRISE, FAINT_LEVEL = 3, 4, 3


def candidates(profiles: Profiles, members: DataFrame, population: Population) -> pd.DataFrame:
    """Each TARGET that is `clear` or `faint` at some level, with a row for every level.

    A row is about the group's users of that level or more. Their `hits` are their ratings of the
    item in the cell, and their `misses` those outside it.
    """
    by_level = (
        profiles.ratings.join(small(members, 4 * profiles.facts.users), "user", "inner")
        .groupBy(*TARGET, "level")
        .agg(F.count_if(cells.in_cell()).alias("hits"), F.count("*").alias("rated"))
        .where(f"sign = {POOL} OR hits >= {MIN_HITS}")
    )
    totals = members.groupBy(*GROUP, "level").agg(
        _from_top(F.sum("inside"), GROUP).alias("group_inside"),
        _from_top(F.sum("outside"), GROUP).alias("group_outside"),
    )
    counts = (
        by_level.select(
            *TARGET,
            "level",
            _from_top(F.col("hits"), TARGET).alias("hits"),
            _from_top(F.expr("rated - hits"), TARGET).alias("misses"),
        )
        .where(F.col("hits") >= 3)
        .join(F.broadcast(totals), [*GROUP, "level"], "inner")
        .join(small(profiles.items, profiles.facts.items), "item", "inner")
        .withColumn("other_hits", F.expr("inside[cell] - hits"))
        .withColumn("other_misses", F.expr("raters - inside[cell] - misses"))
        .withColumn("expected", _expected(population))
    )
    margin = F.when(F.col("cell").isin(*cells.WIDE), WIDE_MARGIN).otherwise(MARGIN)
    tested = counts.selectExpr(
        *TARGET,
        "level",
        "hits",
        "expected",
        "hits * ln(hits / expected) - hits + expected AS surprise",
        "hits >= 10 * misses AS unanimous",
        "other_misses >= 2 * other_hits + 2 AS contradicted",
        f"coalesce(since < {HALF_WEEK}L * window, false) AS established",
    ).withColumn("bar", math.log(max(population.items, 1)) + margin)
    clear = f"hits >= {MIN_RATIO} * expected AND surprise >= bar"
    faint = (
        f"hits >= {FAINT_RATIO} * expected AND surprise >= {FAINT_SURPRISE} AND cell IN {cells.ENDS}"
        f" AND level >= {FAINT_LEVEL} AND (unanimous OR contradicted)"
    )
    return (
        tested.withColumns({"clear": F.expr(clear), "faint": F.expr(faint)})
        .withColumn("kept", F.expr("max(clear OR faint)").over(Window.partitionBy(TARGET)))
        .where("kept")
        .toPandas()
    )


def _from_top(count: Column, keys: list[str]) -> Column:
    return F.sum(count).over(Window.partitionBy(keys).orderBy(F.desc("level")))


def _expected(population: Population) -> Column:
    """The most hits that any innocent explanation predicts."""
    inside, outside = F.col("group_inside"), F.col("group_outside")
    other_hits, other_misses = F.col("other_hits"), F.col("other_misses")
    other_inside = F.lit(population.inside)[F.col("cell")] - inside
    other_outside = population.ratings - inside - outside - other_inside
    usual = (other_inside + 1) / (other_inside + other_outside + 2)
    items = F.lit(max(population.items, 1))

    by_chance = inside / items
    as_for_everyone = inside * (other_hits + 1) / F.greatest(other_inside, items)
    odds = F.greatest(
        (inside + 1) / (outside + 1),  # the group rates everything that way
        usual / (1 - usual),  # everyone rates everything that way
        (other_hits + 2 * usual)
        / (other_misses + 2 * (1 - usual)),  # the item's other raters agree
    )
    return F.greatest(by_chance, as_for_everyone, (F.col("misses") + 1) * odds)
