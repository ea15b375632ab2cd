"""The parts of the rating scale that an attacker aims at.

The scale is cut into five bands, and a cell is one band or two neighbouring ones.
"""

import numpy as np

from trustrec_spark.kernels import Array

CUTS = (0.1, 0.25, 0.75, 0.9)  # as shares of the scale; a cut belongs to its outer side
BANDS = len(CUTS) + 1
CELLS = {
    "the top rating": [4],
    "the bottom rating": [0],
    "nearly the top rating": [3],
    "nearly the bottom rating": [1],
    "a high rating": [3, 4],
    "a low rating": [0, 1],
}
ENDS, WIDE = (0, 1), (4, 5)
INSIDE = np.array([np.isin(range(BANDS), bands) for bands in CELLS.values()])  # cell × band


def bands(ratings: Array, scale: tuple[float, float]) -> Array:
    """The band of each rating."""
    low, high = scale
    edges = low + (high - low) * (CUTS + np.array([1, 1, -1, -1]) * 1e-5)
    return np.digitize(ratings, edges).astype(np.int8)
