"""The list model's half step: confidence-weighted least squares by conjugate gradients."""

import numpy as np

from trustrec_spark.kernels import Array, Number, Width, compiled, width
from trustrec_spark.kernels.prefetch import prefetch_row
from trustrec_spark.kernels.sparse import Rows

STEPS = 3


def solve_lists(
    strengths: Rows,
    others: Array,
    gram: Array,
    start: Array,
    confidence: float,
    ridge: Array,
    pull: Array,
    steps: int = STEPS,
) -> Array:
    """Approach `(gram + c·Σ s y yᵀ + ridge·I) x = (1 + c)·Σ s y + pull` for each row, from `start`.

    With every strength s at 1 this is Hu, Koren and Volinsky's objective; at 0 an entry counts as
    absent. `gram` is YᵀY over all rows of the other side. In its eigenbasis it is diagonal, which
    makes it free to apply and a good preconditioner.
    """
    spectrum, basis = np.linalg.eigh(gram)
    spectrum, basis = np.maximum(spectrum, 0).astype(np.float32), basis.astype(np.float32)
    solved, ridge = start @ basis, ridge.astype(np.float32)
    c = np.float32(confidence)
    others, pull, rank = others @ basis, pull @ basis, width(len(gram))
    _conjugate_gradients(strengths, others, spectrum, solved, c, ridge, pull, steps, rank)
    return solved @ basis.T


@compiled
def _conjugate_gradients(
    strengths: Rows,
    others: Array,
    spectrum: Array,
    solved: Array,
    confidence: Number,
    ridge: Array,
    pull: Array,
    steps: int,
    factors: Width,
) -> None:
    rank, zero = len(factors), np.float32(0)
    x, diagonal = np.zeros(rank, np.float32), np.zeros(rank, np.float32)
    residual, direction, product = x.copy(), x.copy(), x.copy()
    for row in range(len(solved)):
        for k in range(rank):
            x[k], diagonal[k] = solved[row, k], spectrum[k] + ridge[row]
            residual[k] = pull[row, k] - diagonal[k] * x[k]
        _accumulate(
            strengths, row, others, x, np.float32(1) + confidence, -confidence, residual, factors
        )
        size = zero
        for k in range(rank):
            direction[k] = residual[k] / diagonal[k]
            size += residual[k] * direction[k]
        for _ in range(steps):
            if size < 1e-24:
                break
            for k in range(rank):
                product[k] = diagonal[k] * direction[k]
            _accumulate(strengths, row, others, direction, zero, confidence, product, factors)
            curvature = zero
            for k in range(rank):
                curvature += direction[k] * product[k]
            length, last, size = size / curvature, size, zero
            for k in range(rank):
                x[k] += length * direction[k]
                residual[k] -= length * product[k]
                size += residual[k] * residual[k] / diagonal[k]
            for k in range(rank):
                direction[k] = residual[k] / diagonal[k] + size / last * direction[k]
        for k in range(rank):
            # Vectors that die out would turn into denormal numbers, on which processors crawl.
            solved[row, k] = x[k] if abs(x[k]) > 1e-12 else zero


@compiled
def _accumulate(
    strengths: Rows,
    row: int,
    y: Array,
    x: Array,
    offset: Number,
    slope: Number,
    out: Array,
    factors: Width,
) -> None:
    """`out += Σ s·(offset + slope · y·x)·y` over a row's entries, four at a time for speed."""
    columns, values, last = strengths.columns, strengths.values, strengths.starts[row + 1]
    zero = np.float32(0)
    for entry in range(strengths.starts[row], last, 4):
        e1, e2, e3 = min(entry + 1, last - 1), min(entry + 2, last - 1), min(entry + 3, last - 1)
        y0, y1, y2, y3 = columns[entry], columns[e1], columns[e2], columns[e3]
        for n in range(4 if offset else 0):  # the later passes find the rows in the cache
            prefetch_row(y, columns, entry + n)
        w0 = w1 = w2 = w3 = zero
        for k in range(len(factors)):
            w0 += y[y0, k] * x[k]
            w1 += y[y1, k] * x[k]
            w2 += y[y2, k] * x[k]
            w3 += y[y3, k] * x[k]
        w0 = values[entry] * (offset + slope * w0)
        w1 = values[e1] * (offset + slope * w1) if e1 > entry else zero
        w2 = values[e2] * (offset + slope * w2) if e2 > e1 else zero
        w3 = values[e3] * (offset + slope * w3) if e3 > e2 else zero
        for k in range(len(factors)):
            out[k] += w0 * y[y0, k] + w1 * y[y1, k] + w2 * y[y2, k] + w3 * y[y3, k]
