"""What must hold of the lists before they are published, and the figures that describe them.

The checks start from the data and the rules, and not from what the scoring made of them.
"""

from collections import Counter
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from trustrec_spark.blocks.exchange import all_sum
from trustrec_spark.blocks.frames import BlockedTable, sparse_rows
from trustrec_spark.blocks.values import zip_map
from trustrec_spark.data.log import Log
from trustrec_spark.items.availability import Segment
from trustrec_spark.items.rules import Rules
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


def inspect(scoring: Scoring, lists: BlockedTable) -> ListFacts:
    facts, grid, items = scoring.data.facts, lists.rows.grid, scoring.items
    on_offer = grid.broadcast(~items.disliked & (items.popularity.users > 0))
    matrices = lists.rows.map(lambda rows: rows.select(["user", "item"]))
    listed = zip_map(partial(sparse_rows, facts.users), matrices, grid.each())
    not_finite = zip_map(_not_finite, lists.rows, scoring.model.users, scoring.model.items)
    broken = zip_map(
        _broken_rules,
        listed,
        scoring.log,
        scoring.excluded,
        scoring.segments,
        scoring.rules,
        on_offer,
    )

    def tally(rows: pa.Table, own: Csr, numbers: Counter[str], rules: Counter[str]) -> _Tally:
        return _Tally(int(np.count_nonzero(own.sizes)), *_by_reason(rows), numbers + rules)

    tallies = zip_map(tally, lists.rows, listed, not_finite, broken).collect()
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


def _not_finite(lists: pa.Table, *sides: Factors) -> Counter[str]:
    scores = np.isfinite(lists["score"]) & np.isfinite(lists["predicted_rating"].fill_null(0))
    factors = np.concatenate([np.isfinite(np.hstack(side)).all(axis=1) for side in sides])
    return Counter(
        {
            "scores that are not finite": int((~scores).sum()),
            "factors that are not finite": int((~factors).sum()),
        }
    )


def _broken_rules(
    listed: Csr,
    log: Log,
    excluded: Csr,
    segments: dict[Segment, Array],
    rules: Rules,
    on_offer: Array,
) -> Counter[str]:
    had = empty(listed.height) if rules.settings.include_seen else rules.with_variants(log.ratings)
    barred = union([had, log.history.kinds.where(log.history.kinds.values == REFUND), excluded])
    closed = unserved = 0
    for segment, rows in segments.items():
        is_open, theirs = rules.open_to(segment), barred.take(rows)
        closed += int((~is_open[listed.take(rows).columns]).sum())
        offered = is_open & on_offer
        could_have_one = theirs.sums(offered[theirs.columns]) < offered.sum()
        unserved += int((could_have_one & (listed.sizes[rows] == 0)).sum())
    products = listed.renumbered(rules.products)
    return Counter(
        {
            "listed items that the user has": int((entry_numbers(had, listed) >= 0).sum()),
            "listed items that are denied": closed,
            "listed pairs that are excluded": int((entry_numbers(excluded, listed) >= 0).sum()),
            "second variants of a product": len(products.columns) - len(union([products]).columns),
            "users without a list": unserved,
        }
    )


def _by_reason(rows: pa.Table) -> tuple[Counter[str], dict[str, tuple[int, int]]]:
    counts, examples = Counter[str](), {}
    for reason in REASONS.to_pylist():
        own = rows.select(["rank", "user"]).filter(pc.equal(rows["reason"], reason))
        if len(own):
            ranks, users = own["rank"].to_numpy(), own["user"].to_numpy()
            counts[reason] = len(own)
            examples[reason] = int(ranks.min()), int(users[ranks == ranks.min()].min())
    return counts, examples
