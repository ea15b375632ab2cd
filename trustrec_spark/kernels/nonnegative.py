"""A half step of weighted least squares in which no factor may be below 0."""

import numpy as np

from trustrec_spark.kernels import Array, Number, Width, compiled, inlined, width
from trustrec_spark.kernels.implicit_als import LeastSquares
from trustrec_spark.kernels.lanes import aligned, load, store
from trustrec_spark.kernels.sparse import Csr

MOST_SWEEPS = 100
TOLERANCE = 1e-4  # a row is solved once a sweep gains this share of what its first one did
ENTRIES_AT_ONCE = 64  # whose vectors stay in the processor's nearest cache


def solve_rows(problem: LeastSquares, start: Array) -> Array:
    """For each row, the x ≥ 0 that minimises `½ xᵀ(gram + Σ w y yᵀ + ridge·I) x − xᵀ Σ t y`.

    This is coordinate descent: each sweep sets one factor after another to its best value.
    """
    weights, solved = problem.weights, np.maximum(start, 0, dtype=np.float32)
    targets, others, gram, ridge = (np.ascontiguousarray(part, np.float32) for part in problem[1:])
    rank = len(gram)
    _solve(weights, targets, others, gram, ridge, solved, aligned(rank + 1, rank), width(rank))
    return solved


@compiled
def _solve(
    weights: Csr,
    targets: Array,
    others: Array,
    gram: Array,
    ridge: Array,
    solved: Array,
    system: Array,
    factors: Width,
) -> None:
    """`system` is room for one row's matrix, with its right-hand side as a last row."""
    rank = len(factors)
    for row in range(len(solved)):
        for k in range(rank):
            store(system, k, load(gram, k, factors))
            system[k, k] += ridge[row]
        system[rank] = 0
        end = weights.starts[row + 1]
        for first in range(weights.starts[row], end, ENTRIES_AT_ONCE):
            entries = range(first, min(first + ENTRIES_AT_ONCE, end))
            for k in range(rank + 1):
                total = load(system, k, factors)
                for entry in entries:
                    other = weights.columns[entry]
                    scale = weights.values[entry] * others[other, k] if k < rank else targets[entry]
                    total = total + scale * load(others, other, factors)
                store(system, k, total)
        _descend(system, solved[row], factors)


@inlined
def _descend(system: Array, x: Array, factors: Width) -> None:
    """The last row of `system` becomes the residual, and is kept so as `x` changes."""
    rank = len(factors)
    for k in range(rank):
        _subtract(system, k, x[k], factors)
    enough = 0.0
    for sweep in range(MOST_SWEEPS):
        gain = 0.0
        for k in range(rank):
            best = x[k] + system[rank, k] / system[k, k]
            # Factors that die out would turn into denormal numbers, on which processors crawl.
            best = np.float32(best if best > 1e-12 else 0)
            change = best - x[k]
            if change != 0:
                x[k], gain = best, gain + change * change * system[k, k]
                _subtract(system, k, change, factors)
        enough = enough if sweep else gain * TOLERANCE
        if gain <= enough:
            break


@inlined
def _subtract(system: Array, k: int, change: Number, factors: Width) -> None:
    """Bring the residual up to date after a `change` to factor k."""
    last = len(factors)
    store(system, last, load(system, last, factors) - np.float32(change) * load(system, k, factors))
