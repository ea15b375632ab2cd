"""Who has what as short vectors, which the trust groups and the rating model's prior share."""

import numpy as np

from trustrec_spark.blocks.data import BlockedData
from trustrec_spark.blocks.values import Blocked
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.dense import unit_rows
from trustrec_spark.models.als import Fit, Sides, alternate, sides_of
from trustrec_spark.models.implicit import GramSums, ImplicitObjective

CONFIDENCE, ITERATIONS = 5.0, 4

Embedding = tuple[Array, Array]  # of the users and of the items


def embedding_of(data: BlockedData, width: int) -> Blocked[Embedding]:
    """It is fitted once for a data set. Tiny data needs a smaller λ, or no factor survives."""
    regularisation = 0.6 * min(36.0, data.facts.events**0.5 / 4 + 0.1)
    return data.once(
        f"embedding {width}", lambda: (embed(sides_of(data), width, regularisation).cache(),)
    )[0]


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
