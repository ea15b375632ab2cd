"""What the stage fits, and which parts run side by side."""

import logging
import math
import time
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from trustrec_spark.als.embedding import AlsInputs, Embedding
from trustrec_spark.als.loop import Fit, Given, alternate, cut_trust
from trustrec_spark.blocks.frames import BlockedTable
from trustrec_spark.blocks.lineage import computed
from trustrec_spark.blocks.values import Block, Blocked, unzip, zip_map
from trustrec_spark.config import Settings
from trustrec_spark.data.activity import clock_of
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.items.attributes import attributes_of
from trustrec_spark.jvm import threads
from trustrec_spark.pmf.rating_model import RatingInputs, Rows, fit_ratings
from trustrec_spark.ranking.model import (
    BlockedModel,
    Factors,
    disliked_of,
    factors_on_blocks,
    signals_of,
)
from trustrec_spark.ranking.parameters import ItemSignals, ListParameters
from trustrec_spark.ranking.sample import sample_of
from trustrec_spark.ranking.training import learn_rankers
from trustrec_spark.ranking.trustees import trust_matrix, trustees_of
from trustrec_spark.schemas import TRUST_FOR_MODELS, DataFacts, Model, ModelFacts

log = logging.getLogger(__name__)

WARM_SHARE = 1 / 6  # of the iterations
STALE_CHANGE, STALE_SECONDS = 0.1, 7 * 86_400  # of the events; after either, rankers are relearned
NO_RATING_MODEL: dict[str, Any] = {
    "convergence": [],
    "priors": {},
    "unknown_user": [],
    "unknown_item": [],
}


def fit(
    data: Dataset, trust: DataFrame, settings: Settings, previous: Model | None = None
) -> Model:
    """`fit_on_blocks`, from and to DataFrames."""
    try:
        network = BlockedTable.of_frame(data.blocks.grid, trust.select(TRUST_FOR_MODELS))
        model = fit_on_blocks(data, AlsInputs(data.blocks), network, settings, previous).tables()
        return model.map_tables(computed)
    finally:
        data.blocks.release()


def fit_on_blocks(
    data: Dataset,
    als: AlsInputs,
    trust: BlockedTable,
    settings: Settings,
    previous: Model | None = None,
) -> BlockedModel:
    """Factors for every user and item, and what else the lists need.

    `previous` is an earlier model of the same settings, in today's ids. Its factors are the start,
    and its rankers are kept while they are fresh.
    """
    facts, fits = data.facts, _Fits(data, als, trust, settings, previous)
    rankers, (lists, signals), (ratings, learned) = threads.together(
        fits.rankers, lambda: (fits.list_factors(), fits.signals()), fits.rating_factors
    )
    fitted_on = {"clock": tuple(fits.parameters.clock), "usual_events": facts.events / facts.users}

    def factors(rated: Rows | None, listed: Fit | None, block: Block) -> tuple[Factors, Factors]:
        none = [np.zeros((len(block.ids(n)), 0), np.float32) for n in (facts.users, facts.items)]
        of_ratings, of_lists = rated or none, (listed.users, listed.items) if listed else none
        return Factors(of_ratings[0], of_lists[0]), Factors(of_ratings[1], of_lists[1])

    users, items = unzip(zip_map(factors, ratings, lists, data.blocks.grid.each()))
    return BlockedModel(
        users=users,
        items=items.computed(),
        signals=signals,
        disliked=disliked_of(data, signals, settings),
        trustees=fits.trustees,
        attributes=fits.attributes,
        facts=rankers.model_copy(update=learned | fitted_on),
    )


