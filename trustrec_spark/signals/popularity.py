"""Popularity, the signal that everybody has."""

import numpy as np

from trustrec_spark.kernels import Array

FAINT = 1e-6  # the least weight that it gets, so that it orders what no other signal does


def popularity(counts: Array) -> Array:
    """Each item's events over those of the item with the most."""
    return (counts / max(counts.max(initial=0), 1)).astype(np.float32)


def discounts(counts: Array, novelty: float) -> Array:
    """What each item's score is multiplied by, to favour the less known."""
    return ((counts + 1) ** -novelty).astype(np.float32)
