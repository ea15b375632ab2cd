"""The list model: confidence-weighted ALS on who has what, with the trust regulariser."""

from dataclasses import dataclass

import numpy as np

from trustrec_spark.als.loop import ITEMS, Half, Side, Solved, Sums
from trustrec_spark.blocks.mail import Inbox
from trustrec_spark.kernels import Array, draws
from trustrec_spark.kernels.confidence import solve_lists
from trustrec_spark.kernels.sparse import Rows

Scale = tuple[float, float] | None  # of real ratings


def strengths(ratings: Rows, scale: Scale) -> Rows:
    """How far each event is a wish for more: 1, but falling to 0 over the scale's lower half."""
    if scale is None:
        return ratings.holding(np.ones_like(ratings.values))
    low, high = scale
    above = (ratings.values - np.float32(low)) * np.float32(2 / (high - low))
    return ratings.holding(np.maximum(np.fmin(above, 1), 0))


@dataclass(frozen=True)
class ListObjective:
    """`Σ (1 + c·s)(preference − p·q)² + λ(‖P‖² + ‖Q‖²) + λ_T·‖p_u − Σ w p_t / Σ|w|‖²`.

    The neighbours' mean is held fixed for a half step, and a user with no history becomes it.
    """

    scale: Scale
    rank: int
    confidence: float
    regularisation: float
    trust_pull: float = 0.0  # λ_T / λ
    name: str = "list"

    def begin(self, side: Side, box: Inbox) -> Half:
        vectors = box.get(f"previous list {side.name}")
        if vectors is None:
            vectors = draws.vectors(side.ids, self.rank, 0.1 if side.name == ITEMS else 0)
        return _half(side, vectors)

    def solve(self, side: Side, box: Inbox, last: Solved, others: Array, theirs: Sums) -> Half:
        weight = np.float32(self.regularisation * self.trust_pull)
        neighbours = last.neighbours if last.neighbours.size else np.zeros_like(last.vectors)
        vectors = solve_lists(
            strengths(side.ratings, self.scale),
            others,
            theirs["gram"],
            last.vectors,
            self.confidence,
            ridge=self.regularisation + weight * last.trusting,
            pull=weight * neighbours,
        )
        without_history = side.ratings.sizes == 0
        vectors[without_history] = neighbours[without_history]
        return _half(side, vectors)


def _half(side: Side, vectors: Array) -> Half:
    active = vectors[side.ratings.sizes > 0]
    return Half(vectors, vectors, vectors, {"gram": (active.T @ active).astype(np.float64)})


def embedding(solved: Solved, gram: Array, width: int) -> Array:
    """Unit-length rows on the leading axes of a Gram matrix: who has what, in a few numbers."""
    axes = np.linalg.eigh(gram)[1][:, ::-1][:, :width]
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
    return unit_rows(solved.vectors @ axes.astype(np.float32))


def unit_rows(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), np.float32(1e-9))
