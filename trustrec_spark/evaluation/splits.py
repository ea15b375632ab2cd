"""Repeatable splits. The training part is a Dataset like any other, and all that a model sees."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

import numpy as np
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.blocks.lineage import settled
from trustrec_spark.errors import InputError
from trustrec_spark.ingest import history, ids
from trustrec_spark.ingest.merge import pseudo_rating
from trustrec_spark.ingest.sizing import Size
from trustrec_spark.schemas import Dataset

TEST_SHARE, NEWCOMER_SHARE = 0.2, 0.05
TIME_STEPS = 100_000  # the cut is found on a histogram of this many steps
PAIR = ["user", "item"]
Scaling = Literal["log", "linear"]


@dataclass(frozen=True)
class Split:
    train: Dataset
    test: DataFrame  # EVENTS; no pair is in both parts, unless repeats were asked for


def random_split(data: Dataset, seed: int = 0, newcomers: float = NEWCOMER_SHARE) -> Split:
    """Holds out a fifth of the pairs, and all of some users, who keep their links."""

    def drawn(share: float, *keys: str) -> Column:
        return F.pmod(F.xxhash64(F.lit(seed), *keys), F.lit(1_000_000)) < share * 1_000_000

    held = drawn(TEST_SHARE, "user", "item") | drawn(newcomers, "user")
    log = data.history and data.history.where(F.col("user").isNull() | ~held)
    return _checked(_part(data, data.events.where(~held), log), data.events.where(held))


def last_split(data: Dataset, scaling: Scaling = "log") -> Split:
    """Holds out the pairs that each user added last, if that user has earlier ones.

    The user's history ends there too, so later repeats of earlier pairs do not count.
    """
    _times(data, "--split last")
    user = Window.partitionBy("user")
    last = F.when(F.max("time").over(user) > F.min("time").over(user), F.max("time").over(user))
    marked = settled(
        data.events.withColumn("held", F.coalesce(F.col("time") == last, F.lit(False))), "user"
    )
    events, test = (marked.where(side).drop("held") for side in ("NOT held", "held"))
    if data.history is None:
        return _checked(_part(data, events, None), test)
    ends = test.selectExpr("user AS whose", "item AS what", "time AS cut")
    bought = f"item = what AND kind IN ({history.PURCHASE}, {history.REFUND})"
    log = data.history.join(
        ends, F.expr(f"user = whose AND (time >= cut OR {bought})"), "left_anti"
    )
    sums = (
        log.where(F.col("kind") == history.PURCHASE)
        .groupBy(PAIR)
        .agg(F.sum("quantity").alias("sum"))
    )
    earlier = F.expr("float(IF(quantity IS NULL OR sum IS NULL, NULL, least(quantity, sum)))")
    events = events.join(sums, PAIR, "left").withColumn("quantity", earlier).drop("sum")
    events = _rescaled(events, events, data, scaling)
    return _checked(_part(data, events, log), _rescaled(test, events, data, scaling))


def time_split(
    data: Dataset,
    read_before: Callable[[int], Dataset],
    scaling: Scaling = "log",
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
        steps, counts = np.array(sorted(data.events.groupBy(step).count().dropna().collect())).T
        earlier = np.searchsorted(counts.cumsum(), (1 - TEST_SHARE) * counts.sum())
        cut = int(first + width * steps[min(earlier + 1, len(steps) - 1)])
    if not first < cut <= last:
        days = " to ".join(
            f"{datetime.fromtimestamp(t, UTC):%Y-%m-%d %H:%M}" for t in (first, last)
        )
        raise InputError(f"The cut needs events on both sides, and they run from {days}.")
    train = read_before(cut)
    test = data.events.join(train.events, PAIR, "left_anti")
    return _checked(train, _rescaled(test, train.events, data, scaling))


def given_split(
    data: Dataset, held: Dataset, scaling: Scaling = "log", repeats: bool = False
) -> Split:
    """Trains on all of `data`, and tests on the events of `held`, which has a numbering of its own.

    Its unknown users and items join `data` with no events. Pairs that `data` has too are left out
    of the test, unless `repeats` count.
    """
    known, theirs = {side: ids.Numbering.of(data, side) for side in PAIR}, {}
    for side in PAIR:
        named = _with_text_ids(getattr(held, f"{side}s"), side).select(side, f"{side}_id")
        theirs[side] = known[side].attach(named, f"{side}_id", "old", "left")
    users, items = ([ids.Mention("test", theirs[s].where("old IS NULL"), f"{s}_id")] for s in PAIR)
    test = held.events
    for side, added in zip(PAIR, ids.number(users, items, Size.of(held.facts.events)), strict=True):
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
    test = test.select(*data.events.columns)
    test = test if repeats else test.join(data.events, PAIR, "left_anti")
    return _checked(data, _rescaled(test, data.events, data, scaling))


def _with_text_ids(table: DataFrame, side: str) -> DataFrame:
    name = f"{side}_id"
    return table.withColumn(name, F.expr(ids.written(name, dict(table.dtypes)[name])))


def _times(data: Dataset, option: str) -> tuple[int, int]:
    if data.facts.time_range is None:
        raise InputError(f"{option} needs timestamps, and the input has none.")
    return data.facts.time_range


def _rescaled(events: DataFrame, train: DataFrame, data: Dataset, scaling: Scaling) -> DataFrame:
    """Pseudo-ratings are relative to the largest quantity in the training part."""
    if data.facts.explicit:
        return events
    largest = train.agg(F.max(F.coalesce("quantity", F.lit(1.0)))).collect()[0][0]
    return events.withColumn("rating", pseudo_rating(largest, scaling))


def _part(data: Dataset, events: DataFrame, log: DataFrame | None) -> Dataset:
    """The data with these events and this history, and with facts that are true of them."""
    events, facts = settled(events, "user"), {}
    count, *times = events.selectExpr("count(*)", "min(time)", "max(time)").collect()[0]
    if log is not None:
        log = settled(log, "user", "basket")
        bought = log.where(f"kind = {history.PURCHASE} AND user IS NOT NULL")
        repeats = bought.selectExpr("count(*) - count(DISTINCT user, item)").collect()[0][0]
        facts = history.facts(log)[0] | {"repeats": repeats}
    facts |= {
        "events": count,
        "time_range": history.time_range(*times, *facts.get("time_range") or ()),
    }
    return replace(data, events=events, history=log, facts=data.facts.model_copy(update=facts))


def _checked(train: Dataset, test: DataFrame) -> Split:
    test = settled(test, "user")
    if train.facts.events == 0 or test.isEmpty():
        raise InputError("There are too few events to split into a training and a test part.")
    return Split(train, test)
