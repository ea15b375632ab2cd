"""What a list says besides the items: the reason, through whom, and because of what."""

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.frames import Columns, array_column
from trustrec_spark.kernels import Array, topk
from trustrec_spark.kernels.signals import backers, largest_terms, most_alike
from trustrec_spark.kernels.sparse import Csr, entry_numbers, offsets, product_at
from trustrec_spark.ranking.signals import Evidence
from trustrec_spark.ranking.trustees import Trustees, Votes
from trustrec_spark.schemas import DataFacts

REASONS = pa.array(["popular", "trusted_users", "taste", "new"])
POPULAR, TRUSTED_USERS, TASTE, NEW = range(4)
NAMED_USERS = 3


def of_the_ranker(facts: DataFacts, evidence: Evidence, best: Csr, reserved: Array) -> Columns:
    """The reason is taste where an item of the user's own led here, and else their trustees.

    A place that was `reserved` for a new item has the reason `new`.
    """
    items, activity, votes = evidence.items, evidence.users.activity, evidence.votes
    # What the rules keep out of a user's list is not named as a reason either.
    own, barred = activity.items, evidence.users.barred
    nameable = items.eligible[own.columns] & (entry_numbers(barred, own) < 0)
    liked = evidence.history.where(activity.liked(facts.real_scale) & nameable)
    because = np.full(len(best.columns), -1, np.int32)
    for table in (items.neighbours.alike, items.neighbours.together, items.neighbours.ease):
        because[because < 0] = largest_terms(liked, table, best.where(because < 0), items.size)
    if items.terms:
        left = best.where(because < 0)
        because[because < 0] = most_alike(topk.best(liked, 50), items.attributes, left, items.terms)
    trusted = because < 0
    trusted[because < 0] = product_at(evidence.voters, votes.rows, best.where(because < 0)) > 0
    has_taste = np.repeat(activity.items.sizes > 0, best.sizes) & (best.values > 0)
    has_taste &= evidence.by_factors(best) > 0
    reason = np.select(
        [reserved, because >= 0, trusted, has_taste], [NEW, TASTE, TRUSTED_USERS, TASTE], POPULAR
    )
    via = named(evidence.users.trustees, votes, best, items.size)
    return columns(reason, via, because)


def named(trustees: Trustees, votes: Votes, best: Csr, items: int) -> Csr:
    """For each place in a list, the most trusted few who liked its item."""
    voters = votes.of_named(trustees)
    by_id = np.lexsort([votes.users[voters.columns], -voters.values, voters.row_of_entry])
    voters = Csr(voters.starts, voters.columns[by_id], voters.values[by_id])
    found = backers(voters, votes.rows, best, 1.0, NAMED_USERS, items)
    users = votes.users[found[found >= 0]].astype(np.int32)
    return Csr(offsets((found >= 0).sum(axis=1)), users, np.ones(len(users), np.float32))


def columns(reason: Array, via: Csr, because: Array) -> Columns:
    return {
        "reason": REASONS.take(reason),
        "via": array_column(via),
        "because": pa.array(because, pa.int32(), mask=because < 0),
    }
