"""MLlib's two objectives, for the estimator that replaces its ALS."""

from dataclasses import dataclass

import numpy as np

from trustrec_spark.als.implicit import GramSums, with_gram
from trustrec_spark.als.loop import Features, Half, Side, Step
from trustrec_spark.kernels import Array, nonnegative
from trustrec_spark.kernels.implicit_als import LeastSquares, solve_rows

MOST_STEPS = 25
# A row's solver stops once its error has fallen to this share of what it began with.
IMPLICIT_TOLERANCE, EXPLICIT_TOLERANCE = 0.05, 0.002
LEAST_RIDGE = 1e-6


@dataclass(frozen=True)
class MllibObjective:
    """Without `alpha`, `Σ (r − p·q)² + λ·n‖x‖²`, where n is the number of ratings of the row x.

    With it, every pair counts `(1 + α|r|)·([r > 0] − p·q)²`, and n counts the ratings above 0.
    """

    regularisation: float
    alpha: float | None
    nonnegative: bool = False

    def begin(self, side: Side, features: Features | None, start: Array | None) -> Half[GramSums]:
        assert start is not None
        return with_gram(side, start)

    def solve(self, step: Step[GramSums]) -> Half[GramSums]:
        ratings, gram = step.side.ratings, step.their_sums.gram
        if self.alpha is None:
            weights, targets, counts = np.ones_like(ratings.values), ratings.values, ratings.sizes
            gram, tolerance = 0 * gram, EXPLICIT_TOLERANCE
        else:
            weights, liked = np.float32(self.alpha) * np.abs(ratings.values), ratings.values > 0
            targets, counts = (1 + weights) * liked, ratings.sums(liked)
            tolerance = IMPLICIT_TOLERANCE
        ridge = np.maximum(self.regularisation * counts, LEAST_RIDGE)
        problem = LeastSquares(ratings.with_values(weights), targets, step.others, gram, ridge)
        if self.nonnegative:
            return with_gram(step.side, nonnegative.solve_rows(problem, step.last))
        solved = solve_rows(problem, step.last, step.neighbours, MOST_STEPS, tolerance)
        return with_gram(step.side, solved)
