"""Ratings predicted from the ratings of a user's neighbours (FST-CF eq. 19)."""

from functools import partial
from typing import NamedTuple

import numpy as np

from trustrec_spark.blocks.exchange import Fetched, fetch
from trustrec_spark.blocks.frames import BlockedTable
from trustrec_spark.blocks.values import Blocked, zip_map
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.kernels import Array, topk
from trustrec_spark.kernels.sparse import Csr, entry_numbers, product_at, stack, union
from trustrec_spark.ranking.trustees import Votes, trust_matrix
from trustrec_spark.schemas import DataFacts, ModelFacts

CHUNK_USERS = 2_000


class Neighbourhood(NamedTuple):
    """Of one block's users."""

    weights: Csr  # on the rows of `ratings`
    ratings: Fetched[Csr]
    deviations: Csr  # those ratings less their users' means
    means: Array

    def take(self, rows: Array) -> "Neighbourhood":
        return self._replace(weights=self.weights.take(rows), means=self.means[rows])

    def predictions(self, pairs: Csr) -> Array:
        """`mean_u + Σ w·(r_ki − mean_k) / Σ|w|` over the neighbours k who rated i, or NaN."""
        rated = self.deviations.as_ones()
        mass, sums = (product_at(self.weights, rows, pairs) for rows in (rated, self.deviations))
        return self.means[pairs.row_of_entry] + sums / np.where(mass > 0, mass, np.nan)

    def best(self, allowed: Array, barred: Csr, k: int) -> Csr:
        """Each user's k best among the items that their neighbours rated."""
        parts, barred = [], union([barred])
        rated = self.deviations.as_ones().as_scipy(len(allowed))
        for first in range(0, max(barred.height, 1), CHUNK_USERS):
            last = first + CHUNK_USERS
            some = self._replace(
                weights=self.weights.between(first, last), means=self.means[first:last]
            )
            reached = some.weights.as_ones().as_scipy(rated.shape[0]) @ rated
            reached.sort_indices()
            at = Csr(
                reached.indptr.astype(np.int64), reached.indices.astype(np.int32), reached.data
            )
            at = at.where(
                allowed[at.columns] & (entry_numbers(barred.between(first, last), at) < 0)
            )
            parts.append(topk.best(at.with_values(some.predictions(at)), k))
        return stack(parts)

    def liked(self, facts: DataFacts) -> Votes:
        return Votes.of(self.ratings, facts.real_scale, with_one_way=True)


def neighbourhoods(data: Dataset, trust: BlockedTable, model: ModelFacts) -> Blocked[Neighbourhood]:
    """A user without ratings has the mean that the biases expect of anybody."""
    ratings, weights = data.blocks.ratings.map(Csr.drop_nan), trust_matrix(trust, data.facts.users)
    theirs = fetch(ratings, weights.map(lambda rows: rows.columns))
    middle = model.unknown_user[0] + model.unknown_item[0]
    return zip_map(partial(_neighbourhood, middle), ratings, weights, theirs)


def _neighbourhood(middle: float, own: Csr, weights: Csr, theirs: Fetched[Csr]) -> Neighbourhood:
    def means(rows: Csr) -> Array:
        return np.where(rows.sizes > 0, rows.sums(rows.values) / np.maximum(rows.sizes, 1), middle)

    rows = theirs.rows
    deviations = rows.with_values(rows.values - means(rows)[rows.row_of_entry])
    return Neighbourhood(theirs.renumber(weights), theirs, deviations, means(own))
