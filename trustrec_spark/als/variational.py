"""The rating model: probabilistic matrix factorisation whose noise and priors are learned."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from trustrec_spark.als.loop import Features, Half, Side, Step
from trustrec_spark.config.models import PmfSettings
from trustrec_spark.kernels import Array, hash_random
from trustrec_spark.kernels.dense import unit_rows
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.kernels.variational import moments_of, solve_ratings, variances_of

# All in units of the ratings' standard deviation.
FIRST_NOISE, FIRST_BIAS_VARIANCE, FIRST_VARIANCE, FIRST_DEVIATION = 0.7, 0.3, 0.1, 0.25
LEAST_NOISE = 1e-4
PRIOR_ROWS = 50  # the first covariance counts as this many rows
RIDGE = 20.0  # on the regression that gives the prior mean
HALF_WEIGHT = 10  # ratings at which a row counts half in that regression


class RatingSums(NamedTuple):
    """Over one side's rows X, with their features F and their neighbours' means N.

    The first three are pairs of Gram matrices: plain, and weighted by a row's ratings.
    """

    features: Any  # FᵀF
    cross: Array  # Fᵀ[N, X]
    fitted: Array  # [N, X]ᵀ[N, X]
    rows: int
    ratings: int
    by_rating: Array  # each row times its number of ratings
    solved: bool = False  # the rest is not known before the first half step
    covariance: Any = 0.0
    expected_error: float = 0.0
    error: float = 0.0


class Prior(NamedTuple):
    """A row is normal about `features @ coefficients + trust · neighbours' mean`."""

    coefficients: Array
    trust: float
    covariance: Array


@dataclass(frozen=True)
class RatingObjective:
    """`rating ~ N(mean + b_u + b_i + p·q, noise)` by mean-field variational updates.

    The trust regulariser is the neighbours' mean in a user's prior. IT-PMF's
    `α·p_u·q + (1 − α)·(Σ w p_t / Σ|w|)·q` (I15) is the same with that mean's weight fixed at
    1 − α: a row then holds the blend, and `p_u` is what its trusters see.
    """

    settings: PmfSettings
    mean: float
    deviation: float
    previous: dict[str, Any] = field(default_factory=dict)  # `learned` of the last run
    # A user then sends their row and one number for its uncertainty, in place of all its moments.
    # The items take the shape of that uncertainty to be the users' mean covariance.
    brief_users: bool = False

    def begin(self, side: Side, features: Features | None, start: Array | None) -> Half[RatingSums]:
        ratings, rank = self._standard(side.ratings), self.settings.rank
        known = np.zeros((ratings.height, rank + 1), np.float32)
        if start is not None:
            known = (start - self._offset(side.is_users)) / self._units()
            known[~start.any(axis=1)] = 0
        vectors = known.copy()
        if start is None and not side.is_users:
            vectors[:, 1:] = hash_random.vectors(side.ids, rank, FIRST_DEVIATION)
            if features and features.embedding.shape[1]:
                leading = unit_rows(features.embedding[:, :rank]) * FIRST_DEVIATION * rank**0.5
                vectors[:, 1:] *= 0.1
                vectors[:, 1 : 1 + leading.shape[1]] += leading
            biases = ratings.sums(ratings.values) / (ratings.sizes + 5)
            # Generous users tell items apart less. A factor that starts as the bias can learn so.
            vectors[:, -1], vectors[:, 0] = biases, biases * self.settings.biases
        columns = self._columns(features, ratings.sizes)
        own = _grams(ratings.sizes, columns, columns)
        sums = _sums(own, ratings.sizes, columns, np.zeros_like(known), known)
        return Half(vectors, self._message(side, vectors, moments_of(vectors)), vectors, sums)

    def solve(self, step: Step[RatingSums]) -> Half[RatingSums]:
        side, alpha = step.side, self.settings.alpha
        ratings, prior = self._standard(side.ratings), self.prior(side.is_users, step.sums)
        columns = self._columns(step.features, ratings.sizes)
        social = np.float32(prior.trust) * step.neighbours
        means = columns @ prior.coefficients.astype(np.float32) + social
        if side.is_users and self.settings.features:
            new = ratings.sizes == 0
            own_share = 1 - prior.trust * step.trusting[new, None]
            means[new] = own_share * _typical(step.sums) + social[new]
        noise, precision = self.noise(step.their_sums), np.linalg.inv(prior.covariance)
        vectors, moments, *spread = solve_ratings(
            ratings, self._their_moments(step), noise, precision, means
        )
        # FᵀF never changes, so the first block reports the last total and the others report 0.
        unchanged = step.sums.features if 0 in side.ids[:1] else 0
        sums = _sums(unchanged, ratings.sizes, columns, step.neighbours, vectors, True, *spread)
        shared = vectors
        if alpha is not None:
            shared = np.where(step.trusting[:, None], (vectors - social) / alpha, vectors)
        return Half(vectors, self._message(side, vectors, moments), shared, sums)

    def noise(self, sums: RatingSums) -> float:
        if not sums.solved:
            return self.previous.get("noise", FIRST_NOISE)
        return max(sums.expected_error / max(sums.ratings, 1), LEAST_NOISE)

    def prior(self, is_users: bool, sums: RatingSums) -> Prior:
        """The prior that best explains one side, from the Gram matrices of [F, N, X]."""
        size, width, cross = self.settings.rank + 1, sums.cross.shape[1], sums.cross
        plain, gram = np.block([[sums.features, cross], [cross.swapaxes(1, 2), sums.fitted]])
        ridge = np.diag([1e-3] + [RIDGE] * (width - 1))[:width, :width]
        fits = np.linalg.solve(gram[:width, :width] + ridge, gram[:width, width:])
        left = gram[width:, width:] - gram[width:, :width] @ fits
        trust = np.clip(np.trace(left[:size, size:]) / (np.trace(left[:size, :size]) + 1), 0, 1)
        if not sums.solved and is_users:
            trust = self.previous.get("trust", 0.0)
        if self.settings.alpha is not None:
            trust = 1 - self.settings.alpha
        coefficients = fits[:, size:] - trust * fits[:, :size]
        if not sums.solved and self.previous:
            earlier = self.previous["users" if is_users else "items"]
            return Prior(coefficients, float(trust), np.array(earlier))
        covariance = np.diag([FIRST_BIAS_VARIANCE] + [FIRST_VARIANCE] * (size - 1))
        if sums.solved:
            residual = np.vstack([-coefficients, -trust * np.eye(size), np.eye(size)])
            scatter = residual.T @ plain @ residual + sums.covariance
            covariance = (scatter + PRIOR_ROWS * covariance) / (sums.rows + PRIOR_ROWS)
        if not self.settings.biases:
            covariance[0, :] = covariance[:, 0] = 0
            covariance[0, 0] = 1e-12
        return Prior(coefficients, float(trust), covariance)

    def learned(self, users: RatingSums, items: RatingSums) -> dict[str, Any]:
        """What a warm start and `folded_in` need besides the factors."""
        of_users = self.prior(True, users)
        return {
            "mean": self.mean,
            "deviation": self.deviation,
            "noise": self.noise(items),
            "trust": of_users.trust,
            "users": of_users.covariance.tolist(),
            "items": self.prior(False, items).covariance.tolist(),
        }

    def unknown(self, is_users: bool, sums: RatingSums) -> list[float]:
        """The published row of someone or something with no ratings and no links."""
        if is_users and self.settings.features:
            return self.published(True, _typical(sums)).tolist()
        constant = self.prior(is_users, sums).coefficients[:1].sum(axis=0)
        return self.published(is_users, constant).tolist()

    def folded_in(self, ratings: Csr, items: Array, unknown: Array) -> Array:
        """Published rows for other users, from the items' published rows and `previous`."""
        moments = moments_of((items - self._offset(False)) / self._units())
        means = np.tile(unknown / self._units(), (ratings.height, 1))
        noise, precision = self.previous["noise"], np.linalg.inv(self.previous["users"])
        rows, *_ = solve_ratings(self._standard(ratings), moments, noise, precision, means)
        return self.published(True, rows)

    def published(self, is_users: bool, vectors: Array) -> Array:
        """Rows in the ratings' own units, with the overall mean in the items' biases."""
        return vectors * self._units() + self._offset(is_users)

    def _message(self, side: Side, vectors: Array, moments: Array) -> Array:
        if self.brief_users and side.is_users:
            return np.column_stack([vectors, np.sqrt(variances_of(vectors, moments))])
        return moments

    def _their_moments(self, step: Step[RatingSums]) -> Array:
        if step.side.is_users or not self.brief_users:
            return step.others
        summed = step.their_sums.covariance
        shape = summed / max(np.trace(summed), 1e-30) if step.their_sums.solved else 0.0
        return moments_of(step.others[:, :-1], step.others[:, -1], shape)

    def _units(self) -> Array:
        return np.array([self.deviation] + [self.deviation**0.5] * self.settings.rank, np.float32)

    def _offset(self, is_users: bool) -> Array:
        return np.array([self.mean * (not is_users)] + [0] * self.settings.rank, np.float32)

    def _standard(self, ratings: Csr) -> Csr:
        rated = ratings.drop_nan()
        centred = rated.values - np.float32(self.mean)
        return rated.with_values(centred / np.float32(self.deviation))

    def _columns(self, features: Features | None, counts: Array) -> Array:
        """What a row's prior mean may depend on: how much it has, what, and its attributes."""
        if not self.settings.features:
            return np.zeros((len(counts), 0), np.float32)
        amount = np.log1p(counts, dtype=np.float32)[:, None]
        columns = [np.ones_like(amount), amount]
        if features:
            columns += [
                features.attributes,
                features.embedding,
                features.embedding * (0.3 * amount),
            ]
        return np.hstack(columns)


def _typical(sums: RatingSums) -> Array:
    """The user behind the average rating, which is the best guess at one who has given none yet.

    The regression would take a newcomer for an extremely light user, and those rate differently.
    """
    return sums.by_rating / max(sums.ratings, 1)


def _sums(
    features: Any, counts: Array, columns: Array, neighbours: Array, vectors: Array, *rest: Any
) -> RatingSums:
    fitted = np.hstack([neighbours, vectors])
    grams = _grams(counts, columns, fitted), _grams(counts, fitted, fitted)
    rows, by_rating = int(np.count_nonzero(counts)), counts.astype(np.float64) @ vectors
    return RatingSums(features, *grams, rows, int(counts.sum()), by_rating, *rest)


def _grams(counts: Array, left: Array, right: Array) -> Array:
    """`leftᵀ·right` over the rows that have ratings: plain, and weighted by how many they have."""
    weights = np.array([counts > 0, counts / (counts + HALF_WEIGHT)], np.float32)
    return np.array([left.T @ (right * weight[:, None]) for weight in weights], np.float64)
