"""A small generated community: groups with shared tastes, trust within them, and an attack."""

from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from trustrec_spark.schemas import DataFacts
from trustrec_spark.shilling.forger import Attack, forge

GENRES = ("Space", "Garden", "Harbour", "Desert", "Winter", "Circus")
NOUNS = ("Story", "Secret", "Letters", "Voyage", "Nights", "Song", "Riddle", "Days", "Road", "Map")
ADJECTIVES = ("Last", "Quiet", "Long", "Little", "Lost", "Bright")


@dataclass(frozen=True)
class Community:
    """The input tables, and what was planted in them."""

    tables: dict[str, pd.DataFrame]
    fakes: list[str]
    target: str
    newcomer: str

    def write(self, folder: Path) -> dict[str, str]:
        """The tables as CSV files, with their paths by input."""
        folder.mkdir(parents=True)
        for name, table in self.tables.items():
            table.to_csv(folder / f"{name}.csv", index=False)
        return {name: str(folder / f"{name}.csv") for name in self.tables}


def community(users: int = 600, fakes: int = 40, seed: int = 0) -> Community:
    """One user in twenty is a newcomer, with links and no ratings. The fakes push a poor film."""
    random = np.random.default_rng(seed)
    titles = [f"The {a} {g} {n}" for a, n, g in product(ADJECTIVES, NOUNS, GENRES)]
    count = len(titles)
    genre, group = np.arange(count) % len(GENRES), np.arange(users) % len(GENRES)
    fame = 1 / (3 + random.permutation(count))
    quality = random.normal(3, 0.45, count)
    raters = users - users // 20
    ratings, links = [], []
    for user in range(users):
        liked = genre == group[user]
        chance = fame * np.where(liked, 8, 1)
        seen = random.choice(count, random.integers(10, 40), False, chance / chance.sum())
        stars = quality[seen] + liked[seen] + random.normal(0, 0.6, len(seen))
        if user < raters:
            ratings += [(user, item, star) for item, star in zip(seen, stars, strict=True)]
        circle = np.setdiff1d(np.flatnonzero(group[:raters] == group[user]), user)
        links += [(user, other) for other in random.choice(circle, min(3, len(circle)), False)]
    events = pd.DataFrame(ratings, columns=["user", "item", "rating"])
    events["rating"] = events.rating.round().clip(1, 5)
    facts = DataFacts(
        users=users,
        items=count,
        events=len(events),
        links=len(links),
        explicit=True,
        scale=(1, 5),
        time_range=None,
    )
    plan = Attack(kind="popularity-sampled", size=max(fakes, 1) / users, seed=seed)
    forged, _, (target,) = forge(events, facts, plan)
    events = pd.concat([events, forged[events.columns]], ignore_index=True)
    events = events[events.user < users + fakes]

    user_id, item_id = "u{:03}".format, "film{:03}".format
    named = {"user_id": events.user.map(user_id), "item_id": events.item.map(item_id)}
    tables = {
        "ratings": pd.DataFrame(named | {"rating": events.rating.astype(int)}),
        "trust": pd.DataFrame(links, columns=["truster", "trustee"]).map(user_id),
        "items": pd.DataFrame({"item_id": map(item_id, range(count)), "title": titles}),
    }
    planted = [user_id(fake) for fake in range(users, users + fakes)]
    return Community(tables, planted, item_id(target), user_id(users - 1))