class _Fits:
    """The parts of the model, each of which can be fitted by a thread of its own."""

    def __init__(
        self,
        data: Dataset,
        als: AlsInputs,
        trust: BlockedTable,
        settings: Settings,
        previous: Model | None,
    ) -> None:
        self.data, self.als, self.trust, self.settings = data, als, trust, settings
        self.has_ranker = settings.lists.ranking == "blend"
        self.earlier = previous.facts if previous else None
        self.starts = factors_on_blocks(data, previous, settings) if previous else ()
        self.share = WARM_SHARE if previous else 1
        # The threads share these, so they are made before the threads start.
        self.sides, self.log = als.sides, data.blocks.log
        self.attributes = attributes_of(data)
        self.trustees = trustees_of(data, trust, settings.network)
        pulls = self.trustees.map(lambda own: own.pulls)
        self.pull = cut_trust(pulls) if data.facts.links else None
        clock = ModelFacts(clock=clock_of(data.blocks))
        self.parameters = ListParameters.of(data.facts, settings.lists, clock)

    def list_factors(self) -> Blocked[Fit | None]:
        if not self.has_ranker:
            return self.data.blocks.grid.none()
        iterations = math.ceil(self.settings.lists.iterations * self.share)
        starts = [Given(side.map(lambda own: own.lists)) for side in self.starts]
        fit = alternate(self.parameters.objective, self.sides, iterations, self.pull, *starts)
        return fit.cache().computed()

    def signals(self) -> Blocked[ItemSignals]:
        return signals_of(self.data, self.parameters).computed()

    def rating_factors(self) -> tuple[Blocked[Rows | None], dict[str, Any]]:
        """Without ratings, the ranker's lists would never read them, so they are not fitted."""
        facts, settings, grid = self.data.facts, self.settings.pmf, self.data.blocks.grid
        if self.has_ranker and not facts.explicit:
            return grid.none(), NO_RATING_MODEL
        pull = self.pull
        if settings.alpha is not None and self.settings.network.weight != "none":
            pull = cut_trust(trust_matrix(self.trust, facts.users))
        embedding: Blocked[Embedding | None] = grid.none()
        if settings.features and settings.embedding:
            embedding = self.als.embedding(settings.embedding)
        starts = [side.map(lambda own: own.ratings) for side in self.starts]
        inputs = RatingInputs(self.sides, pull, embedding, self.attributes, *starts)
        iterations = math.ceil(settings.iterations * self.share)
        priors = self.earlier.priors if self.earlier else {}
        return fit_ratings(facts, settings, inputs, iterations, priors)

    def rankers(self) -> ModelFacts:
        if not self.has_ranker:
            return ModelFacts()
        is_fresh = self.earlier and _is_fresh(self.earlier, self.data.facts)
        found = self.earlier if self.earlier and is_fresh else self._learn()
        chosen = {"novelty": 0.0} | found.chosen
        chosen["regularisation"] = self.parameters.objective.regularisation
        if self.settings.lists.novelty is not None:
            chosen["novelty"] = self.settings.lists.novelty
        return found.model_copy(update={"chosen": chosen})

    def _learn(self) -> ModelFacts:
        """One task learns, while the others fit."""
        started, facts = time.perf_counter(), self.data.facts
        sample = sample_of(facts, self.log, self.trustees, self.attributes)
        learned = sample.map(partial(learn_rankers, facts, self.parameters)).collect()[0]
        if learned.validation:
            ndcg, popular = learned.validation["ndcg"], learned.validation["ndcg_popular"]
            log.info(f"NDCG@10 on held-out users: {ndcg:.4f}, against {popular:.4f} for popularity")
        if not learned.rankers:
            log.info("Too little data to learn a ranker from: the lists use fixed weights")
        return learned.model_copy(
            update={
                "learned_from": (facts.events, self.parameters.clock.now),
                "seconds": {"ranker": time.perf_counter() - started},
            }
        )


def _is_fresh(earlier: ModelFacts, facts: DataFacts) -> bool:
    (events, then), (_, now) = earlier.learned_from, facts.time_range or (0, 0)
    return abs(facts.events - events) < STALE_CHANGE * events and abs(now - then) < STALE_SECONDS
