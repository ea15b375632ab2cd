"""Repeatable splits. The training part is a Dataset like any other, and all that a model sees."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.lineage import settled
from trustrec_spark.errors import InputError
from trustrec_spark.ingest.merge import pseudo_rating
from trustrec_spark.schemas import Dataset

TEST_SHARE, NEWCOMER_SHARE = 0.2, 0.05
TIME_STEPS = 100_000  # the cut is found on a histogram of this many steps


@dataclass(frozen=True)
class Split:
    train: Dataset
    test: DataFrame  # EVENTS; no pair is in both parts


def random_split(data: Dataset, seed: int = 0, newcomers: float = NEWCOMER_SHARE) -> Split:
    """Holds out a fifth of the pairs, and all of some users, who keep their links."""

    def drawn(share: float, *keys: str) -> Column:
        return F.pmod(F.xxhash64(F.lit(seed), *keys), F.lit(1_000_000)) < share * 1_000_000

    held = drawn(TEST_SHARE, "user", "item") | drawn(newcomers, "user")
    train = settled(data.events.where(~held), "user")
    facts = data.facts.model_copy(update={"events": train.count()})
    return _checked(replace(data, events=train, facts=facts), data.events.where(held))


def time_split(
    data: Dataset, read_before: Callable[[int], Dataset], scaling: Literal["log", "linear"] = "log"
) -> Split:
    """Holds out the latest fifth of the pairs.

    `read_before(time)` must give the same input as it stood then (`ingest.read` with `before`),
    so that a later repeat purchase or changed rating does not reach the training part.
    """
    if data.facts.time_range is None:
        raise InputError("--split time needs timestamps, and the input has none.")
    first, last = data.facts.time_range
    width = (last - first) // TIME_STEPS + 1
    step = F.floor((F.col("time") - first) / width)
    steps, counts = np.array(sorted(data.events.groupBy(step).count().dropna().collect())).T
    if len(steps) < 2:
        raise InputError("--split time needs events at different times.")
    earlier = np.searchsorted(counts.cumsum(), (1 - TEST_SHARE) * counts.sum())
    train = read_before(int(first + width * steps[min(earlier + 1, len(steps) - 1)]))
    test = data.events.join(train.events, ["user", "item"], "left_anti")
    if not data.facts.explicit:
        largest = train.events.agg(F.max(F.coalesce("quantity", F.lit(1.0)))).collect()[0][0]
        test = test.withColumn("rating", pseudo_rating(largest, scaling))
    return _checked(train, test)


def _checked(train: Dataset, test: DataFrame) -> Split:
    test = settled(test, "user")
    if train.facts.events == 0 or test.isEmpty():
        raise InputError("There are too few events to split into a training and a test part.")
    return Split(train, test)
