"""A user's factors from their events, given the items': one half step of each model."""

from dataclasses import dataclass

import numpy as np

from trustrec_spark.als.implicit import ImplicitObjective
from trustrec_spark.als.variational import RatingObjective
from trustrec_spark.config import Settings
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.ranking.model import Factors
from trustrec_spark.ranking.parameters import ListParameters
from trustrec_spark.schemas import DataFacts, ModelFacts


@dataclass(frozen=True)
class Folding:
    lists: ImplicitObjective
    usual_events: float  # of a user
    ratings: RatingObjective
    unknown_user: Array

    @staticmethod
    def of(facts: DataFacts, model: ModelFacts, settings: Settings) -> "Folding":
        parameters = ListParameters.of(facts, settings.lists, model)
        units = model.priors.get("mean", 0.0), model.priors.get("deviation", 1.0)
        ratings = RatingObjective(settings.pmf, *units, model.priors)
        usual = model.usual_events or facts.events / facts.users
        return Folding(
            parameters.objective, usual, ratings, np.array(model.unknown_user, np.float32)
        )

    def factors(self, ratings: Csr, items: Factors, items_gram: Array) -> Factors:
        """`items` need only have the rows that are rated. The Gram matrix is of all items."""
        rated, lists = np.zeros((2, ratings.height, 0), np.float32)
        if items.ratings.shape[1]:
            rated = self.ratings.folded_in(ratings, items.ratings, self.unknown_user)
        if items.lists.shape[1]:
            lists = self.lists.folded_in(ratings, items.lists, items_gram, self.usual_events)
        return Factors(rated, lists)
