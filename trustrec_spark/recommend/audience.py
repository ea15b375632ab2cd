"""For some items, the users who are likeliest to take each."""

import numpy as np
from pyspark.sql import DataFrame

from trustrec_spark.blocks.frames import BlockedTable, Columns
from trustrec_spark.blocks.values import Block, shuffle, zip_map
from trustrec_spark.data.activity import OWN
from trustrec_spark.data.left_out import LeftOut
from trustrec_spark.errors import InputError
from trustrec_spark.items.lists import ranked_columns
from trustrec_spark.kernels import Array, topk
from trustrec_spark.kernels.ranking import rounded
from trustrec_spark.kernels.sparse import (
    Csr,
    empty,
    entry_numbers,
    index_of,
    merge_sorted,
    union,
)
from trustrec_spark.ranking.lists import ListMaker, UserSide
from trustrec_spark.ranking.scorer import Scorer
from trustrec_spark.ranking.signals import Evidence
from trustrec_spark.ranking.trustees import Votes
from trustrec_spark.recommend.scoring import Scoring, ScoringInputs
from trustrec_spark.schemas import AUDIENCE

MOST_ITEMS = 5_000  # that are scored for every user; more are scored where they are candidates
PAIRS_AT_ONCE = 200_000


def audience_of(scoring: Scoring, items: DataFrame, top_n: int) -> BlockedTable:
    """The AUDIENCE table for a DataFrame of `item`. A flagged user is in none.

    The score is an item's share of what the user will take, times how much they have taken of late.
    Who has the item already, in any variant, is left out, unless the data has repeat purchases.
    """
    if scoring.settings.lists.ranking != "blend":
        raise InputError('An audience needs a model with lists.ranking="blend", the default.')
    ids = np.array(sorted(row.item for row in items.select("item").distinct().collect()), np.int32)
    ids = ids[scoring.rules.value.eligible[ids]]
    scorer, facts = Scorer.of(scoring.model.facts, novelty=0), scoring.data.facts

    def best_in_block(inputs: ScoringInputs, left_out: LeftOut, block: Block) -> list[Csr]:
        """Each item's best among this block's users, for the block that owns the item."""
        best, place = empty(len(ids)), index_of(ids)
        maker = ListMaker(facts, scorer, inputs.items, inputs.rules)
        asked = ids if len(ids) <= MOST_ITEMS else ids[:0]
        for some in inputs.chunks(max(1, PAIRS_AT_ONCE // (len(asked) + 100))):
            scored = _scored(maker, some, inputs.votes, asked).renumbered(place)
            served = (some.users.activity.events.sizes > 0) & ~left_out.flagged[
                some.ids // block.count
            ]
            by_item = scored.where(np.repeat(served, scored.sizes)).transposed(len(ids))
            by_item = by_item._replace(columns=some.ids[by_item.columns])
            best = topk.best(merge_sorted([best, by_item]), top_n)
        return [best.take(np.flatnonzero(ids % block.count == n)) for n in range(block.count)]

    def columns(parts: list[Csr], block: Block) -> Columns:
        own = ids[ids % block.count == block.index]
        return ranked_columns(topk.best(merge_sorted(parts), top_n), own, ("item", "user"))

    blocks = scoring.data.blocks
    parts = shuffle(zip_map(best_in_block, scoring.inputs, blocks.left_out, blocks.grid.each()))
    return BlockedTable.of_columns(zip_map(columns, parts, blocks.grid.each()), AUDIENCE)


def _scored(maker: ListMaker, some: UserSide, votes: Votes, ids: Array) -> Csr:
    evidence, again = Evidence(some.users, maker.items.catalogue, votes), maker.facts.repeats > 0
    activity, clock = evidence.users.activity, evidence.items.clock
    height = activity.items.height
    asked = Csr(
        np.arange(height + 1) * len(ids),
        np.tile(ids, height),
        np.ones(height * len(ids), np.float32),
    )
    barred, is_open = maker.barred(some, again), maker.offer(some.segment).is_open
    at = union([evidence.candidates(again=again), asked])
    shares = maker.scorer.score(evidence, at.where(entry_numbers(barred, at) < 0), again)
    shares = maker.rules.boosted(shares.where(is_open[shares.columns]))
    taken = (activity.items.values > 0) * (
        clock.faded(activity.last, clock.half_lives[-1]) if clock.mean_age else 1
    )
    if activity.own.size:
        taken = np.maximum(taken, activity.own[:, OWN.index("bought")])
    scores = shares.scaled(activity.items.sums(taken))
    return scores.with_values(rounded(scores.values))
