"""In-group membership (IT-PMF section 4.1.2): fuzzy c-means on a short profile."""

from functools import partial

import numpy as np

from trustrec_spark.als.embedding import AlsInputs
from trustrec_spark.blocks.values import Block, Blocked, in_one_task, zip_map
from trustrec_spark.config.models import PmfSettings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.items.attributes import categories_of, common_terms
from trustrec_spark.kernels import Array, fuzzy, hash_random
from trustrec_spark.kernels.dense import unit_rows
from trustrec_spark.kernels.sparse import Csr, weighted_sums

DIMENSIONS = 12  # the leading ones of the embedding
ITERATIONS = 10
SAMPLE = 50_000  # users, from whom the centres are found
SEEDS = 200  # of them, among whom the first centres are picked


def memberships(data: Dataset, als: AlsInputs, groups: int) -> Blocked[Array]:
    """By each user's shares of the categories, or without those by an embedding of who has what."""
    categories = categories_of(data)
    if categories.columns.any():  # there are at least two
        shared = data.blocks.grid.broadcast(categories)
        points = zip_map(_shares, data.blocks.ratings, shared)
    else:
        embedding = als.embedding(PmfSettings().embedding)  # the next stage reuses it
        points = embedding.map(lambda both: unit_rows(both[0][:, :DIMENSIONS]).astype(np.float64))
    return cluster(points, data.facts.users, groups)


@in_one_task
def cluster(points: Blocked[Array], users: int, groups: int) -> Blocked[Array]:
    """Each point's memberships. A point at 0 is a user without events, who is in no group.

    The centres are found on a random sample, which is the same on any number of blocks.
    """

    def drawn(own: Array, block: Block) -> Array:
        """The block's part of the sample, with each point's random turn as a first column."""
        turns = hash_random.uniform(block.ids(users), stream=2)
        return np.column_stack([turns, own])[(turns < SAMPLE / users) & own.any(axis=1)]

    points = points.cache()
    sample = np.concatenate(zip_map(drawn, points, points.grid.each()).collect())
    sample = sample[np.argsort(sample[:, 0], kind="stable"), 1:]
    if not len(sample):
        return points.map(lambda own: np.zeros((len(own), groups), np.float32))
    centres = fuzzy.spread_out(sample[:SEEDS], groups)
    for _ in range(ITERATIONS):
        centres = fuzzy.next_centres(sample, centres)
    return points.map(partial(_memberships, centres))


def _shares(ratings: Csr, categories: Csr) -> Array:
    """Of the most common categories."""
    counts = weighted_sums(
        ratings.as_ones(), common_terms(categories, np.arange(categories.height))
    )
    return counts / np.maximum(counts.sum(axis=1, keepdims=True, dtype=np.float64), 1)


def _memberships(centres: Array, points: Array) -> Array:
    shares = fuzzy.memberships(points, centres) * points.any(axis=1, keepdims=True)
    return shares.astype(np.float32)
