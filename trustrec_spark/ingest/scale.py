"""The rating scale, from how often each value occurs."""

from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

_USUAL_TOPS = (5, 10, 100)
_MAX_STEPS = 40  # with more distinct values than this, ratings are measurements, not stars


class Bin(NamedTuple):
    """Ratings that lie within about 1% of each other."""

    low: float
    high: float
    rows: int


def infer(bins: list[Bin]) -> tuple[float, float]:
    """The range of the middle 90% of ratings, widened value by value until one is a stray.

    A stray lies far from all the rest, or is both rare (one in a thousand) and off the usual
    scale that holds the rest: a few 0s or 6s among many ratings from 1 to 5, but never a few 1s.
    """
    bins = sorted(bins)
    upto = list(accumulate(each.rows for each in bins))
    total = upto[-1]
    tail = max(1, total // 20) if total >= 5 else 0
    first, last = bisect_right(upto, tail), bisect_right(upto, total - 1 - tail)

    def is_stray(value: float, rows_beyond: int) -> bool:
        low, high = bins[first].low, bins[last].high
        if max(low - value, value - high) > 2 * max(high - low, abs(low), abs(high), 5):
            return True
        top = next((top for top in _USUAL_TOPS if top >= max(high, -low)), None)
        if top is None or rows_beyond > total / 1000 or len(bins) > _MAX_STEPS:
            return False
        if value == 0:
            return 1 < high <= 5
        return abs(value) > top or value < 0 <= low

    while last + 1 < len(bins) and not is_stray(bins[last + 1].low, total - upto[last]):
        last += 1
    while first > 0 and not is_stray(bins[first - 1].high, upto[first - 1]):
        first -= 1
    return bins[first].low, bins[last].high


def widened(low: float, high: float) -> tuple[float, float]:
    """A scale of some width: when all ratings are equal, it reaches from them to 0."""
    return (low, high) if low < high else (min(low, 0.0), max(high, 0.0) if high else 1.0)
