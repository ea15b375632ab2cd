"""The one fitted model, behind the pipeline, `Recommender`, `evaluate` and a stored run's commands.

This is the only place that knows the order of the stages after ingest.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark import pmf
from trustrec_spark.als.embedding import AlsInputs
from trustrec_spark.blocks.frames import BlockedTable
from trustrec_spark.blocks.lineage import computed
from trustrec_spark.blocks.values import Blocked, blocked_in
from trustrec_spark.config import Settings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.data.ids import with_ids
from trustrec_spark.items import bestsellers
from trustrec_spark.items.baskets import bought_together
from trustrec_spark.items.disliked import disliked_items
from trustrec_spark.items.similar import similar_items
from trustrec_spark.ranking.model import BlockedModel
from trustrec_spark.recommend import checks
from trustrec_spark.recommend.audience import audience_of
from trustrec_spark.recommend.lists import buy_again_of, lists_of
from trustrec_spark.recommend.neighbourhood import Neighbourhood, neighbourhoods
from trustrec_spark.recommend.predictions import predicted_ratings
from trustrec_spark.recommend.rules import CatalogueRules
from trustrec_spark.recommend.scores import with_scores
from trustrec_spark.recommend.scoring import Scoring
from trustrec_spark.schemas import POPULAR, TRUST_FOR_MODELS, Model, ModelFacts
from trustrec_spark.shilling import held_back, suspects_of
from trustrec_spark.shilling import summary as shilling_summary
from trustrec_spark.shilling.summary import ShillingFacts
from trustrec_spark.trust import summary as trust_summary
from trustrec_spark.trust import trust_of
from trustrec_spark.trust.summary import TrustFacts

T = TypeVar("T")
SPARE_BESTSELLERS = 200  # beyond `top_n`, to take the places of those that a user has


@dataclass
class StoredStages:
    """The results of stages that were done earlier. A stage that has none is computed."""

    suspects: DataFrame | None = None  # at least of those who are flagged or part of a surge
    clean: Dataset | None = None  # the data without them
    trust: DataFrame | None = None
    model: Model | None = None


@dataclass
class FittedModel:
    """Each stage is computed when it is first needed, and stays on blocks until `close`.

    The methods answer in the original ids. Their DataFrames read the blocks, so write them or make
    them `computed` before closing.
    """

    data: Dataset
    settings: Settings
    stored: StoredStages = field(default_factory=StoredStages)
    rules: CatalogueRules = field(default_factory=CatalogueRules)
    previous: Model | None = None  # to start from

    # The stages, in their order.

    @cached_property
    def suspects(self) -> BlockedTable:
        if self.stored.suspects is not None:
            return BlockedTable.of_frame(self.data.blocks.grid, self.stored.suspects)
        return suspects_of(self.data, self.settings.shilling)

    @cached_property
    def shilling_facts(self) -> ShillingFacts:
        found = shilling_summary.summarise(self.suspects, self.data.facts, self.settings.shilling)
        return self._keeping(found)

    @cached_property
    def clean(self) -> Dataset:
        """The data that the models learn from."""
        if self.stored.clean is not None:
            return self.stored.clean
        if self.settings.shilling.rule == "none" and not self.data.may_have("labels"):
            return self.data
        if not (self.shilling_facts.flagged or self.shilling_facts.held_accounts):
            return self.data
        return self.data.without(self.suspects)

    @cached_property
    def trust(self) -> BlockedTable:
        if self.stored.trust is not None:
            return BlockedTable.of_frame(
                self.data.blocks.grid, self.stored.trust.select(TRUST_FOR_MODELS)
            )
        return trust_of(self.clean, self._als, self.settings.network)

    @cached_property
    def trust_facts(self) -> TrustFacts:
        return self._keeping(trust_summary.summarise(self.trust))

    @cached_property
    def model(self) -> BlockedModel:
        if self.stored.model is not None:
            return BlockedModel.of_tables(self.clean, self.trust, self.stored.model, self.settings)
        fitted = pmf.fit_on_blocks(self.clean, self._als, self.trust, self.settings, self.previous)
        del self._als
        return self._keeping(fitted)

    @cached_property
    def scoring(self) -> Scoring:
        return Scoring(self.clean, self.model, self.settings, self.rules)

    @cached_property
    def lists(self) -> BlockedTable:
        """RECOMMENDATIONS, in dense ids."""
        near = self._neighbourhoods() if self.settings.lists.ranking != "blend" else None
        return lists_of(self.scoring, near).cached()

    # What the model answers.

    def recommendations(self) -> DataFrame:
        return with_ids(self.data, self.lists)

    def inspect_lists(self) -> checks.ListFacts:
        return checks.inspect(self.scoring, self.lists)

    def buy_again(self) -> DataFrame:
        return with_ids(self.data, buy_again_of(self.scoring))

    def audience(self, items: DataFrame, top_n: int) -> DataFrame:
        """For a DataFrame of `item`."""
        return with_ids(self.data, audience_of(self.scoring, items, top_n))

    def similar_items(self) -> DataFrame:
        catalogue = self.scoring.catalogue_of_own_items()
        return with_ids(self.data, similar_items(catalogue, self.scoring.rules))

    def bought_together(self) -> DataFrame:
        table = bought_together(self.clean, self.scoring.listable, self.scoring.rules)
        return with_ids(self.data, table)

    @cached_property
    def bestsellers(self) -> pa.Table:
        """POPULAR in dense ids, with some places to spare."""
        length = self.settings.recommend.top_n + SPARE_BESTSELLERS
        return bestsellers.popular(
            self.clean, length, self.scoring.listable, self.scoring.rules.value
        )

    def popular(self) -> DataFrame:
        rows = self.bestsellers.filter(pc.field("rank") <= self.settings.recommend.top_n)
        grid = self.data.blocks.grid
        parts = grid.of([rows] + [rows[:0]] * (grid.blocks - 1))
        return with_ids(self.data, BlockedTable.of_columns(parts, POPULAR))

    def held_back(self) -> DataFrame:
        """Every item that was capped, reported, or left out as disliked."""
        popularity = self.model.signals.map(lambda own: own.popularity)
        table = disliked_items(popularity, self.model.disliked)
        if self.shilling_facts.surge_accounts:
            surges = held_back(shilling_summary.with_findings(self.suspects).frame())
            table = BlockedTable.of_frame(self.data.blocks.grid, surges.union(table.frame()))
        return with_ids(self.data, table)

    def predict(self, pairs: DataFrame, with_score: bool = False) -> DataFrame:
        """`pairs` with a `prediction`: a rating or, where none is predicted, the `score`.

        The score is what lists are ordered by. The pairs have the dense `user` and `item`, which
        are null where the id is unknown.
        """
        if not self.facts.predicts_ratings:
            scored = with_scores(self.scoring, pairs).withColumn("prediction", F.col("score"))
            return scored if with_score else scored.drop("score")
        predicted = predicted_ratings(self.data, self.tables, self._neighbourhoods(), pairs)
        if not with_score:
            return predicted
        if self.settings.lists.ranking == "rating":
            return predicted.withColumn("score", F.col("prediction"))
        return with_scores(self.scoring, predicted)

    def fold_in(self) -> None:
        """Give the users factors from their events, for a stored model that has only its items'."""
        self.model = pmf.fold_in(self.clean, self.model, self.settings)

    @property
    def facts(self) -> ModelFacts:
        return self.stored.model.facts if self.stored.model else self.model.facts

    @cached_property
    def tables(self) -> Model:
        """The pmf stage's result as DataFrames, which outlast `close`."""
        return self.stored.model or self.model.tables().map_tables(computed)

    def close(self) -> None:
        """Free all that the model made. The data's own blocks stay, for its next model."""
        self.data.blocks.release()

    @cached_property
    def _als(self) -> AlsInputs:
        return AlsInputs(self.clean.blocks)

    def _neighbourhoods(self) -> Blocked[Neighbourhood] | None:
        if self.settings.pmf.predictor != "neighbours":
            return None
        return neighbourhoods(self.clean, self.trust, self.facts)

    def _keeping(self, result: T) -> T:
        """Once a stage's result is computed, free what it was made from."""
        made = vars(self)
        owners = [self.data.blocks, *(made[name] for name in ("_als", "scoring") if name in made)]
        if "clean" in made:
            owners.append(self.clean.blocks)
        kept = blocked_in(result, made, [owner.caches() for owner in owners])
        self.data.blocks.grid.release_all(keep=kept)
        return result
