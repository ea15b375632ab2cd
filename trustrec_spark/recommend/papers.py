"""Lists as the papers and their baselines make them: by predicted rating, or by popularity."""

import numpy as np

from trustrec_spark.blocks.frames import Columns
from trustrec_spark.config import Settings
from trustrec_spark.items.lists import ranked_columns
from trustrec_spark.kernels.ranking import best_dot_products, searchable
from trustrec_spark.kernels.sparse import empty
from trustrec_spark.ranking import reasons
from trustrec_spark.ranking.rules import ListRules
from trustrec_spark.recommend.neighbourhood import Neighbourhood
from trustrec_spark.recommend.predictions import predictions_at
from trustrec_spark.recommend.scoring import ScoringInputs
from trustrec_spark.schemas import DataFacts


def list_columns(
    facts: DataFacts,
    settings: Settings,
    inputs: ScoringInputs,
    near: Neighbourhood | None,
    rules: ListRules,
) -> Columns:
    """One block's rows of the RECOMMENDATIONS table."""
    some, (catalogue, items) = inputs.users, inputs.items
    users, by_rating = some.users, settings.lists.ranking == "rating"
    barred, scored = rules.barred(users), empty(len(some.ids))
    if by_rating and near:
        scored = near.best(catalogue.allowed, barred, rules.depth)
    elif by_rating:
        ids = np.flatnonzero(catalogue.allowed)
        vectors = searchable(ids, np.insert(items[ids], 0, 1, axis=1))
        scored = best_dot_products(
            np.insert(some.ratings, 1, 1, axis=1), vectors, barred, rules.depth
        )
    best = rules.lists(users, scored)
    if not by_rating:
        best = best.with_values(catalogue.popularity.of_late[best.columns])
    predicted = predictions_at(some.ratings, items, best)
    has_history = np.repeat(users.activity.items.sizes > 0, best.sizes)
    reason = np.where(has_history & by_rating, reasons.TASTE, reasons.POPULAR)
    via = empty(len(predicted))
    if near:
        theirs = near.predictions(best)
        predicted = np.where(np.isnan(theirs), predicted, theirs)
        reason = np.where(np.isnan(theirs), reasons.POPULAR, reasons.TRUSTED_USERS)
        via = reasons.named(users.trustees, near.liked(facts), best, facts.items)
    return {
        **ranked_columns(best, some.ids, ("user", "item")),
        "predicted_rating": np.clip(predicted, *facts.scale),
        **reasons.columns(reason, via, np.full(len(predicted), -1)),
    }
