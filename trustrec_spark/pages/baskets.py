"""Complements: the items that share baskets with an item."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from trustrec_spark.blocks.data import times_of
from trustrec_spark.blocks.exchange import all_sum, concatenate, share, take
from trustrec_spark.blocks.frames import Columns, scatter, to_frame
from trustrec_spark.blocks.values import Block, shuffle, zip_map
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.baskets import Baskets, complements, from_rows
from trustrec_spark.kernels.sparse import Csr, union
from trustrec_spark.pages.bestsellers import faded
from trustrec_spark.recommend.items import eligible_blocks, ranked_columns
from trustrec_spark.schemas import BOUGHT_TOGETHER, PURCHASE, DataFacts, Dataset

SLOWER = 12  # what goes together changes this much more slowly than what sells
MOST_BASKETS = 100_000  # of one item; of an item that is in more, about this many are drawn


class Items(NamedTuple):
    baskets: Array  # that hold each item
    shares: Array  # of all baskets
    drawn: Array  # the share of its baskets that is looked at


def bought_together(data: Dataset, length: int, eligible: DataFrame | None = None) -> DataFrame:
    """The BOUGHT_TOGETHER table, from a Dataset that has a history.

    A basket goes to each block that owns one of its items, and the pairs are counted there. They
    need more baskets than chance would give, which leaves out what is in every order, like postage.
    """
    assert data.history is not None
    grid, size = data.blocks.grid, data.facts.items
    rows = data.history.where(f"kind = {PURCHASE} AND basket IS NOT NULL")
    # Each order of a guest stands for one person.
    rows = rows.selectExpr("basket", "item", "coalesce(user, basket) AS buyer", "time")
    own = scatter(grid, rows, mixed=True).map(partial(_from_table, data.facts)).cache()
    counts = all_sum(own.map(lambda some: np.bincount(some.items.columns, None, size)), 8 * size)
    shares = counts / max(own.map(lambda some: some.items.height).reduce(), 1)
    items = grid.broadcast(Items(counts, shares, MOST_BASKETS / np.maximum(counts, 1)))
    received = shuffle(zip_map(_outgoing, own, items, grid.each())).map(concatenate)
    allowed = share(eligible_blocks(data, eligible))
    columns = zip_map(partial(_columns, length), received, items, allowed, grid.each())
    return to_frame(columns, BOUGHT_TOGETHER)


def _from_table(facts: DataFacts, table: pa.Table) -> Baskets:
    baskets, items, buyers = (column.to_numpy() for column in table.columns[:3])
    return from_rows(baskets, items, buyers, faded(facts, times_of(table["time"]), SLOWER))


def _drawn(baskets: Baskets, items: Items) -> Csr:
    """Without the draw, the block that owns the postage would be sent every basket."""
    return baskets.items.where(baskets.items.values < items.drawn[baskets.items.columns])


def _outgoing(own: Baskets, items: Items, block: Block) -> list[Baskets]:
    drawn = _drawn(own, items)
    wanted = union([drawn._replace(columns=drawn.columns % block.count)]).transposed(block.count)
    return [take(own, wanted.between(owner, owner + 1).columns) for owner in range(block.count)]


def _columns(length: int, baskets: Baskets, items: Items, allowed: Array, block: Block) -> Columns:
    ids = block.ids(len(items.shares))
    holders = _drawn(baskets, items).transposed(len(items.shares)).take(ids)
    best, shared = complements(ids, holders, baskets, items.shares, allowed, length)
    scale = items.baskets[ids] / np.maximum(holders.sizes, 1)
    counts = np.round(shared * scale[best.row_of_entry])
    return {**ranked_columns(best, ids, ("item", "other_item")), "baskets": counts}
