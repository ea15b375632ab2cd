"""Who has what as short vectors, which the trust groups and the rating model's prior share."""

from functools import cached_property
from typing import Any

import numpy as np

from trustrec_spark.als.implicit import GramSums, ImplicitObjective
from trustrec_spark.als.loop import Fit, Sides, alternate, cut_sides
from trustrec_spark.blocks.values import Blocked, blocked_in
from trustrec_spark.data.blocked import BlockedData
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.dense import unit_rows

CONFIDENCE, ITERATIONS = 5.0, 4

Embedding = tuple[Array, Array]  # of the users and of the items


class AlsInputs:
    """A data set as the fits read it. It owns what the trust stage and the pmf stage both use."""

    def __init__(self, data: BlockedData) -> None:
        self.data = data
        self._embeddings: dict[int, Blocked[Embedding]] = {}

    @cached_property
    def sides(self) -> Sides:
        return cut_sides(self.data.ratings, self.data.facts.users, self.data.facts.items)

    def embedding(self, width: int) -> Blocked[Embedding]:
        """Tiny data needs a smaller λ, or no factor survives."""
        if width not in self._embeddings:
            regularisation = 0.6 * min(36.0, self.data.facts.events**0.5 / 4 + 0.1)
            self._embeddings[width] = embed(self.sides, width, regularisation).cache()
        return self._embeddings[width]

    def caches(self) -> list[Blocked[Any]]:
        return blocked_in(vars(self))


def embed(sides: Sides, width: int, regularisation: float) -> Blocked[Embedding]:
    """Implicit ALS that takes no notice of the ratings' values.

    The rows have unit length, and the columns are in the order of their importance.
    """

    def rotate(fit: Fit[GramSums]) -> Embedding:
        axes = np.linalg.eigh(fit.item_sums.gram)[1][:, ::-1]
        axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(width)])
        axes = axes.astype(np.float32)
        return unit_rows(fit.users @ axes), unit_rows(fit.items @ axes)

    objective = ImplicitObjective(None, width, CONFIDENCE, regularisation)
    return alternate(objective, sides, ITERATIONS).map(rotate)
