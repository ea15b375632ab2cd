"""The part of a sample that tuning holds out, and how a ranking is judged on it."""

from dataclasses import dataclass

import numpy as np

from trustrec_spark.blocks.exchange import places
from trustrec_spark.kernels import Array, draws
from trustrec_spark.kernels.sparse import Rows, from_entries, lookup
from trustrec_spark.schemas import DataFacts

LATEST_SHARE, RANDOM_SHARE = 0.1, 0.2
FEWEST_USERS, FEWEST_USERS_BY_TIME, MOST_USERS = 30, 200, 5_000
CATALOGUE = 15_000  # the most popular items of the sample


@dataclass(frozen=True)
class Validation:
    """Training matrices and held-out pairs, with users and items numbered afresh."""

    facts: DataFacts
    ratings: Rows
    ages: Rows | None  # in days before the cut, when the latest events are the ones held out
    trust: Rows
    trust_kinds: Rows
    users: Array  # who is judged
    wanted: Rows  # their held-out items

    def ndcg(self, lists: Rows, depth: int = 10) -> Array:
        """Each judged user's NDCG."""
        discounts = 1 / np.log2(np.arange(depth) + 2)
        ranks = np.arange(len(lists.columns)) - lists.starts[lists.row_of_entry]
        gains = lookup(self.wanted, lists) * np.append(discounts, 0)[np.minimum(ranks, depth)]
        return lists.sums(gains) / discounts.cumsum()[np.clip(self.wanted.sizes, 1, depth) - 1]


def hold_out(
    events: dict[str, Array], trust: dict[str, Array], facts: DataFacts
) -> Validation | None:
    """The latest tenth of the events if enough users span the cut, else a fifth of some users'.

    None if too few users could be judged.
    """
    user_ids, user = np.unique(events["user"], return_inverse=True)
    item_ids, item, counts = np.unique(events["item"], return_inverse=True, return_counts=True)
    age, lots = events["age"], draws.uniform(user_ids, stream=3)

    def judgeable(held: Array) -> Array:
        both = np.intersect1d(user[held & events["judged"]], user[~held])
        return np.sort(both[np.argsort(lots[both])[:MOST_USERS]])

    cut = np.nanquantile(age, LATEST_SHARE) if not np.isnan(age).all() else -np.inf
    held = age < cut
    by_time = len(users := judgeable(held)) >= FEWEST_USERS_BY_TIME
    if not by_time:
        pair = (events["user"].astype(np.int64) << 24) + events["item"]
        held = draws.uniform(pair, stream=4) < RANDOM_SHARE
        held &= np.isin(user, users := judgeable(held))
    if len(users) < FEWEST_USERS:
        return None

    counts = np.bincount(item[~held], minlength=len(item_ids))
    order = np.argsort(-counts, kind="stable")
    item, items = places(order)[item], min(CATALOGUE, int(np.count_nonzero(counts)))
    train, test = ~held & (item < items), held & np.isin(user, users)
    # Someone who is only trusted and has no events in the sample cannot vote.
    ends = np.column_stack([trust["truster"], trust["trustee"]])
    inside = np.isin(ends, user_ids).all(axis=1)
    truster, trustee = np.searchsorted(user_ids, ends[inside]).T
    height = len(user_ids)
    return Validation(
        facts=facts.model_copy(update={"users": height, "items": items}),
        ratings=from_entries(user[train], item[train], events["rating"][train], height),
        ages=from_entries(user[train], item[train], age[train] - cut, height) if by_time else None,
        trust=from_entries(truster, trustee, trust["weight"][inside], height),
        trust_kinds=from_entries(truster, trustee, trust["kind"][inside], height),
        users=users,
        wanted=from_entries(user[test], item[test], np.ones(test.sum()), height).take(users),
    )
