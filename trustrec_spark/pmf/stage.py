"""What the stage fits, and which parts run side by side."""

import logging
import math
import time
from functools import partial
from typing import Any

from pyspark.sql import DataFrame

from trustrec_spark import threads
from trustrec_spark.blocks.values import Blocked
from trustrec_spark.config import Settings
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.models import tables
from trustrec_spark.models.activity import clock_of, log_of
from trustrec_spark.models.als import Fit, Given, Trust, alternate, cut_trust, sides_of
from trustrec_spark.models.attributes import attributes_of
from trustrec_spark.models.lists import Recipe
from trustrec_spark.models.tables import Factors
from trustrec_spark.models.trustees import Trustees, trust_matrix, trustees_of
from trustrec_spark.pmf.ratings import fit_ratings
from trustrec_spark.pmf.sample import sample_of
from trustrec_spark.pmf.training import learn_rankers
from trustrec_spark.schemas import DataFacts, Dataset, Model, ModelFacts

log = logging.getLogger(__name__)

WARM_SHARE = 1 / 6  # of the iterations
STALE_CHANGE, STALE_SECONDS = 0.1, 7 * 86_400  # of the events; after either, rankers are relearned


def fit(
    data: Dataset, trust: DataFrame, settings: Settings, previous: Model | None = None
) -> Model:
    """Factors for every user and item, and what else the lists need.

    `previous` is an earlier model of the same settings, in today's ids. Its factors are the start,
    and its rankers are kept while they are fresh.
    """
    started, facts = time.perf_counter(), data.facts
    attributes, trustees = attributes_of(data), trustees_of(data, trust, settings.network)
    pull = cut_trust(trustees.map(lambda own: own.pulls)) if facts.links else None
    starts = tables.factor_blocks(data, previous, settings) if previous else None
    earlier = previous.facts if previous else ModelFacts()
    recipe = Recipe.of(facts, settings.lists, ModelFacts(clock=clock_of(data.blocks)))
    share = WARM_SHARE if previous else 1

    def ratings() -> tuple[Blocked[tuple], dict]:
        towards = pull
        if settings.pmf.alpha is not None and settings.network.weight != "none":
            towards = cut_trust(trust_matrix(data, trust))
        iterations = math.ceil(settings.pmf.iterations * share)
        return fit_ratings(data, settings.pmf, iterations, towards, attributes, starts, earlier)

    def lists() -> tuple[Blocked[Fit], DataFrame]:
        iterations = math.ceil(settings.lists.iterations * share)
        fitted = _fit_lists(data, recipe, iterations, pull, starts)
        return fitted.computed(), tables.signals_of(data, recipe, settings)

    def rankers() -> ModelFacts:
        if previous and _fresh(earlier, facts):
            return earlier
        learned = _learn(data, recipe, trustees, attributes)
        return learned.model_copy(update={"seconds": {"ranker": time.perf_counter() - started}})

    fitted_on: dict[str, Any] = {
        "clock": tuple(recipe.clock),
        "usual_events": facts.events / facts.users,
    }
    if settings.lists.ranking != "blend":
        rated, learned = ratings()
        return Model(
            *tables.factor_frames(facts, rated, None),
            ModelFacts(**learned, **fitted_on),
            tables.signals_of(data, recipe, settings),
        )
    ranked, (fitted, signals), (rated, learned) = threads.together(rankers, lists, ratings)
    chosen = {"novelty": 0.0} | ranked.chosen | {"regularisation": recipe.objective.regularisation}
    if settings.lists.novelty is not None:
        chosen["novelty"] = settings.lists.novelty
    return Model(
        *tables.factor_frames(facts, rated, fitted),
        ranked.model_copy(update=learned | fitted_on | {"chosen": chosen}),
        signals,
    )


def _fit_lists(
    data: Dataset,
    recipe: Recipe,
    iterations: int,
    pull: Trust | None,
    starts: tuple[Blocked[Factors], Blocked[Factors]] | None,
) -> Blocked[Fit]:
    given = [Given(side.map(lambda own: own.lists)) for side in starts or ()]
    return alternate(recipe.objective, sides_of(data.blocks), iterations, pull, *given).cache()


def _fresh(earlier: ModelFacts, facts: DataFacts) -> bool:
    (events, then), (_, now) = earlier.learned_from, facts.time_range or (0, 0)
    return abs(facts.events - events) < STALE_CHANGE * events and abs(now - then) < STALE_SECONDS


def _learn(
    data: Dataset, recipe: Recipe, trustees: Blocked[Trustees], attributes: Blocked[Csr]
) -> ModelFacts:
    """One task learns, while the others fit."""
    facts = data.facts
    sample = sample_of(facts, log_of(data.blocks), trustees, attributes)
    learned = sample.map(partial(learn_rankers, facts, recipe)).collect()[0]
    if learned.validation:
        ndcg, popular = learned.validation["ndcg"], learned.validation["ndcg_popular"]
        log.info(f"NDCG@10 on held-out users: {ndcg:.4f}, against {popular:.4f} for popularity")
    if not learned.rankers:
        log.info("Too little data to learn a ranker from: the lists use fixed weights")
    return learned.model_copy(update={"learned_from": (facts.events, recipe.clock.now)})
