"""What each user did and when, in the form that the signals read."""

import math
from typing import NamedTuple

import numpy as np

from trustrec_spark.data.blocked import BlockedData
from trustrec_spark.data.log import Log
from trustrec_spark.data.pairs import NO_TIME
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.signals import WEIGHTS
from trustrec_spark.kernels.sparse import Csr, empty, entry_numbers, union
from trustrec_spark.kernels.timeline import in_order
from trustrec_spark.schemas import KINDS, LIKED, PURCHASE, SHOP_KINDS

Scale = tuple[float, float] | None  # of real ratings
WEAKEST = 0.05  # not 0, so that a user who has only low ratings still shows what they look at
DAY = 86_400
# Each of three half-lives is so many days, within bounds that are shares of the events' mean age.
HALF_LIVES = ((7, 1 / 100, 1 / 15), (21, 1 / 20, 1 / 6), (0, 1 / 3, 1 / 3))
OLDEST = 6
# What a user did with an item: on how many days they bought it, and each kind of event, faded.
OWN = ("days_bought", "bought_lately", "bought", *SHOP_KINDS[1:], "browsed_lately")
BROWSING = {"view": 0.3, "cart": 1.0, "wishlist": 1.0}  # how much each says of a user's taste
WEIGHTINGS = ("all", "recent", "last", "browsed")  # the columns of `Activity.weights`


class Clock(NamedTuple):
    """The present, and the events' mean age in seconds, which is 0 for undated data.

    Times are measured in that age. Unlike the whole span, it is short for a log that has grown.
    """

    now: int = 0
    mean_age: int = 0

    @property
    def half_lives(self) -> list[float]:
        """In the mean age. With much less than a week, lists would change with every day's luck."""
        day = DAY / max(self.mean_age, 1)
        return [min(max(days * day, least), most) for days, least, most in HALF_LIVES]

    def ages(self, times: Array) -> Array:
        """An event without a time is as old as any."""
        return np.clip((self.now - times).astype(np.float32) / max(self.mean_age, 1), 0, OLDEST)

    def faded(self, times: Array, half_life: float) -> Array:
        return np.exp2(np.maximum(self.ages(times) * np.float32(-1 / half_life), -60))


class Activity(NamedTuple):
    """One entry for each item that a user has touched."""

    items: Csr  # the preference for it, which is 0 for what was only browsed
    ratings: Array  # NaN where there is none
    first: Array  # the time of the event, and of the last time that it was touched
    last: Array
    own: Array  # the columns OWN, or none

    @property
    def events(self) -> Csr:
        return self.items.where(self.items.values > 0)

    @property
    def bought(self) -> Array:
        """Whether each entry is a purchase that was kept."""
        if self.own.size:
            return self.own[:, OWN.index("days_bought")] > 0
        return np.isnan(self.ratings)

    @property
    def returned(self) -> Csr:
        """What was sent back in full, which is not to be offered again."""
        if not self.own.size:
            return empty(self.items.height)
        return self.items.where((self.own[:, OWN.index("refund")] > 0) & (self.items.values == 0))

    def between(self, first: int, last: int) -> "Activity":
        items = self.items.between(first, last)
        entries = slice(self.items.starts[first], self.items.starts[first + items.height])
        return Activity(items, *(column[entries] for column in self[1:]))

    def liked(self, scale: Scale) -> Array:
        """Whether each entry may be spoken of as something that the user liked."""
        return (self.items.values > 0) & (liking(self.ratings, scale) == 1)

    def weights(self, dated: bool) -> tuple[Array, Array]:
        """WEIGHTINGS that sum to 1 for each user, and each entry's number of later ones, k.

        They are even, `1/(1 + k)^0.7`, `0.4^k`, and by browsing.
        """
        items, later = self.items, np.zeros(len(self.last), np.int32)
        weights = np.zeros((WEIGHTS, len(later)), np.float32)
        weights[0] = items.values
        if dated:
            later = in_order(items._replace(values=self.last))[2]
            k = np.minimum(np.arange(later.max(initial=0) + 1), 10_000)
            weights[1] = items.values * ((1.0 + k) ** -0.7).astype(np.float32)[later]
            weights[2] = items.values * (0.4 ** np.minimum(k, 40)).astype(np.float32)[later]
        if self.own.size:
            for kind, weight in BROWSING.items():
                weights[3] += np.float32(weight) * np.minimum(self.own[:, OWN.index(kind)], 1)
        for row in weights:
            row[:] = items.with_values(row).l1_normalised().values if row.any() else 0
        return np.ascontiguousarray(weights.T), later


