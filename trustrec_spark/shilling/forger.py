"""Fake profiles, drawn in numpy. The kinds are described in docs/shilling.md."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
import pandas as pd
from pydantic import Field

from trustrec_spark.config.base import Section
from trustrec_spark.errors import InputError
from trustrec_spark.kernels import Array
from trustrec_spark.schemas import DataFacts

Kind = Literal[
    "random",
    "average",
    "bandwagon",
    "segment",
    "love-hate",
    "average-over-popular",
    "popularity-sampled",
    "cloned",
    "mixed",
]
ATTACKS: tuple[str, ...] = get_args(Kind)
MIX = ("random", "average", "bandwagon")
SELECTED = 5  # items that a bandwagon or segment profile gives top marks, to look like their fans
POPULAR_SHARE = 0.2
RATING_VALUES = 100  # fakes choose among this many of the commonest ratings


class Attack(Section):
    """Which fake profiles to add."""

    kind: Kind = "mixed"
    size: float = Field(0.05, gt=0, le=1)
    """The number of fakes, as a share of the users."""
    seed: int = Field(0, ge=0)
    nuke: bool = False
    """Aim at well-liked items and give them the lowest rating."""
    rating: float | None = None
    """What the targets get, if not the end of the scale."""
    targets: int = Field(1, ge=1)
    spread: bool = False
    """Each fake rates one of the targets instead of all."""
    filler: float | None = Field(None, ge=0, le=1)
    """The share of the items that a fake has as cover. By default, as many as some real user."""
    pool: int | None = Field(None, ge=1)
    """Cover comes from this many of the most popular items."""
    dropped: float = Field(0, ge=0, le=1)
    """The chance that a clone leaves out an item of the user whom it copies."""
    ring: int = Field(0, ge=0)
    """How many other fakes each one trusts."""
    burst_hours: float | None = Field(None, gt=0)
    """The fakes do everything within this long. By default, at any time that the data covers."""

    def fakes(self, users: int) -> int:
        return max(1, round(self.size * users))


@dataclass(frozen=True)
class SiteStatistics:
    """What anyone can see of a site: each item's count, mean and sd, and the ratings in use."""

    items: pd.DataFrame  # count, mean, sd; indexed by item, the most rated first
    values: Array

    @classmethod
    def of(cls, events: pd.DataFrame) -> "SiteStatistics":
        ratings = events.dropna(subset="rating").groupby("item").rating
        items = {"count": ratings.size(), "mean": ratings.mean(), "sd": ratings.std(ddof=0)}
        return cls(
            pd.DataFrame(items).sort_values("count", ascending=False, kind="stable"),
            np.sort(events.rating.value_counts().index[:RATING_VALUES]),
        )

    def nearest(self, ratings: Array) -> Array:
        """The ratings in use that are closest to these."""
        return self.values[np.abs(ratings[:, None] - self.values).argmin(axis=1)]


