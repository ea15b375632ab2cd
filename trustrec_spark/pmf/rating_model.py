"""Fitting the rating model."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from trustrec_spark.als.embedding import Embedding
from trustrec_spark.als.loop import Features, Fit, Given, Sides, TrustPull, alternate
from trustrec_spark.als.variational import RatingObjective, RatingSums
from trustrec_spark.blocks.values import Block, Blocked, in_one_task, unzip, zip_map
from trustrec_spark.config.models import PmfSettings
from trustrec_spark.items.attributes import common_terms
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.schemas import DataFacts

MANY_USERS = 50_000  # beyond this, sending all their moments costs more than it gains

Rows = tuple[Array, Array]  # the users' and the items' [bias, factors], in the ratings' units


class RatingInputs(NamedTuple):
    """What the rating model is fitted from. All but the first may be missing."""

    sides: Sides
    trust: TrustPull | None
    embedding: Blocked[Embedding | None]
    attributes: Blocked[Csr]
    first_users: Blocked[Array] | None = None
    first_items: Blocked[Array] | None = None


def fit_ratings(
    facts: DataFacts,
    settings: PmfSettings,
    inputs: RatingInputs,
    iterations: int,
    priors: dict[str, Any],
) -> tuple[Blocked[Rows], dict[str, Any]]:
    """The factors, and what the fit adds to `ModelFacts`. `priors` are an earlier fit's, if any."""
    rows, learned = unzip(_fit(facts, settings, inputs, iterations, priors))
    return rows, learned.collect()[0]


@in_one_task
def _fit(
    facts: DataFacts,
    settings: PmfSettings,
    inputs: RatingInputs,
    iterations: int,
    priors: dict[str, Any],
) -> Blocked[tuple[Rows, dict[str, Any]]]:
    sides, trust = inputs.sides, inputs.trust
    count, total, squares = sides.users.map(lambda own: _moments(own.ratings)).reduce()
    mean = total / count if count else sum(facts.scale) / 2
    variance = squares / max(count, 1) - mean**2
    deviation = variance**0.5 if variance > 1e-12 * mean**2 else 1.0
    objective = RatingObjective(
        settings, float(mean), float(deviation), priors, facts.users > MANY_USERS
    )
    users, items = None, None
    if settings.features:
        users, items = _features(facts, trust, inputs.embedding, inputs.attributes)
    of_users, of_items = Given(inputs.first_users, users), Given(inputs.first_items, items)
    fit = alternate(objective, sides, iterations, trust, of_users, of_items)
    return fit.map(partial(_published, objective))


def _moments(ratings: Csr) -> Array:
    values = ratings.drop_nan().values.astype(np.float64)
    return np.array([len(values), values.sum(), values @ values])


def _features(
    facts: DataFacts,
    trust: TrustPull | None,
    embedding: Blocked[Embedding | None],
    terms: Blocked[Csr],
) -> tuple[Blocked[Features], Blocked[Features]]:
    """A user's only attribute is whether they trust anybody."""

    def features(
        embedding: Embedding | None, weights: Csr | None, attributes: Csr, block: Block
    ) -> tuple[Features, Features]:
        users, items = block.ids(facts.users), block.ids(facts.items)
        of_users, of_items = embedding or (
            np.zeros((len(n), 0), np.float32) for n in (users, items)
        )
        trusting = of_users[:, :0] if weights is None else weights.sizes[:, None] > 0
        return Features(of_users, trusting), Features(of_items, common_terms(attributes, items))

    grid = terms.grid
    weights: Blocked[Csr | None] = trust.weights if trust else grid.none()
    return unzip(zip_map(features, embedding, weights, terms, grid.each()), "twice")


def _published(objective: RatingObjective, fit: Fit[RatingSums]) -> tuple[Rows, dict[str, Any]]:
    errors = np.maximum(fit.errors, 0) / max(fit.item_sums.ratings, 1)
    learned = {
        "convergence": (np.sqrt(errors) * objective.deviation).tolist(),
        "priors": objective.learned(fit.user_sums, fit.item_sums),
        "unknown_user": objective.unknown(True, fit.user_sums),
        "unknown_item": objective.unknown(False, fit.item_sums),
    }
    return (objective.published(True, fit.users), objective.published(False, fit.items)), learned
