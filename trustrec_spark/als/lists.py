"""Lists in the form in which MLlib gives them."""

from collections.abc import Iterable

from pyspark.sql import DataFrame
from pyspark.sql import functions as F


def as_lists(rows: DataFrame, names: Iterable[str], count: int) -> DataFrame:
    """Rows of (owner, other, score) as MLlib's one row for each owner, best first."""
    owner, other = names
    entry = F.struct((-F.col("score")).alias("worse"), "other")
    best = F.slice(F.sort_array(F.collect_list(entry)), 1, count)
    listed = F.transform(best, lambda e: F.struct(e.other.alias(other), (-e.worse).alias("rating")))
    grouped = rows.toDF("owner", "other", "score").groupBy("owner")
    return grouped.agg(listed.alias("recommendations")).toDF(owner, "recommendations")
