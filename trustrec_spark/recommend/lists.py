"""Everyone's list, blockwise: score the candidates, apply the rules, and say why."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.frames import BlockedTable, Columns
from trustrec_spark.blocks.values import Blocked, zip_map
from trustrec_spark.config import Settings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.errors import InputError
from trustrec_spark.items.attributes import categories_of
from trustrec_spark.items.lists import ranked_columns
from trustrec_spark.kernels import Array, topk
from trustrec_spark.kernels.ranking import rounded
from trustrec_spark.kernels.sparse import Csr, empty, entry_numbers
from trustrec_spark.ranking import reasons
from trustrec_spark.ranking.rules import ListRules
from trustrec_spark.ranking.scorer import Scorer
from trustrec_spark.ranking.signals import USUAL_DEPTH
from trustrec_spark.recommend import papers
from trustrec_spark.recommend.neighbourhood import Neighbourhood
from trustrec_spark.recommend.predictions import predictions_at
from trustrec_spark.recommend.scoring import CHUNK_USERS, Scoring, ScoringInputs, UserSide
from trustrec_spark.recommend.shared_items import ItemSide
from trustrec_spark.schemas import BUY_AGAIN, RECOMMENDATIONS, DataFacts

# As its predicted rating falls through the middle of the scale, an item's score sinks to nothing.
MIDDLE, SUNK = (0.45, 0.55), 1e-6


def lists_of(scoring: Scoring, near: Blocked[Neighbourhood] | None) -> BlockedTable:
    """The RECOMMENDATIONS table. `near` is for the models that predict from neighbours."""
    data, facts, settings = scoring.data, scoring.data.facts, scoring.settings
    scorer, grid = scoring.scorer, data.blocks.grid
    check_rules(data, settings)

    def columns(inputs: ScoringInputs, categories: Csr, own: Neighbourhood | None) -> Columns:
        rules = ListRules.of(settings.recommend, inputs.items.catalogue.popular, categories)
        if settings.lists.ranking != "blend":
            return papers.list_columns(facts, settings, inputs, own, rules)
        size = max(1, CHUNK_USERS * USUAL_DEPTH // max(rules.depth, USUAL_DEPTH))
        chunks = inputs.users.chunks(size)
        return _stacked(_ranked(facts, scorer, rules, inputs, some) for some in chunks)

    is_capped = settings.recommend.max_per_category
    categories = grid.broadcast(categories_of(data) if is_capped else empty(facts.items))
    neighbours: Blocked[Neighbourhood | None] = near or grid.none()
    found = zip_map(columns, scoring.inputs, categories, neighbours)
    return BlockedTable.of_columns(found, RECOMMENDATIONS)


def buy_again_of(scoring: Scoring) -> BlockedTable:
    """The BUY_AGAIN table: of what each user has bought, what they are likeliest to buy next."""
    scorer, top_n = scoring.scorer, scoring.settings.recommend.top_n

    def chunk(inputs: ScoringInputs, some: UserSide) -> Columns:
        evidence, activity = inputs.evidence(some), some.users.activity
        scored = scorer.score(evidence, evidence.candidates(again=True), again=True)
        own = scored.where(entry_numbers(activity.items.where(activity.bought), scored) >= 0)
        best = topk.best(own.with_values(rounded(own.values)), top_n)
        return ranked_columns(best, some.ids, ("user", "item"))

    def columns(inputs: ScoringInputs) -> Columns:
        return _stacked(chunk(inputs, some) for some in inputs.users.chunks())

    return BlockedTable.of_columns(scoring.inputs.map(columns), BUY_AGAIN)


def check_rules(data: Dataset, settings: Settings) -> None:
    """A rule that cannot apply is a stop, since the lists would look as if it had."""
    if settings.recommend.max_per_category and data.items.where("size(categories) > 0").isEmpty():
        raise InputError(
            "recommend.max_per_category is set, but no item has a category. Give --items with a "
            "column of them, name that column with --set items.columns.categories=NAME, or leave "
            "the setting out."
        )


def _ranked(
    facts: DataFacts, scorer: Scorer, rules: ListRules, inputs: ScoringInputs, some: UserSide
) -> Columns:
    evidence, again = inputs.evidence(some), rules.settings.include_seen
    scored = scorer.score(evidence, evidence.candidates(rules.depth, again), again)
    if facts.explicit:
        scored = scored.with_values(scored.values * _wanted(facts, inputs.items, some, scored))
    best = rules.lists(some.users, scored)
    predicted = pa.nulls(len(best.columns), pa.float32())
    if some.ratings.shape[1]:
        predicted = np.clip(predictions_at(some.ratings, inputs.items.ratings, best), *facts.scale)
    return {
        **ranked_columns(best, some.ids, ("user", "item")),
        "predicted_rating": predicted,
        **reasons.of_the_ranker(facts, evidence, best),
    }


def _wanted(facts: DataFacts, items: ItemSide, some: UserSide, at: Csr) -> Array:
    """For each candidate, 1 if the user is expected to like it, and nearly 0 if not."""
    low, high = facts.scale
    height = np.clip((predictions_at(some.ratings, items.ratings, at) - low) / (high - low), 0, 1)
    # Those who took the item without rating it count as liking it, so that a few bad ratings
    # cannot sink a bestseller.
    height += (1 - height) * items.catalogue.unrated_share[at.columns]
    wanted = np.interp(height, MIDDLE, [SUNK, 1])
    # A newcomer's prediction is little more than the item's mean, which the ranker knows.
    wanted[np.repeat(some.users.newcomer, at.sizes)] = 1
    return wanted


def _stacked(chunks: Iterable[Columns]) -> Columns:
    table = pa.concat_tables([pa.table(dict(columns)) for columns in chunks])
    return dict(zip(table.column_names, table.combine_chunks().columns, strict=True))
