"""A sample as it was at an earlier time, and what its users did next."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from trustrec_spark.data.activity import Clock
from trustrec_spark.data.log import Log
from trustrec_spark.data.pairs import NO_TIME
from trustrec_spark.kernels import Array, hash_random
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.kernels.timeline import in_order
from trustrec_spark.schemas import PURCHASE

FOLDS = 3
FEWEST_ACROSS = 300  # users with events on both sides of a cut in time, in all the folds
LAST_EVENTS = 5  # the most that are held back of one user


class Fold(NamedTuple):
    before: Log
    after: Log
    clock: Clock


def folds(log: Log, clock: Clock) -> Iterator[Fold]:
    """Dated data is cut before each of its latest tenths, and undated data loses random fifths.

    Where few users are active on both sides of those cuts, users' last events are held back too.
    """
    times = log.times.values[log.times.values > NO_TIME]
    if not clock.mean_age or 2 * len(times) < len(log.ratings.columns):
        yield from (_random_fifth(log, clock, number) for number in range(FOLDS))
        return
    bought = log.history.times.values[log.history.kinds.values == PURCHASE]
    times = bought[bought > NO_TIME] if len(bought) > len(times) else times
    cuts = np.quantile(times, 1 - np.arange(1, FOLDS + 1) / 10, method="higher")
    ends, users = [np.iinfo(np.int64).max, *np.unique(cuts)[::-1]], log.ratings.height
    by_time = [
        _between(log, np.full(users, cut), np.full(users, end), Clock(int(cut), clock.mean_age))
        for end, cut in pairwise(ends)
    ]
    across = sum(np.count_nonzero(f.before.ratings.sizes * f.after.ratings.sizes) for f in by_time)
    if across < FEWEST_ACROSS:
        yield from _last_events(log, clock)
    yield from by_time


def _last_events(log: Log, clock: Clock) -> Iterator[Fold]:
    sizes, ordered = log.times.sizes, log.times.values[in_order(log.times)[0]]
    count, end = np.clip(sizes // 10, 1, LAST_EVENTS), np.full(len(sizes), np.iinfo(np.int64).max)
    for number in range(1, FOLDS + 1):
        left = sizes - number * count
        cut = np.where(left > 0, ordered[np.where(left > 0, log.times.starts[:-1] + left, 0)], end)
        yield _between(log, cut, end, clock)
        end = cut


def _between(log: Log, cut: Array, end: Array, clock: Clock) -> Fold:
    def earlier(limit: Array) -> list[Array]:
        return [m.values < np.repeat(limit, m.sizes) for m in (log.times, log.history.times)]

    before, ended = earlier(cut), earlier(end)
    after = (~a & b for a, b in zip(before, ended, strict=True))
    return Fold(log.where(*before), log.where(*after), clock)


def _random_fifth(log: Log, clock: Clock, number: int) -> Fold:
    def held(matrix: Csr) -> Array:
        pairs = (matrix.row_of_entry.astype(np.int64) << 24) + matrix.columns
        return np.floor(5 * hash_random.uniform(pairs, stream=4)) == number

    kinds = log.history.kinds
    events, bought = held(log.ratings), held(kinds) & (kinds.values == PURCHASE)
    return Fold(log.where(~events, ~bought), log.where(events, bought), clock)
