"""The rating scale, from how often each value occurs."""

from bisect import bisect_right
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

_USUAL_TOPS = (5, 10, 100)
_MAX_STEPS = 40  # with more distinct values than this, ratings are measurements, not stars


class Bin(NamedTuple):
    """Ratings that lie within about 1% of each other."""

    low: float
    high: float
    rows: int


class Doubt(NamedTuple):
    """Why ratings may not be what they seem, and the settings that would each settle it."""

    cause: str
    answers: list[tuple[str, Any]]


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
        top = _usual_top(low, high)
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


def doubt(bins: list[Bin], named: bool) -> Doubt | None:
    """For ratings whose scale was inferred."""
    bins = sorted(bins)
    low, high = bins[0].low, bins[-1].high
    declared = "scale", [plain(low), plain(high)]
    gaps = [after.low - before.high for before, after in pairwise(bins)]
    if len(gaps) > 1:
        cut = gaps.index(max(gaps)) + 1
        few, rest = sorted((bins[:cut], bins[cut:]), key=len)
        code, top = max(few, key=lambda each: each.rows), _usual_top(rest[0].low, rest[-1].high)
        off = code.low <= 0 if code.low < rest[0].low else top is not None and code.low > top
        apart = max(gaps) > 1.5 * sorted(gaps)[-2] and len(few) < min(3, len(rest))
        if off and apart and code.low == code.high and code.rows >= 5:
            return Doubt(
                f"{code.rows:,} ratings are {code.low:g}, apart from the others, which run from "
                f"{rest[0].low:g} to {rest[-1].high:g}. It may be a code for 'not rated'",
                [("unrated", plain(code.low)), declared],
            )
    positive = [each for each in bins if each.low > 0]
    upto = list(accumulate(each.rows for each in positive))
    if low >= 0 and len(positive) > 10 and high > 10:
        skewed = positive[bisect_right(upto, upto[-1] // 2)].low <= high / 5
        if skewed or (not named and high > 100 and len(bins) > _MAX_STEPS):
            return Doubt(
                f"the ratings run from {low:g} to {high:g}, and look like counts or ids. "
                "Give counts as --purchases",
                [declared],
            )
    zeros, total = bins[0].rows * (bins[0].high == 0 == low), sum(each.rows for each in bins)
    if len(bins) > 3 and zeros > total / 4 and zeros > 5 * bins[1].rows:
        return Doubt(
            f"{zeros / total:.0%} of the ratings are 0, and far fewer are {bins[1].low:g}. It may "
            "be a code for 'not rated'",
            [("unrated", 0), declared],
        )
    return None


def plain(number: float) -> float:
    """A whole number without its `.0`, as a setting shows it."""
    return int(number) if number == int(number) else number


def _usual_top(low: float, high: float) -> int | None:
    return next((top for top in _USUAL_TOPS if top >= max(high, -low)), None)
