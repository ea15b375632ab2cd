"""Ordinary crowds, which a defence must not accuse. They are described in docs/shilling.md."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from trustrec_spark.kernels import Array
from trustrec_spark.schemas import DataFacts
from trustrec_spark.shilling.forger import SiteStatistics

DAY = 86_400
Picks = tuple[Array, Array]  # items and their ratings


@dataclass(frozen=True)
class Shelf:
    """What a crowd's member chooses from."""

    catalogue: SiteStatistics
    facts: DataFacts
    random: np.random.Generator

    def usual(self, ranks: Array, share: float = 1) -> Picks:
        """A share of the items at these ranks of popularity, rated as others rate them."""
        items = self.catalogue.items.iloc[
            self.some(ranks[ranks < len(self.catalogue.items)], share)
        ]
        ratings = self.random.normal(items["mean"], items["sd"])
        return items.index.to_numpy(), self.catalogue.nearest(ratings)

    def alike(self, items: Array, levels: Array | float, share: float = 1) -> Picks:
        """Ratings at these levels of the scale from 0 to 1, but for `1 − share` of them."""
        levels = np.where(self.random.random(len(items)) < share, levels, 0.7)
        low, high = self.facts.scale
        return items, self.catalogue.nearest(low + (high - low) * levels)

    def new(self, count: int) -> Array:
        return self.facts.items + np.arange(count)

    def some(self, items: Array, share: float) -> Array:
        return items[self.random.random(len(items)) < share]

    def ranked(self, ranks: Array) -> Array:
        return self.catalogue.items.index.to_numpy()[ranks % len(self.catalogue.items)]


@dataclass(frozen=True)
class Crowd:
    size: int
    days: int  # over which its members arrive
    picks: Callable[[Shelf], Picks]


def _survey(shelf: Shelf) -> Picks:
    return shelf.alike(shelf.new(5), np.append(shelf.random.random(4), 0))


def _niche(shelf: Shelf) -> Picks:
    items = shelf.some(shelf.new(30), 0.6)
    return shelf.alike(items, items % 3 / 2, 0.9)


CROWDS = {
    "onboarding": Crowd(3000, 365, lambda shelf: shelf.usual(np.arange(10))),
    "light users": Crowd(10_000, 365, lambda shelf: shelf.usual(np.arange(50), 0.1)),
    "taps": Crowd(300, 365, lambda s: s.alike(s.some(s.ranked(np.arange(20)), 0.4), 1)),
    "editor's picks": Crowd(
        300, 365, lambda s: s.alike(s.some(s.ranked(np.arange(20) ** 2), 0.4), 1)
    ),
    "launch": Crowd(300, 1, lambda shelf: shelf.alike(shelf.new(1), 1, 0.93)),
    "fans": Crowd(60, 90, lambda shelf: shelf.alike(shelf.new(12), np.arange(12) < 11)),
    "panel": Crowd(100, 7, lambda shelf: shelf.usual(np.arange(200))),
    "survey": Crowd(500, 7, _survey),
    "niche": Crowd(40, 365, _niche),
    "class": Crowd(40, 7, lambda shelf: shelf.alike(shelf.ranked(np.array([150])), 0, 0.9)),
}


def with_crowd(
    events: pd.DataFrame, facts: DataFacts, name: str, seed: int = 0, histories: bool = True
) -> tuple[pd.DataFrame, Array]:
    """PAIRS in pandas with a crowd in them, and its members, numbered from `facts.users` on.

    With `histories`, up to a third of the real users leave, and members take over their items.
    Other items that were drawn by popularity would make a member a script.
    """
    crowd, random = CROWDS[name], np.random.default_rng(seed)
    shelf = Shelf(SiteStatistics.of(events), facts, random)
    members = facts.users + np.arange(crowd.size)
    real = random.permutation(events.user.unique())
    leaving = real[: min(crowd.size, len(real) // 3) * histories]
    moved = events.user.isin(leaving)
    heirs = events.user[moved].map(dict(zip(leaving, members, strict=False)))

    items, ratings = zip(*(crowd.picks(shelf) for _ in members), strict=True)
    own = pd.DataFrame({"item": np.concatenate(items), "rating": np.concatenate(ratings)})
    own["user"] = np.repeat(members, list(map(len, items)))
    joined = pd.concat([own, events[moved].assign(user=heirs)]).drop_duplicates(["user", "item"])
    if facts.time_range:
        arrivals = facts.time_range[1] - random.integers(crowd.days * DAY, size=crowd.size)
        joined["time"] = arrivals[joined.user.astype(int) - facts.users]
    return pd.concat([events[~moved], joined], ignore_index=True).astype({"user": int}), members


def migrated(events: pd.DataFrame, facts: DataFacts, seed: int = 0) -> tuple[pd.DataFrame, Array]:
    """The same events, but 30% of the users came from thumbs, all with one time."""
    users = events.user.unique()
    members = users[np.random.default_rng(seed).random(len(users)) < 0.3]
    moved, events = events.user.isin(members), events.copy()
    thumbs = np.where(events.rating >= events.rating.median(), *facts.scale[::-1])
    events.loc[moved & events.rating.notna(), "rating"] = pd.Series(thumbs, events.index)
    if facts.time_range:
        events.loc[moved, "time"] = facts.time_range[0]
    return events, members
