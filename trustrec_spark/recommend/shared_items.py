"""The item side of a model, at every block that scores users."""

from functools import partial
from typing import NamedTuple

import numpy as np

from trustrec_spark.blocks.exchange import Fetched, concatenate, fetch, interleave, spread, take
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.data.activity import Clock
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.items.catalogue import Catalogue
from trustrec_spark.items.neighbours import Neighbours, table_bytes
from trustrec_spark.items.popularity import Popularity
from trustrec_spark.items.rules import Rules
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.ranking.lists import ItemSide
from trustrec_spark.ranking.model import BlockedModel, Factors
from trustrec_spark.ranking.parameters import ItemSignals, ListParameters

SHARED_BYTES = 2**29  # of factors and neighbours, that go to every executor


class _Summary(NamedTuple):
    """A few numbers for each item, which are always broadcast."""

    popularity: Popularity
    ratings: Array
    disliked: Array


class _Vectors(NamedTuple):
    """The large part of what is known of each item."""

    factors: Array
    neighbours: Neighbours


class _Broadcast(NamedTuple):
    summary: _Summary
    candidates: Array  # whether a list may draw on each item
    vectors: _Vectors | Fetched[Array]  # or only the popular items' factors


class BroadcastItems:
    """What every executor is sent of the items.

    Where they are too many for that, a block fetches the rows of the items that it needs. Lists
    then draw on new items, and on as many of the most popular ones as can be broadcast.
    """

    def __init__(
        self,
        data: Dataset,
        model: BlockedModel,
        parameters: ListParameters,
        rules: Rules,
    ) -> None:
        grid, size = data.blocks.grid, data.facts.items
        self.clock, self.attributes = parameters.clock, model.attributes
        summary = zip_map(_summary, model.items, model.signals, model.disliked)
        vectors = zip_map(lambda f, s: _Vectors(f.lists, s.neighbours), model.items, model.signals)
        row_bytes = 4 * parameters.objective.rank
        self.fetched: Blocked[_Vectors] | None = None
        if size * row_bytes + table_bytes(size, parameters.neighbours) <= SHARED_BYTES:
            parts = zip_map(lambda *both: both, summary, vectors).collect()
            known, every = (interleave(part) for part in zip(*parts, strict=True))
            self.shared = grid.broadcast(_Broadcast(known, ~known.disliked, every))
            return
        known, head = interleave(summary.collect()), np.zeros(size, bool)
        order = known.popularity.order
        listable = rules.eligible & ~known.disliked
        head[order[listable[order]][: SHARED_BYTES // row_bytes]] = True
        head |= rules.boosts > 1
        self.fetched = vectors.cache()
        heads = zip_map(partial(_head, size), self.fetched, grid.broadcast(head), grid.each())
        popular = Fetched(*map(concatenate, zip(*heads.collect(), strict=True)))
        candidates = ~known.disliked & (head | (known.popularity.users == 0))
        self.shared = grid.broadcast(_Broadcast(known, candidates, popular))

    @property
    def disliked(self) -> Array:
        return self.shared.value.summary.disliked

    @property
    def popularity(self) -> Popularity:
        return self.shared.value.summary.popularity

    def at_blocks(self, needed: Blocked[Array]) -> Blocked[ItemSide]:
        """With the factors and the neighbours of at least the `needed` items."""
        own: Blocked[Fetched[_Vectors] | None] = needed.grid.none()
        if self.fetched:
            own = fetch(self.fetched, needed)
        return zip_map(partial(_item_side, self.clock), self.shared, self.attributes, own)


def _summary(factors: Factors, signals: ItemSignals, disliked: Array) -> _Summary:
    return _Summary(signals.popularity, factors.ratings, disliked)


def _head(size: int, vectors: _Vectors, head: Array, block: Block) -> tuple[Array, Array]:
    ids = block.ids(size)
    return ids[head[ids]], take(vectors.factors, np.flatnonzero(head[ids]))


def _item_side(
    clock: Clock, shared: _Broadcast, attributes: Csr, own: Fetched[_Vectors] | None
) -> ItemSide:
    summary, vectors = shared.summary, shared.vectors
    if isinstance(vectors, Fetched):
        assert own is not None
        size = len(shared.candidates)
        factors = np.zeros((size, vectors.rows.shape[1]), np.float32)  # unused rows take no memory
        factors[vectors.ids], factors[own.ids] = vectors.rows, own.rows.factors
        near = (spread(Fetched(own.ids, rows), size) for rows in own.rows.neighbours)
        vectors = _Vectors(factors, Neighbours(*near))
    catalogue = Catalogue(
        clock=clock,
        popularity=summary.popularity,
        factors=vectors.factors,
        attributes=attributes,
        neighbours=vectors.neighbours,
        allowed=shared.candidates,
        eligible=np.ones(len(shared.candidates), bool),
    )
    return ItemSide(catalogue, summary.ratings)
