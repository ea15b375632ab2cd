"""One event per user and item, and one link per pair of users."""

from functools import reduce
from typing import Literal

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

_FAINTEST_LINK = 1e-6


def events(ratings: DataFrame | None, purchases: DataFrame | None) -> DataFrame:
    """From rows of `user, item, value, time`: the pairs, and whether each was `rated`.

    The latest rating wins, and of those at one time the highest. Quantities add up, and a pair
    whose sum is not above 0 was not bought. A return does not make a purchase more recent.
    """
    parts = []
    if ratings is not None:
        parts.append(
            ratings.selectExpr(
                "user",
                "item",
                "value AS rating",
                "time",
                "true AS rated",
                "double(NULL) AS quantity",
            )
        )
    if purchases is not None:
        parts.append(
            purchases.selectExpr(
                "user",
                "item",
                "double(NULL) AS rating",
                "IF(value > 0, time, NULL) AS time",
                "false AS rated",
                "value AS quantity",
            )
        )
    latest = F.max(F.when(F.col("rating").isNotNull(), F.struct("time", "rating")))["rating"]
    total = F.round(F.sum("quantity"), 9)
    return (
        reduce(DataFrame.union, parts)
        .repartition("user", "item")
        .groupBy("user", "item")
        .agg(
            (F.lit(None) if ratings is None else latest).cast("float").alias("rating"),
            F.when(total > 0, total).cast("float").alias("quantity"),
            F.floor(F.max("time")).alias("time"),
            F.max("rated").alias("rated"),
        )
        .where("rated OR quantity IS NOT NULL")
    )


def pseudo_rating(largest: float, scaling: Literal["log", "linear"]) -> Column:
    """IT-PMF's rating for a purchase: its quantity over the largest. Bare interest counts 1."""
    quantity, top = F.coalesce("quantity", F.lit(1.0)).cast("double"), F.lit(largest)
    return (F.log1p(quantity) / F.log1p(top) if scaling == "log" else quantity / top).cast("float")


def links(rows: DataFrame) -> DataFrame:
    """From rows of `source, target, value`. Of repeats the lowest counts, so distrust is not lost.

    A truster with a weight beyond 1 has all their weights divided by their largest, so nobody's
    large numbers shrink the links of anybody else.
    """
    size = F.abs("value")
    unit = F.greatest(F.max(size).over(Window.partitionBy("source")), F.lit(1.0))
    weight = F.signum("value") * F.greatest(size / unit, F.lit(_FAINTEST_LINK))
    return (
        rows.repartition("source")
        .groupBy("source", "target")
        .agg(F.min("value").alias("value"))
        .select(
            F.col("source").alias("truster"),
            F.col("target").alias("trustee"),
            weight.cast("float").alias("weight"),
        )
    )
