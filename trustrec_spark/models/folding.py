"""A user's factors from their events, given the items': one half step of each model."""

from dataclasses import dataclass

import numpy as np

from trustrec_spark.config import Settings
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.models.implicit import BUSY_POWER, ImplicitObjective
from trustrec_spark.models.lists import Recipe
from trustrec_spark.models.ratings import RatingObjective
from trustrec_spark.models.tables import Factors
from trustrec_spark.schemas import DataFacts, ModelFacts

ROUNDS = 3  # of the solver's few steps, since it starts from nothing


@dataclass(frozen=True)
class Folding:
    lists: ImplicitObjective
    usual_events: float  # of a user
    ratings: RatingObjective
    unknown_user: Array

    @staticmethod
    def of(facts: DataFacts, model: ModelFacts, settings: Settings) -> "Folding":
        recipe = Recipe.of(facts, settings.lists, model)
        units = model.priors.get("mean", 0.0), model.priors.get("deviation", 1.0)
        ratings = RatingObjective(settings.pmf, *units, model.priors)
        usual = model.usual_events or facts.events / facts.users
        return Folding(recipe.objective, usual, ratings, np.array(model.unknown_user, np.float32))

    def factors(self, ratings: Csr, items: Factors, items_gram: Array) -> Factors:
        """`items` need only have the rows that are rated. The Gram matrix is of all items."""
        rated = self.ratings.folded_in(ratings, items.ratings, self.unknown_user)
        lists = np.zeros((ratings.height, items.lists.shape[1]), np.float32)
        if lists.size:
            given = ratings, self.usual_events, BUSY_POWER, items.lists, items_gram
            for _ in range(ROUNDS):
                lists = self.lists.rows(*given, lists, 0 * lists, np.zeros(len(lists), bool))
        return Factors(rated, lists)
