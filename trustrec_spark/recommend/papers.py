"""Lists as the papers and their baselines make them: by predicted rating, or by popularity."""

import numpy as np

from trustrec_spark.blocks.frames import Columns
from trustrec_spark.config import Settings
from trustrec_spark.items.lists import ranked_columns
from trustrec_spark.kernels.ranking import best_dot_products, searchable
from trustrec_spark.kernels.sparse import empty
from trustrec_spark.ranking import reasons
from trustrec_spark.ranking.lists import RULED_DEPTH, ListMaker, UserSide, predictions_at
from trustrec_spark.recommend.neighbourhood import Neighbourhood


def list_columns(
    maker: ListMaker, settings: Settings, some: UserSide, near: Neighbourhood | None
) -> Columns:
    """Some users' rows of the RECOMMENDATIONS table."""
    facts, rules, items, offer = (
        maker.facts,
        maker.rules,
        maker.items.ratings,
        maker.offer(some.segment),
    )
    users, catalogue, length = some.users, offer.catalogue, settings.recommend.top_n
    by_rating = settings.lists.ranking == "rating"
    barred, scored = maker.barred(some), empty(len(some.ids))
    depth = max(3 * length, RULED_DEPTH) if rules.are_set else length
    if by_rating and near:
        scored = near.best(catalogue.allowed, barred, depth)
    elif by_rating:
        ids = np.flatnonzero(catalogue.allowed)
        vectors = searchable(ids, np.insert(items[ids], 0, 1, axis=1))
        scored = best_dot_products(np.insert(some.ratings, 1, 1, axis=1), vectors, barred, depth)
    best = rules.users_list(rules.ranked(scored, length), barred, offer.spare, length)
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
