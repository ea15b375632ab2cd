"""What many people liked lately, for a visitor whom nobody knows."""

from functools import partial

import numpy as np
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.blocks.data import NO_TIME
from trustrec_spark.blocks.frames import Columns, to_frame
from trustrec_spark.blocks.values import Blocked, zip_map
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import entry_numbers
from trustrec_spark.models.activity import Log, anonymous_of, log_of
from trustrec_spark.schemas import PURCHASE, DataFacts, Dataset

WEEK = 7 * 24 * 3600


def popular(data: Dataset, length: int, eligible: DataFrame | None = None) -> DataFrame:
    """`category, rank, item, score`: the best `length` of each category, and of all under null.

    The score counts each person who liked or bought the item once, faded by how long ago.
    """
    anonymous: Blocked[Log | None] = anonymous_of(data) or data.blocks.grid.none()
    sums = zip_map(partial(_sums, data.facts), log_of(data.blocks), anonymous)
    parts = to_frame(sums, "item int, score double")
    scores = parts.groupBy("item").agg(F.sum("score").alias("score"))
    if eligible is not None:
        scores = scores.join(eligible, "item", "left_semi")
    shelves = "explode(concat(array(string(NULL)), coalesce(categories, array()))) AS category"
    shelved = scores.join(data.items, "item", "inner").selectExpr(shelves, "item", "score")
    return best(shelved, "category", "item", length)


def best(scored: DataFrame, group: str, item: str, length: int) -> DataFrame:
    """Each group's first `length` by score, with their `rank`. Ties break by id."""
    rank = F.row_number().over(Window.partitionBy(group).orderBy(F.desc("score"), item))
    return (
        scored.withColumn("score", F.col("score").cast("float"))
        .select(group, rank.alias("rank"), item, "score")
        .where(F.col("rank") <= length)
    )


def faded(facts: DataFacts, times: Array, slower: float = 1) -> Array:
    """1 at the log's end, halving each week, or each fiftieth of a log longer than 50 weeks.

    What has no time is as old as the log.
    """
    first, last = facts.time_range or (0, 0)
    half_life = slower * max(WEEK, (last - first) / 50)
    return np.exp2((np.maximum(times, first) - last) / half_life)


def _sums(facts: DataFacts, log: Log, anonymous: Log | None) -> Columns:
    sums = sum(_scores(facts, part) for part in (log, anonymous) if part is not None)
    return {"item": np.flatnonzero(sums), "score": np.extract(sums, sums)}


def _scores(facts: DataFacts, log: Log) -> Array:
    """The events say which customers kept an item. The history adds when they last bought it."""
    ratings, (kinds, history_times) = log.ratings, log.history
    times = log.times.values.copy() if log.dated else np.full(len(ratings.columns), NO_TIME)
    event = entry_numbers(ratings, kinds)
    bought = (event >= 0) & (kinds.values == PURCHASE)
    np.maximum.at(times, event[bought], history_times.values[bought])
    liked = ~(ratings.values < facts.least_liked)  # an event without a rating counts
    return np.bincount(ratings.columns[liked], faded(facts, times[liked]), facts.items)
