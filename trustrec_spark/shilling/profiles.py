"""The ratings, summed up by item and by user."""

from dataclasses import dataclass

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.schemas import DataFacts, Dataset
from trustrec_spark.shilling import cells

_BROADCAST_ROWS = 2_000_000


@dataclass(frozen=True)
class Profiles:
    """Interest without a rating has no part in these tables.

    `inside` counts the ratings in each cell. `tiers` holds six numbers for each tier of popularity
    that the user touched: the tier, and a count for each band. `prints` has, for each end of the
    scale, a hash of the user's ratings outside it.
    """

    ratings: DataFrame  # user, item, rating, time, band
    items: DataFrame  # item, raters, mean, since, inside
    users: DataFrame  # user, size, dgc, first, last, inside, tiers, prints
    facts: DataFacts


def summarise(data: Dataset) -> Profiles:
    """Two passes over the ratings. DGC (FST-CF eq. 6) is the mean of `rating − item's mean`."""
    ratings = data.events.where("rating IS NOT NULL").select(
        "user", "item", "rating", "time", cells.band(data.facts.scale).alias("band")
    )
    items = (
        ratings.groupBy("item")
        .agg(
            F.count("*").alias("raters"),
            F.avg("rating").alias("mean"),
            F.min("time").alias("since"),
            *cells.band_counts(),
        )
        .select("item", "raters", "mean", "since", cells.cell_counts().alias("inside"))
        .localCheckpoint()
    )
    popularity = items.selectExpr("item", "mean", "int(2 * log2(raters) + 1e-9) AS tier")
    by_tier = (
        ratings.join(small(popularity, data.facts.items), "item", "inner")
        .groupBy("user", "tier")
        .agg(
            F.expr("sum(rating - mean) AS residual"),
            F.expr("min(time) AS first"),
            F.expr("max(time) AS last"),
            F.expr("bit_xor(if(band = 4, 0, xxhash64(item, rating))) AS not_top"),
            F.expr("bit_xor(if(band = 0, 0, xxhash64(item, rating))) AS not_bottom"),
            *cells.band_counts(),
        )
    )
    users = (
        by_tier.groupBy("user")
        .agg(
            F.expr("sum(b0 + b1 + b2 + b3 + b4) AS size"),
            F.expr("round(sum(residual) / sum(b0 + b1 + b2 + b3 + b4), 9) AS dgc"),
            F.expr("min(first) AS first"),
            F.expr("max(last) AS last"),
            F.expr("flatten(collect_list(array(tier, b0, b1, b2, b3, b4))) AS tiers"),
            F.expr("array(bit_xor(not_top), bit_xor(not_bottom)) AS prints"),
            *(F.sum(f"b{b}").alias(f"b{b}") for b in range(cells.BANDS)),
        )
        .withColumn("inside", cells.cell_counts())
        .select("user", "size", "dgc", "first", "last", "inside", "tiers", "prints")
    )
    return Profiles(ratings, items, users.localCheckpoint(), data.facts)


def small(table: DataFrame, rows: int) -> DataFrame:
    """The table, broadcast if `rows` is few enough: joining it then moves no rating."""
    return F.broadcast(table) if rows <= _BROADCAST_ROWS else table
