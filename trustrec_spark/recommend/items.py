"""The item side of a model, at every block that scores users."""

from functools import partial
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.exchange import Fetched, concatenate, fetch, interleave, spread, take
from trustrec_spark.blocks.frames import Columns, dense_blocks
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.config import Settings
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.models import tables
from trustrec_spark.models.activity import Clock
from trustrec_spark.models.attributes import attributes_of
from trustrec_spark.models.catalogue import Catalogue
from trustrec_spark.models.lists import ItemSignals, Recipe
from trustrec_spark.models.neighbours import Neighbours, table_bytes
from trustrec_spark.models.popularity import Popularity
from trustrec_spark.models.tables import Factors
from trustrec_spark.schemas import Dataset, Model

SHARED_BYTES = 2**29  # of factors and neighbours, that go to every executor


class Items(NamedTuple):
    catalogue: Catalogue
    ratings: Array  # the rating model's [bias, factors]


class _Light(NamedTuple):
    """A few numbers for each item, which are always shared."""

    popularity: Popularity
    ratings: Array
    allowed: Array
    eligible: Array


class _Heavy(NamedTuple):
    factors: Array
    neighbours: Neighbours


class _Shared(NamedTuple):
    attributes: Csr
    light: _Light
    heavy: _Heavy | Fetched[Array]  # or only the popular items' factors


def items_for(
    data: Dataset,
    model: Model,
    settings: Settings,
    eligible: DataFrame | None,
    own_items: Blocked[Array],
) -> Blocked[Items]:
    """Where the items are too many to share, a block fetches the rows of its `own_items`.

    Lists then draw on new items, and on as many of the most popular ones as can be shared.
    """
    shared, rest = data.blocks.once(
        "items",
        partial(_shared, data, model, settings, eligible),
        made_from=(model.item_factors, model.item_signals, eligible, settings.lists),
    )
    clock = Recipe.of(data.facts, settings.lists, model.facts).clock
    own: Blocked[Fetched[_Heavy] | None] = fetch(rest, own_items) if rest else shared.grid.none()
    return zip_map(partial(_items, clock), shared, own)


def _shared(
    data: Dataset, model: Model, settings: Settings, eligible: DataFrame | None
) -> tuple[Blocked[_Shared], Blocked[_Heavy] | None]:
    """What goes to every executor, and the blocks to fetch from if that is not everything."""
    grid, size = data.blocks.grid, data.facts.items
    recipe = Recipe.of(data.facts, settings.lists, model.facts)
    attributes = attributes_of(data).value
    factors = tables.blocked_factors(data, model.item_factors, size, settings)
    table = model.item_signals or tables.signals_of(data, recipe, settings)
    signals = tables.blocked_signals(data, table)
    allowed = eligible_blocks(data, listable(data, model, eligible))
    light = zip_map(_light, factors, signals, allowed, eligible_blocks(data, eligible))
    heavy = zip_map(lambda f, s: _Heavy(f.lists, s.neighbours), factors, signals)
    row_bytes = 4 * settings.lists.rank
    if size * row_bytes + table_bytes(size, recipe.neighbours) <= SHARED_BYTES:
        lights, heavies = zip(*zip_map(lambda *both: both, light, heavy).collect(), strict=True)
        return grid.broadcast(_Shared(attributes, interleave(lights), interleave(heavies))), None
    known, head, heavy = interleave(light.collect()), np.zeros(size, bool), heavy.cache()
    order = known.popularity.order
    head[order[known.allowed[order]][: SHARED_BYTES // row_bytes]] = True
    known = known._replace(allowed=known.allowed & (head | (known.popularity.users == 0)))
    parts = zip_map(partial(_head, size), heavy, grid.broadcast(head), grid.each()).collect()
    popular = Fetched(*map(concatenate, zip(*parts, strict=True)))
    return grid.broadcast(_Shared(attributes, known, popular)), heavy


def listable(data: Dataset, model: Model, eligible: DataFrame | None) -> DataFrame | None:
    """Each `item` that may be listed, or None for all: it is `eligible`, and not disliked."""
    if model.item_signals is None or not data.facts.explicit:
        return eligible
    liked = model.item_signals.where("NOT disliked").select("item")
    return liked if eligible is None else liked.join(eligible, "item", "left_semi")


def eligible_blocks(data: Dataset, eligible: DataFrame | None) -> Blocked[Array]:
    """Whether each of a block's items is in `eligible`. Without that table, all are."""
    grid, size = data.blocks.grid, data.facts.items
    if eligible is None:
        return grid.each().map(lambda block: np.ones(len(block.ids(size)), bool))
    ones = dense_blocks(grid, eligible.select("item", F.array(F.lit(1))), size, 1)
    return ones.map(lambda column: column[:, 0] > 0)


def ranked_columns(best: Csr, ids: Array, names: tuple[str, str]) -> Columns:
    """Lists as the columns (names[0], rank, names[1], score)."""
    owners = ids[best.row_of_entry]
    return {names[0]: owners, "rank": best.ranks + 1, names[1]: best.columns, "score": best.values}


def _light(factors: Factors, signals: ItemSignals, allowed: Array, eligible: Array) -> _Light:
    return _Light(signals.popularity, factors.ratings, allowed, eligible)


def _head(size: int, heavy: _Heavy, head: Array, block: Block) -> tuple[Array, Array]:
    ids = block.ids(size)
    return ids[head[ids]], take(heavy.factors, np.flatnonzero(head[ids]))


def _items(clock: Clock, shared: _Shared, own: Fetched[_Heavy] | None) -> Items:
    attributes, (known, ratings, allowed, eligible), heavy = shared
    if isinstance(heavy, Fetched):
        assert own is not None
        size = len(allowed)
        factors = np.zeros((size, heavy.rows.shape[1]), np.float32)  # untouched rows take no memory
        factors[heavy.ids], factors[own.ids] = heavy.rows, own.rows.factors
        near = (spread(Fetched(own.ids, rows), size) for rows in own.rows.neighbours)
        heavy = _Heavy(factors, Neighbours(*near))
    catalogue = Catalogue(
        clock, known, heavy.factors, attributes, heavy.neighbours, allowed, eligible
    )
    return Items(catalogue, ratings)