def preferences(ratings: Array, scale: Scale) -> Array:
    """How far each event is a wish for more: 1, but falling over the scale's lower half."""
    if scale is None:
        return np.ones_like(ratings)
    low, high = scale
    wish = ratings - np.float32(low)
    wish *= np.float32(2 * (1 - WEAKEST) / (high - low))
    wish += np.float32(WEAKEST)
    return np.maximum(np.fmin(wish, 1, out=wish), WEAKEST, out=wish)


def liking(ratings: Array, scale: Scale) -> Array:
    """1 for what was liked or has no rating, up to a half for a middling rating, and else 0."""
    if scale is None:
        return np.ones_like(ratings)
    low, high = scale
    middling = preferences(ratings, scale) ** 2 / 2
    return np.where(ratings < low + LIKED * (high - low) - 1e-6, middling * (middling > 0.1), 1)


def clock_of(data: BlockedData) -> Clock:
    if data.facts.time_range is None:
        return Clock()
    now = data.facts.time_range[1]

    def sums(times: Array) -> Array:
        return np.array([(now - times[times > NO_TIME]).sum(dtype=float), (times > NO_TIME).sum()])

    total, count = data.times.map(sums).reduce()
    return Clock(now, int(total / max(count, 1)))


def activity_of(log: Log, clock: Clock, scale: Scale, with_history: bool) -> Activity:
    ratings, (kinds, history_times) = log.ratings, log.history
    first = log.times.values if log.dated else np.full(len(ratings.columns), NO_TIME)
    given = ratings.values if scale else np.full_like(ratings.values, np.nan)
    items = ratings.with_values(preferences(ratings.values, scale))
    if not with_history:
        return Activity(items, given, first, first, np.zeros((len(first), 0), np.float32))
    touched = union([ratings, kinds])
    event, entry = entry_numbers(touched, ratings), entry_numbers(touched, kinds)
    size = len(touched.columns)

    def at_events(values: Array, elsewhere: float) -> Array:
        column = np.full(size, elsewhere, values.dtype)
        column[event] = values
        return column

    times, preference = history_times.values, at_events(items.values, 0)
    bought = (kinds.values == PURCHASE) & (preference[entry] > 0)  # a refunded purchase is no event
    last = at_events(first, NO_TIME)
    np.maximum.at(last, entry, times)
    days = np.flatnonzero(bought)
    days = days[(np.diff(entry[days], prepend=-1) | np.diff(times[days] // DAY, prepend=0)) != 0]
    browsed = np.flatnonzero(np.isin(kinds.values, [KINDS.index(kind) for kind in BROWSING]))
    shortest, short, long = clock.half_lives
    # For each of OWN, the rows of the history that count, and how they fade.
    terms = [(days, math.inf), (days, short), (days, long)]
    terms += [(np.flatnonzero(kinds.values == kind), long) for kind in range(1, len(SHOP_KINDS))]
    own = np.zeros((len(OWN), size), np.float32)
    for column, (rows, half_life) in zip(own, [*terms, (browsed, shortest)], strict=True):
        np.add.at(column, entry[rows], clock.faded(times[rows], half_life))
    columns = at_events(given, np.nan), at_events(first, NO_TIME), last, own.T
    return Activity(touched.with_values(preference), *columns)
