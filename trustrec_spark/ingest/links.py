"""One link for each pair of users."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

_FAINTEST_LINK = 1e-6


def merged_links(rows: DataFrame) -> DataFrame:
    """From rows of `source, target, value`. Of repeats the lowest counts, so distrust is not lost.

    A truster with a weight beyond 1 has all their weights divided by their largest, so nobody's
    large numbers shrink the links of anybody else.
    """
    size = F.abs("value")
    unit = F.greatest(F.max(size).over(Window.partitionBy("source")), F.lit(1.0))
    weight = F.signum("value") * F.greatest(size / unit, F.lit(_FAINTEST_LINK))
    return (
        rows.groupBy("source", "target")
        .agg(F.min("value").alias("value"))
        .select(
            F.col("source").alias("truster"),
            F.col("target").alias("trustee"),
            weight.cast("float").alias("weight"),
        )
    )
