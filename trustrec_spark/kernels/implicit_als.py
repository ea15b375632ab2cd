"""A half step of weighted least squares by conjugate gradients."""

from typing import NamedTuple

import numpy as np

from trustrec_spark.kernels import Array, Number, Width, compiled, width
from trustrec_spark.kernels.lanes import aligned, filled, load, store, total
from trustrec_spark.kernels.prefetch import prefetch_row
from trustrec_spark.kernels.sparse import Csr, span

STEPS = 3


class LeastSquares(NamedTuple):
    """The normal equations `(gram + Σ w y yᵀ + ridge·I) x = Σ t y` of each row x of one side."""

    weights: Csr  # w, on the rows y of `others`
    targets: Array  # t, for each of those entries
    others: Array
    gram: Array
    ridge: Array  # for each row


def solve_rows(
    problem: LeastSquares, start: Array, pull: Array, steps: int = STEPS, tolerance: float = 0.0
) -> Array:
    """Approach each row's solution from `start`, with `pull` added to its right-hand side.

    With w = c and t = 1 + c this is Hu, Koren and Volinsky's objective, where `gram` is YᵀY over
    all rows of the other side. In its eigenbasis it is diagonal, which makes it free to apply and
    a good preconditioner. A row stops early once its residual has fallen by `tolerance`.
    """
    weights, targets, others, gram, ridge = problem
    spectrum, basis = np.linalg.eigh(gram.astype(np.float32).astype(np.float64))
    spectrum, basis = np.maximum(spectrum, 0).astype(np.float32), basis.astype(np.float32)
    solved, others = start @ basis, np.matmul(others, basis, out=aligned(*others.shape))
    pull, targets = pull @ basis if pull.any() else pull, targets.astype(np.float32, copy=False)
    _conjugate_gradients(
        weights,
        targets,
        others,
        spectrum[None],
        solved,
        ridge.astype(np.float32),
        pull,
        steps,
        np.float32(tolerance**2),
        width(len(gram)),
    )
    return solved @ basis.T


@compiled
def _conjugate_gradients(
    weights: Csr,
    targets: Array,
    others: Array,
    spectrum: Array,
    solved: Array,
    ridge: Array,
    pull: Array,
    steps: int,
    tolerance: Number,
    factors: Width,
) -> None:
    eigenvalues = load(spectrum, 0, factors)
    for row in range(len(solved)):
        x, diagonal = load(solved, row, factors), ridge[row] + eigenvalues
        residual = load(pull, row, factors) - diagonal * x
        for entry in span(weights, row):
            prefetch_row(others, weights.columns, entry)  # the later passes find it in the cache
            y = load(others, weights.columns[entry], factors)
            residual = residual + (targets[entry] - weights.values[entry] * total(y * x)) * y
        direction = residual / diagonal
        size = total(residual * direction)
        enough = max(size * tolerance, np.float32(1e-24))
        for _ in range(steps):
            if size < enough:
                break
            product = filled(0, factors)
            for entry in span(weights, row):
                y = load(others, weights.columns[entry], factors)
                product = product + weights.values[entry] * total(y * direction) * y
            product = product + diagonal * direction
            length = size / total(direction * product)
            x, residual = x + length * direction, residual - length * product
            last, size = size, total(residual * residual / diagonal)
            direction = residual / diagonal + size / last * direction
        store(solved, row, x)
        for k in range(len(factors)):
            # Vectors that die out would turn into denormal numbers, on which processors crawl.
            solved[row, k] *= abs(solved[row, k]) > 1e-12
