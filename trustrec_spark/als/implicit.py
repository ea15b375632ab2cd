"""The list model's factors: confidence-weighted ALS on who has what, with the trust regulariser."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trustrec_spark.als.loop import Features, Half, Side, Step
from trustrec_spark.data.activity import Scale, preferences
from trustrec_spark.kernels import Array, hash_random
from trustrec_spark.kernels.dense import gram
from trustrec_spark.kernels.implicit_als import STEPS, LeastSquares, solve_rows
from trustrec_spark.kernels.packing import narrow
from trustrec_spark.kernels.sparse import Csr

BUSY_POWER, NOISE_CUT = 0.3, 6.0
FOLDING_STEPS = 3 * STEPS  # of the solver, since a new user starts from nothing


class GramSums(NamedTuple):
    gram: Array  # of the rows that have events
    rows: int
    events: int


def noise_regularisation(events: int, users: int, items: int) -> float:
    """A λ for the lists. It cuts singular values, and is set by those of a random matrix.

    That matrix's largest is about `√(events per user) + √(events per item)`.
    """
    edge = (events / max(users, 1)) ** 0.5 + (events / max(items, 1)) ** 0.5
    return min(NOISE_CUT * edge, events**0.5 / 4 + 0.1)


@dataclass(frozen=True)
class ImplicitObjective:
    """`Σ (1 + c·s)(preference − p·q)² + λ_u‖p‖² + λ‖q‖² + λ_T·‖p_u − Σ w p_t / Σ|w|‖²`.

    `λ_u = λ·((n_u + 5) / (mean n + 5))^0.3`, which keeps the busiest users from owning the factors.
    The neighbours' mean is held fixed for a half step, and a user with no history becomes it.
    """

    scale: Scale
    rank: int
    confidence: float
    regularisation: float
    trust_pull: float = 0.0  # λ_T / λ

    def begin(self, side: Side, features: Features | None, start: Array | None) -> Half[GramSums]:
        if start is not None:
            return with_gram(side, start)
        if side.is_users:
            return with_gram(side, np.zeros((len(side.ids), self.rank), np.float32))
        return with_gram(side, hash_random.vectors(side.ids, self.rank, 0.1))

    def solve(self, step: Step[GramSums]) -> Half[GramSums]:
        usual = step.sums.events / max(step.sums.rows, 1)
        return with_gram(step.side, self._rows(step, usual))

    def folded_in(self, ratings: Csr, items: Array, items_gram: Array, usual: float) -> Array:
        """The rows of users who were not in the fit, where a user had `usual` events."""
        vectors = np.zeros((ratings.height, items.shape[1]), np.float32)
        side, sums = (
            Side(True, np.arange(ratings.height), narrow(ratings)),
            GramSums(items_gram, 0, 0),
        )
        step = Step(side, None, vectors, items, vectors, np.zeros(len(vectors), bool), sums, sums)
        return self._rows(step, usual, FOLDING_STEPS)

    def _rows(self, step: Step[GramSums], usual: float, steps: int = STEPS) -> Array:
        """One side's rows, given the other's. `usual` is the mean number of events in a row."""
        ratings, power = step.side.ratings, BUSY_POWER if step.side.is_users else 0
        weight = np.float32(self.regularisation * self.trust_pull)
        ridge = self.regularisation * ((ratings.sizes + 5) / (usual + 5)) ** power
        liked, c = preferences(ratings.values, self.scale), np.float32(self.confidence)
        problem = LeastSquares(
            weights=ratings.with_values(c * liked),
            targets=(1 + c) * liked,
            others=step.others,
            gram=step.their_sums.gram,
            ridge=ridge + weight * step.trusting,
        )
        neighbours = step.neighbours
        pull = weight * neighbours if step.trusting.any() else neighbours
        vectors = solve_rows(problem, step.last, pull, steps)
        without_history = ratings.sizes == 0
        vectors[without_history] = neighbours[without_history]
        return vectors


def with_gram(side: Side, vectors: Array) -> Half[GramSums]:
    active = side.ratings.sizes > 0
    summed = gram(vectors if active.all() else vectors[active])
    sums = GramSums(summed, int(active.sum()), len(side.ratings.columns))
    return Half(vectors, vectors, vectors, sums)
