"""What is known of each item by itself: how popular it is, how old, and how it is rated."""

from functools import partial
from typing import NamedTuple

import numpy as np

from trustrec_spark.blocks.exchange import all_sum
from trustrec_spark.blocks.values import Blocked, zip_map
from trustrec_spark.data.activity import OWN, Activity, Clock, Scale
from trustrec_spark.kernels import Array

PRIOR_RATINGS = 5  # an item's mean is drawn to the overall one as by this many ratings
DISLIKED = 0.3  # of the way up the rating scale
FEWEST_DISLIKES = 5


class Popularity(NamedTuple):
    """A number for each item. Its users count by their preference, so a dislike adds nothing."""

    users: Array  # all of them, whatever they thought
    ever: Array
    hot: Array  # faded by each of the clock's half-lives
    recent: Array
    lasting: Array
    browsed: Array
    repeaters: Array
    ratings: Array
    rating_sum: Array  # of each rating's height on the scale, from 0 to 1
    age: Array  # since its first event and since its last
    idle: Array
    unrated: Array  # those who took it without rating it, such as buyers

    @property
    def disliked(self) -> Array:
        """Whether those who took the item clearly dislike it. One who gave no rating likes it."""
        liking, takers = self.rating_sum + self.unrated, self.ratings + self.unrated
        return (self.ratings >= FEWEST_DISLIKES) & (liking < DISLIKED * takers)

    @property
    def of_late(self) -> Array:
        """Recent popularity, in which the older breaks ties."""
        return self.recent + 1e-3 * self.ever

    @property
    def order(self) -> Array:
        return np.argsort(-self.of_late, kind="stable").astype(np.int32)

    @property
    def trend(self) -> Array:
        """An item's recent events over what its share of all events would give it."""
        expected = self.ever * (self.recent.sum() / max(self.ever.sum(), 1e-9))
        return (self.recent + 1) / (expected + 1)

    def features(self) -> dict[str, Array]:
        """Shares and not counts, so that they mean the same in a sample."""
        counts = {
            name: getattr(self, name) for name in ("ever", "hot", "recent", "lasting", "browsed")
        }
        mean = self.rating_sum.sum() / max(self.ratings.sum(), 1)
        above_mean = self.rating_sum - mean * self.ratings
        return {f"popular_{name}": n / max(n.sum(), 1e-9) for name, n in counts.items()} | {
            "item_is_new": (self.users == 0).astype(np.float32),
            "item_age": self.age,
            "item_idle": self.idle,
            "item_rating": above_mean / (self.ratings + self.unrated + PRIOR_RATINGS),
            "item_repeats": self.repeaters / (self.users + 5),
        }


def popularity(
    activity: Blocked[Activity],
    items: int,
    clock: Clock,
    scale: Scale,
    anonymous: Blocked[Activity] | None = None,
) -> Popularity:
    """The `anonymous` events count in every field but `users`, who are the ones with factors."""
    of_block = partial(_of_block, items, clock, scale)

    def with_anonymous(known: Array, strangers: Activity) -> Array:
        theirs = of_block(strangers)
        theirs[:, Popularity._fields.index("users")] = 0
        return _combined(known, theirs)

    parts = activity.map(of_block)
    if anonymous:
        parts = zip_map(with_anonymous, parts, anonymous)
    total = Popularity(*all_sum(parts, 8 * len(Popularity._fields) * items, _combined).T)
    total = total._replace(idle=-total.idle)
    return Popularity(*np.nan_to_num(total, posinf=0, neginf=0).astype(np.float32))


def _of_block(items: int, clock: Clock, scale: Scale, activity: Activity) -> Array:
    """Item × field of Popularity. `idle` is negated, so that it combines by a maximum too."""
    (_, columns, liking), own = activity.items, activity.own
    low, high = scale or (0, 1)
    taken, rated = liking > 0, ~np.isnan(activity.ratings)

    def total(per_event: Array) -> Array:
        return np.bincount(columns, per_event, items)

    hot, recent, lasting = (
        total(liking * clock.faded(activity.last, half_life) if clock.mean_age else liking)
        for half_life in clock.half_lives
    )
    browsed = repeaters = np.zeros(items)
    if own.shape[1]:
        browsed = total(own[:, OWN.index("browsed_lately")])
        repeaters = total(own[:, OWN.index("days_bought")] > 1)
    age, idle = np.full((2, items), -np.inf, np.float32)
    if clock.mean_age:
        np.maximum.at(age, columns[taken], clock.ages(activity.first[taken]))
        np.maximum.at(idle, columns, -clock.ages(activity.last))
    return np.column_stack(
        Popularity(
            users=total(taken),
            ever=total(liking),
            hot=hot,
            recent=recent,
            lasting=lasting,
            browsed=browsed,
            repeaters=repeaters,
            ratings=total(rated),
            rating_sum=total(np.where(rated, activity.ratings - low, 0) / (high - low or 1)),
            age=age,
            idle=idle,
            unrated=total(taken & ~rated),
        )
    )


def _combined(left: Array, right: Array) -> Array:
    is_time = np.isin(Popularity._fields, ("age", "idle"))
    return np.where(is_time, np.maximum(left, right), left + right)
