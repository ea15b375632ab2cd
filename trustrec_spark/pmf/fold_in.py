"""Factors for users whom a model was not fitted on, with its items held fixed."""

from trustrec_spark.blocks.exchange import Fetched, fetch
from trustrec_spark.blocks.values import zip_map
from trustrec_spark.config import Settings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.dense import gram
from trustrec_spark.kernels.sparse import Csr, weighted_sums
from trustrec_spark.ranking.folding import Folding
from trustrec_spark.ranking.model import BlockedModel, Factors


def fold_in(data: Dataset, model: BlockedModel, settings: Settings) -> BlockedModel:
    """The model for other users of the same items. One with no events follows their trustees."""
    folding, items = Folding.of(data.facts, model.facts, settings), model.items
    items_gram = items.map(lambda own: gram(own.lists)).reduce()

    def solve(ratings: Csr, theirs: Fetched[Factors]) -> Factors:
        return folding.factors(theirs.renumber(ratings), theirs.rows, items_gram)

    needed = fetch(items, data.blocks.ratings.map(lambda rows: rows.columns))
    own = zip_map(solve, data.blocks.ratings, needed).cache()
    pulls = model.trustees.map(lambda trustees: trustees.pulls)
    theirs = fetch(own.map(lambda factors: factors.lists), pulls.map(lambda rows: rows.columns))

    def following(factors: Factors, ratings: Csr, weights: Csr, trusted: Fetched[Array]) -> Factors:
        lists, new = factors.lists.copy(), ratings.sizes == 0
        lists[new] = weighted_sums(trusted.renumber(weights).l1_normalised(), trusted.rows)[new]
        return Factors(factors.ratings, lists)

    return model._replace(users=zip_map(following, own, data.blocks.ratings, pulls, theirs).cache())
