"""A small data set in pandas, and the default shilling rule on it without Spark."""

from dataclasses import dataclass, field, replace

import crowds
import numpy as np
import pandas as pd
import pyarrow as pa

from trustrec_spark.blocks.values import Grid
from trustrec_spark.data.pairs import NO_TIME
from trustrec_spark.kernels.sparse import Csr, empty, numbered_entries
from trustrec_spark.schemas import DataFacts
from trustrec_spark.shilling import Attack, rule
from trustrec_spark.shilling.forger import forge

COLUMNS = ["user", "item", "rating", "time"]


@dataclass(frozen=True)
class Site:
    events: pd.DataFrame  # COLUMNS
    links: pd.DataFrame  # truster, trustee
    facts: DataFacts
    anonymous: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=COLUMNS))

    def holding(self, events: pd.DataFrame, links: pd.DataFrame | None = None) -> "Site":
        """The site with other events, and perhaps other links."""
        links = self.links if links is None else links
        users = max(self.facts.users, int(events.user.max()) + 1)
        items = max(self.facts.items, int(events.item.max()) + 1)
        sizes = {"users": users, "items": items, "events": len(events), "links": len(links)}
        return replace(self, events=events, links=links, facts=self.facts.model_copy(update=sizes))

    def attacked(self, **plan) -> tuple["Site", set[int], set[int]]:
        """The site with an attack in it, the fakes, and the targets."""
        events, ring, targets = forge(self.events, self.facts, Attack(**plan))
        both = pd.concat([self.events, events[self.events.columns]], ignore_index=True)
        return self.holding(both, pd.concat([self.links, ring])), set(events.user), set(targets)

    def crowded(self, name: str, seed: int, histories: bool = True) -> tuple["Site", set[int]]:
        """The site with a crowd in it, and the crowd's members."""
        if name == "migrated":
            events, members = crowds.migrated(self.events, self.facts, seed)
        else:
            events, members = crowds.with_crowd(self.events, self.facts, name, seed, histories)
        return self.holding(events), set(members)

    def block(self, index: int = 0, count: int = 1) -> tuple[Csr, np.ndarray, Csr]:
        """The ratings, times and links of one block of users."""
        height = len(range(index, self.facts.users, count))
        events = self.events[self.events.user % count == index]
        links = self.links[self.links.truster % count == index]
        ratings, order = _matrix(events.user // count, events.item, height)
        times = np.zeros(0, np.int64)
        if self.facts.time_range:
            times = events.time.fillna(NO_TIME).to_numpy(np.int64)[order]
        trusted, _ = _matrix(links.truster // count, links.trustee, height)
        ratings = ratings.with_values(events.rating.to_numpy(float)[order])
        return ratings, times, trusted.with_values(np.ones(len(links)))

    def judged(self, blocks: int = 1, released=(), labelled_fake=()) -> pd.DataFrame:
        """The rule's columns of `suspects/`, indexed by user."""
        grid, facts = Grid(blocks), self.facts
        accounts = []
        for block in grid.each().collect():
            ratings, times, links = self.block(block.index, blocks)
            paid = empty(ratings.height) if facts.explicit else ratings
            labels = np.isin(block.ids(facts.users), labelled_fake)
            accounts.append(rule.Accounts(ratings, times, paid, links, labels))
        found = rule.judge(grid.of(accounts), facts, released).collect()
        tables = [pa.table(each).to_pandas() for each in found]
        users = [block.ids(facts.users) for block in grid.each().collect()]
        table = pd.concat(tables).set_axis(np.concatenate(users)).sort_index()
        return table.assign(flagged=table.reason.notna())

    def without(self, found: pd.DataFrame) -> "Site":
        """The events that are left for others to see."""
        left_out = self._among(found.held_items) | self.events.user.isin(flagged(found))
        counted = self.events[self._among(found.counted_items)]
        return replace(self.holding(self.events[~left_out]), anonymous=counted)

    def weight(self, item: int) -> int:
        """How many events count towards an item's popularity."""
        return sum((events.item == item).sum() for events in (self.events, self.anonymous))

    def _among(self, items: pd.Series) -> np.ndarray:
        """Whether each event's item is in its user's list."""
        pairs = pd.MultiIndex.from_frame(items.explode().dropna().reset_index())
        return pd.MultiIndex.from_frame(self.events[["user", "item"]]).isin(pairs)


def flagged(found: pd.DataFrame) -> set[int]:
    return set(found.index[found.flagged])


def held(found: pd.DataFrame, items: set[int]) -> set[int]:
    """The users whose events on all these items are kept out of the factors, by a flag or a cap."""
    return flagged(found) | set(found.index[found.held_items.map(items.issubset)])


def counting(fakes: set[int], found: pd.DataFrame, items: set[int]) -> int:
    """How many fakes count for these items, in full or only towards their popularity."""
    counted = set(found.index[found.counted_items.map(items.issubset)])
    return len(fakes - (held(found, items) - counted))


def f1(found: set[int], fakes: set[int]) -> float:
    return 2 * len(found & fakes) / (len(found) + len(fakes))


def _matrix(rows: pd.Series, columns: pd.Series, height: int):
    return numbered_entries(rows.to_numpy(np.int32), columns.to_numpy(np.int32), height)
