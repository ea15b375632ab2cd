"""Repeatable splits. The training part is a Dataset like any other, and all that a model sees."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.blocks.lineage import settled
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.errors import InputError
from trustrec_spark.ingest import ids
from trustrec_spark.ingest.sizing import TableSize
from trustrec_spark.schemas import PURCHASE, RATING, REFUND

TEST_SHARE, NEWCOMER_SHARE = 0.2, 0.05
TIME_STEPS = 100_000  # the cut is found on a histogram of this many steps
PAIR = ["user", "item"]


@dataclass(frozen=True)
class Split:
    train: Dataset
    test: DataFrame  # PAIRS; none is in both parts, unless repeats were asked for


def random_split(data: Dataset, seed: int = 0, newcomers: float = NEWCOMER_SHARE) -> Split:
    """Holds out a fifth of the pairs, and all of some users, who keep their links."""

    def drawn(share: float, *keys: str) -> Column:
        return F.pmod(F.xxhash64(F.lit(seed), *keys), F.lit(1_000_000)) < share * 1_000_000

    held = drawn(TEST_SHARE, "user", "item") | drawn(newcomers, "user")
    train = data.with_events(data.events.where(F.col("user").isNull() | ~held))
    return _checked(train, data.pairs.where(held))


def last_split(data: Dataset) -> Split:
    """Holds out the pairs that each user added last, if that user has earlier ones.

    The user's history ends there too, so later repeats of earlier pairs do not count.
    """
    _times(data, "--split last")
    user = Window.partitionBy("user")
    last = F.when(F.max("time").over(user) > F.min("time").over(user), F.max("time").over(user))
    marked = data.pairs.withColumn("held", F.col("time") == last)
    test = settled(marked.where("held").drop("held"), "user")
    ends = test.selectExpr("user AS whose", "item AS what", "time AS cut")
    of_the_pair = f"item = what AND kind IN ({RATING}, {PURCHASE}, {REFUND})"
    later = F.expr(f"user = whose AND (time >= cut OR {of_the_pair})")
    return _checked(data.with_events(data.events.join(ends, later, "left_anti")), test)


def time_split(
    data: Dataset,
    read_before: Callable[[int], Dataset],
    cut: int | None = None,
) -> Split:
    """Holds out the pairs from the epoch second `cut` on, or else the latest fifth.

    `read_before(time)` must give the same input as it stood then (`ingest.read` with `before`),
    so that a later repeat purchase or changed rating does not reach the training part.
    """
    first, last = _times(data, "--split time" if cut is None else "--cut")
    if cut is None:
        width = (last - first) // TIME_STEPS + 1
        step = F.floor((F.col("time") - first) / width)
        steps, counts = np.array(sorted(data.pairs.groupBy(step).count().dropna().collect())).T
        earlier = np.searchsorted(counts.cumsum(), (1 - TEST_SHARE) * counts.sum())
        cut = int(first + width * steps[min(earlier + 1, len(steps) - 1)])
    if not first < cut <= last:
        days = " to ".join(
            f"{datetime.fromtimestamp(t, UTC):%Y-%m-%d %H:%M}" for t in (first, last)
        )
        raise InputError(f"The cut needs events on both sides, and they run from {days}.")
    train = read_before(cut)
    test = data.pairs.join(train.pairs, PAIR, "left_anti")
    return _checked(train, test)


def given_split(data: Dataset, held: Dataset, repeats: bool = False) -> Split:
    """Trains on all of `data`, and tests on the events of `held`, which has a numbering of its own.

    Its unknown users and items join `data` with no events. Pairs that `data` has too are left out
    of the test, unless `repeats` count.
    """
    known, theirs = {side: ids.Numbering.of(data, side) for side in PAIR}, {}
    for side in PAIR:
        named = _with_text_ids(getattr(held, f"{side}s"), side).select(side, f"{side}_id")
        theirs[side] = known[side].attach(named, f"{side}_id", "old", "left")
    users, items = ([ids.Mention("test", theirs[s].where("old IS NULL"), f"{s}_id")] for s in PAIR)
    test = held.pairs
    for side, added in zip(
        PAIR, ids.number(users, items, TableSize.of(held.facts.events)), strict=True
    ):
        if added.size == getattr(held.facts, f"{side}s"):
            raise InputError(f"No {side} of the test set is in the input. Write their ids alike.")
        size, numbers = known[side].size, added.attach(theirs[side], f"{side}_id", "new", "left")
        test = test.join(numbers, side).withColumn(side, F.expr(f"coalesce(old, new + {size})"))
        test = test.drop("old", "new")
        if added.size:
            more = added.table.selectExpr(f"number + {size} AS {side}", f"id AS {side}_id")
            table = _with_text_ids(getattr(data, f"{side}s"), side).unionByName(more, True)
            facts = data.facts.model_copy(update={f"{side}s": size + added.size})
            changes: dict[str, Any] = {f"{side}s": settled(table, side), "facts": facts}
            data = replace(data, **changes)
    test = test.select(*data.pairs.columns)
    test = test if repeats else test.join(data.pairs, PAIR, "left_anti")
    return _checked(data, test)


def _with_text_ids(table: DataFrame, side: str) -> DataFrame:
    name = f"{side}_id"
    return table.withColumn(name, F.expr(ids.written(name, dict(table.dtypes)[name])))


def _times(data: Dataset, option: str) -> tuple[int, int]:
    if data.facts.time_range is None:
        raise InputError(f"{option} needs timestamps, and the input has none.")
    return data.facts.time_range


def _checked(train: Dataset, test: DataFrame) -> Split:
    """Pseudo-ratings are relative to the largest quantity in the training part."""
    if not train.facts.explicit:
        rating = train.facts.pseudo_rating(F.expr("double(coalesce(quantity, 1))"), F.log1p)
        test = test.withColumn("rating", rating.cast("float"))
    test = settled(test, "user")
    if train.facts.events == 0 or test.isEmpty():
        raise InputError("There are too few events to split into a training and a test part.")
    return Split(train, test)
