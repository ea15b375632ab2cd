"""Factors for users whom a model was not fitted on, with its items held fixed."""

from dataclasses import replace

from pyspark.sql import DataFrame

from trustrec_spark.blocks.exchange import Fetched, fetch
from trustrec_spark.blocks.frames import Columns, to_frame
from trustrec_spark.blocks.values import Block, zip_map
from trustrec_spark.config import Settings
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.dense import gram
from trustrec_spark.kernels.sparse import Csr, weighted_sums
from trustrec_spark.models import tables
from trustrec_spark.models.folding import Folding
from trustrec_spark.models.tables import Factors
from trustrec_spark.models.trustees import trustees_of
from trustrec_spark.schemas import FACTORS, Dataset, Model


def fold_in(data: Dataset, trust: DataFrame, model: Model, settings: Settings) -> Model:
    """The model for other users of the same items. One with no events follows their trustees."""
    folding, facts = Folding.of(data.facts, model.facts, settings), data.facts
    items = tables.blocked_factors(data, model.item_factors, facts.items, settings)
    items_gram = items.map(lambda own: gram(own.lists)).reduce()

    def solve(ratings: Csr, theirs: Fetched[Factors]) -> Factors:
        return folding.factors(theirs.renumber(ratings), theirs.rows, items_gram)

    needed = fetch(items, data.blocks.ratings.map(lambda rows: rows.columns))
    own = zip_map(solve, data.blocks.ratings, needed).cache()
    pulls = trustees_of(data, trust, settings.network).map(lambda trustees: trustees.pulls)
    theirs = fetch(own.map(lambda factors: factors.lists), pulls.map(lambda rows: rows.columns))

    def columns(
        factors: Factors, ratings: Csr, weights: Csr, trusted: Fetched[Array], block: Block
    ) -> Columns:
        lists, new = factors.lists.copy(), ratings.sizes == 0
        lists[new] = weighted_sums(trusted.renumber(weights).l1_normalised(), trusted.rows)[new]
        return tables.factor_columns(block.ids(facts.users), Factors(factors.ratings, lists))

    found = zip_map(columns, own, data.blocks.ratings, pulls, theirs, own.grid.each())
    return replace(model, user_factors=to_frame(found, FACTORS))
