"""Fuzzy sets: trust vectors over five levels, and fuzzy c-means."""

from collections.abc import Mapping

import numpy as np

from trustrec_spark.kernels import Array

PEAKS = np.linspace(0, 1, 5, dtype=np.float32)  # very low ... very high
FACTOR_WEIGHTS = {"credibility": 0.25, "identity": 0.15, "status": 0.15, "transaction": 0.45}
FUZZINESS = 1.25  # at the customary 2, memberships collapse to equal shares in a dozen dimensions


def trust_vectors(factors: Mapping[str, Array]) -> Array:
    """F2: each factor's triangular memberships, averaged with FACTOR_WEIGHTS. NaN is left out."""
    sums = total = np.zeros(1, np.float32)
    for name, values in factors.items():
        weights = ~np.isnan(values) * np.float32(FACTOR_WEIGHTS[name])
        distances = np.abs(values.astype(np.float32) - PEAKS[:, None])
        sums, total = sums + weights * np.fmax(1 - distances * (len(PEAKS) - 1), 0), total + weights
    return np.ascontiguousarray(np.transpose(sums / total))


def centroids(vectors: Array) -> Array:
    """A trust vector as one number."""
    return vectors @ PEAKS


def memberships(points: Array, centres: Array) -> Array:
    """`u_k ∝ ‖x − c_k‖^(−2 / (m − 1))`, summing to 1."""
    squares = (points**2).sum(axis=1)[:, None] - 2 * points @ centres.T + (centres**2).sum(axis=1)
    closeness = np.maximum(squares, 1e-6) ** (-1 / (FUZZINESS - 1))
    return closeness / closeness.sum(axis=1, keepdims=True)


def next_centres(points: Array, centres: Array) -> Array:
    """`Σ u^m x / Σ u^m` for each group."""
    weights = memberships(points, centres) ** FUZZINESS
    return weights.T @ points / np.maximum(weights.sum(axis=0), 1e-300)[:, None]


def spread_out(points: Array, count: int) -> Array:
    """Starting centres: the first point, then each time the one farthest from those taken."""
    taken, distances = [0], np.full(len(points), np.inf)
    while len(taken) < count:
        distances = np.minimum(distances, ((points - points[taken[-1]]) ** 2).sum(axis=1))
        taken.append(int(distances.argmax()))
    return points[taken]
