"""What must hold of the lists before they are published, and the figures that describe them.

The checks start from the data and the rules, and not from what the scoring made of them.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from trustrec_spark.blocks.exchange import all_sum
from trustrec_spark.blocks.frames import BlockedTable, sparse_rows
from trustrec_spark.blocks.values import Block, zip_map
from trustrec_spark.data.log import Log
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr, empty, entry_numbers, union
from trustrec_spark.ranking.model import Factors
from trustrec_spark.ranking.reasons import REASONS
from trustrec_spark.recommend.scoring import Scoring
from trustrec_spark.schemas import REFUND


class ListFacts(BaseModel):
    users: int  # with a list
    places: int
    items: int  # that are in some list
    top_item_share: float | None  # of the users, whose list holds the most listed item
    reasons: dict[str, int]  # places, by reason
    examples: list[int]  # for each reason, a user who has it early in their list
    faults: dict[str, int]  # the rows that break each rule


class _Tally(NamedTuple):
    """Of one block."""

    users: int
    reasons: Counter[str]
    examples: dict[str, tuple[int, int]]  # by reason, the lowest rank and user
    faults: Counter[str]


class _Offered(NamedTuple):
    """Whether each item is eligible, and whether a list that is short should have had it."""

    eligible: Array
    on_offer: Array


def inspect(scoring: Scoring, lists: BlockedTable) -> ListFacts:
    facts, grid, items = scoring.data.facts, lists.rows.grid, scoring.items
    include_seen = scoring.settings.recommend.include_seen
    offered = _Offered(items.eligible, items.listable & (items.popularity.users > 0))

    def tally(
        rows: pa.Table, log: Log, excluded: Csr, given: _Offered, bad_factors: int, block: Block
    ) -> _Tally:
        listed = sparse_rows(facts.users, rows.select(["user", "item"]), block)
        had = empty(listed.height) if include_seen else log.ratings
        returned = log.history.kinds.where(log.history.kinds.values == REFUND)
        barred = union([had, returned, excluded])
        could_have_one = barred.sums(given.on_offer[barred.columns]) < given.on_offer.sum()
        finite = np.isfinite(rows["score"]) & np.isfinite(rows["predicted_rating"].fill_null(0))
        faults = {
            "scores that are not finite": np.sum(~finite),
            "factors that are not finite": bad_factors,
            "listed items that the user has": np.sum(entry_numbers(had, listed) >= 0),
            "listed items that are denied": np.sum(~given.eligible[listed.columns]),
            "listed pairs that are excluded": np.sum(entry_numbers(excluded, listed) >= 0),
            "users without a list": np.sum((listed.sizes == 0) & could_have_one),
        }
        reasons, examples = _by_reason(rows)
        counted = Counter({name: int(count) for name, count in faults.items()})
        return _Tally(int(np.count_nonzero(listed.sizes)), reasons, examples, counted)

    bad_factors = zip_map(_not_finite, scoring.model.users, scoring.model.items)
    tallies = zip_map(
        tally,
        lists.rows,
        scoring.log,
        scoring.excluded,
        grid.broadcast(offered),
        bad_factors,
        grid.each(),
    ).collect()
    counts = lists.rows.map(lambda rows: np.bincount(rows["item"].to_numpy(), None, facts.items))
    places, users = all_sum(counts, 8 * facts.items), sum(each.users for each in tallies)
    reasons = sum((each.reasons for each in tallies), Counter[str]())
    firsts = (
        min(each.examples[name] for each in tallies if name in each.examples) for name in reasons
    )
    return ListFacts(
        users=users,
        places=int(places.sum()),
        items=int(np.count_nonzero(places)),
        top_item_share=round(float(places.max()) / users, 4) if users else None,
        reasons=dict(sorted(reasons.items())),
        examples=sorted({user for _, user in firsts}),
        faults=dict(sum((each.faults for each in tallies), Counter[str]())),
    )


def _not_finite(*sides: Factors) -> int:
    """The users and items that have such a factor."""
    return sum(int((~np.isfinite(np.hstack(side)).all(axis=1)).sum()) for side in sides)


def _by_reason(rows: pa.Table) -> tuple[Counter[str], dict[str, tuple[int, int]]]:
    counts, examples = Counter[str](), {}
    for reason in REASONS.to_pylist():
        own = rows.select(["rank", "user"]).filter(pc.equal(rows["reason"], reason))
        if len(own):
            ranks, users = own["rank"].to_numpy(), own["user"].to_numpy()
            counts[reason] = len(own)
            examples[reason] = int(ranks.min()), int(users[ranks == ranks.min()].min())
    return counts, examples