@dataclass(frozen=True)
class Forger:
    """An attacker, who numbers the fakes from `facts.users` on."""

    plan: Attack
    catalogue: SiteStatistics
    facts: DataFacts

    @cached_property
    def targets(self) -> Array:
        """Little-known items with poor ratings to push, or well-liked popular ones to nuke."""
        every = self.catalogue.items
        if len(every) < self.plan.targets:
            raise InputError(f"The attack has {self.plan.targets} targets, but {len(every)} items.")
        items = every[every["count"] >= min(5, every["count"].median() + 2)]
        half, middle = len(items) // 2, items["mean"].median()
        if self.plan.nuke:
            fit = items[items["mean"] >= middle][: half // 5]
        else:
            fit = items[half:][items["mean"].iloc[half:] <= middle]
        pool = fit if len(fit) >= self.plan.targets else every
        return self._random(0).choice(pool.index, self.plan.targets, replace=False)

    def profile(self, fake: int, items: Array, ratings: Array) -> pd.DataFrame:
        """One fake's PAIRS. It copies the given real profile, or takes only its length."""
        if self.plan.kind == "cloned":
            kept = self._random(1, fake).random(len(items)) >= self.plan.dropped
            items, ratings = items[kept], ratings[kept]
        else:
            items, ratings = self._cover(fake, len(items))
        cover = ~np.isin(items, self.targets)
        hit = self.targets[[fake % len(self.targets)]] if self.plan.spread else self.targets
        aim = self.plan.rating
        if aim is None:
            aim = self.facts.scale[0 if self.plan.nuke else 1]
        return pd.DataFrame(
            {
                "user": self.facts.users + fake,
                "item": np.r_[items[cover], hit],
                "rating": np.r_[ratings[cover], np.full(len(hit), aim)],
                "quantity": np.nan if self.facts.explicit else 1.0,
                "time": self._times(fake, cover.sum() + len(hit)),
            }
        )

    def ring(self, fake: int) -> Array:
        """The other fakes that one fake trusts."""
        fakes = self.plan.fakes(self.facts.users)
        steps = self._random(5, fake).choice(fakes - 1, min(self.plan.ring, fakes - 1), False)
        return self.facts.users + (fake + 1 + steps) % fakes

    def _cover(self, fake: int, length: int) -> tuple[Array, Array]:
        """The items that one fake rates to pass for a user, and the ratings."""
        plan, random = self.plan, self._random(1, fake)
        kind = MIX[fake % len(MIX)] if plan.kind == "mixed" else plan.kind
        count, mean, sd = self.catalogue.items.to_numpy().T
        share = POPULAR_SHARE if kind == "average-over-popular" else 1
        pool = min(plan.pool or int(np.ceil(share * len(count))), len(count))
        length = min(length if plan.filler is None else round(plan.filler * len(count)), pool)
        odds = count[:pool] / count[:pool].sum() if kind == "popularity-sampled" else None
        rows = random.choice(pool, length, replace=False, p=odds)

        low, high = self.facts.scale
        if kind in ("random", "bandwagon"):
            overall = np.average(mean, weights=count)
            variance = np.average(sd**2 + (mean - overall) ** 2, weights=count)
            ratings = random.normal(overall, np.sqrt(variance), length)
        elif kind in ("segment", "love-hate"):
            ratings = np.full(length, high if kind == "love-hate" and plan.nuke else low)
        else:
            ratings = random.normal(mean[rows], sd[rows])
        if kind in ("bandwagon", "segment"):
            known = np.arange(min(len(count), SELECTED * (1 if kind == "bandwagon" else 20)))
            selected = self._random(2).permutation(known)[:SELECTED]
            rest = ~np.isin(rows, selected)
            rows = np.r_[selected, rows[rest]]
            ratings = np.r_[np.full(len(selected), high), ratings[rest]]
        return self.catalogue.items.index.to_numpy()[rows], self.catalogue.nearest(ratings)

    def _times(self, fake: int, events: int) -> Array | float:
        if not self.facts.time_range:
            return np.nan
        first, last = self.facts.time_range
        if self.plan.burst_hours:
            span = min(last - first, int(self.plan.burst_hours * 3600))
            first = int(self._random(3).uniform((first + last - span) / 2, last - span))
            last = first + span
        return self._random(4, fake).integers(first, last + 1, events)

    def _random(self, purpose: int, fake: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.plan.seed, purpose, fake])


def forge(
    events: pd.DataFrame, facts: DataFacts, plan: Attack
) -> tuple[pd.DataFrame, pd.DataFrame, Array]:
    """`attack` for PAIRS in pandas: the fakes' events, their links, and the targets."""
    forger, rated = Forger(plan, SiteStatistics.of(events), facts), events.dropna(subset="rating")
    items, ratings = rated.item.to_numpy(), rated.rating.to_numpy()
    rows = rated.groupby("user").indices
    donors = np.random.default_rng(plan.seed).permutation(sorted(rows))
    profiles, links = [], []
    for fake, donor in enumerate(np.resize(donors, plan.fakes(facts.users))):
        profiles.append(forger.profile(fake, items[rows[donor]], ratings[rows[donor]]))
        links += [(facts.users + fake, trustee) for trustee in forger.ring(fake)]
    ring = pd.DataFrame(links, columns=["truster", "trustee"], dtype=int)
    return pd.concat(profiles, ignore_index=True), ring, forger.targets
