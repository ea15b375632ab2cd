"""Complements: the items that share baskets with an item."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustrec_spark.blocks.exchange import all_sum, concatenate, take
from trustrec_spark.blocks.frames import BlockedTable, Columns
from trustrec_spark.blocks.values import Block, Blocked, shuffle, zip_map
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.data.pairs import purchases_in_baskets, whole_seconds
from trustrec_spark.items.bestsellers import faded
from trustrec_spark.items.lists import ranked_columns
from trustrec_spark.items.rules import Rules
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.baskets import Baskets, complements, from_rows
from trustrec_spark.kernels.sparse import Csr, diagonal, entry_numbers, lookup, merge_sorted, union
from trustrec_spark.schemas import BOUGHT_TOGETHER, DataFacts

SLOWER = 12  # what goes together changes this much more slowly than what sells
DEEPER = 5  # where rules may reorder or thin out a list, it is cut from this many times its length
MOST_BASKETS = 100_000  # of one item; of an item that is in more, about this many are drawn


class BasketCounts(NamedTuple):
    baskets: Array  # that hold each item
    shares: Array  # of all baskets
    drawn: Array  # the share of its baskets that is looked at


def bought_together(data: Dataset, listable: Array, rules: Blocked[Rules]) -> BlockedTable:
    """The BOUGHT_TOGETHER table, from a Dataset that has baskets.

    A basket goes to each block that owns one of its items, and the pairs are counted there. They
    need more baskets than chance would give, which leaves out what is in every order, like postage.
    """
    grid, size = data.blocks.grid, data.facts.items
    own = data.blocks.events.map(partial(_baskets, data.facts)).cache()
    counts = all_sum(own.map(lambda some: np.bincount(some.items.columns, None, size)), 8 * size)
    shares = counts / max(own.map(lambda some: some.items.height).reduce(), 1)
    items = grid.broadcast(BasketCounts(counts, shares, MOST_BASKETS / np.maximum(counts, 1)))
    received = shuffle(zip_map(_outgoing, own, items, grid.each())).map(concatenate)
    allowed = grid.broadcast(listable)
    columns = zip_map(_columns, received, items, allowed, rules, grid.each())
    return BlockedTable.of_columns(columns, BOUGHT_TOGETHER)


def _baskets(facts: DataFacts, events: pa.Table) -> Baskets:
    """Each order of a guest stands for one person."""
    rows = purchases_in_baskets(events)
    buyers = pc.coalesce(rows["user"], rows["basket"]).to_numpy()
    weights = faded(facts, whole_seconds(rows["time"].to_numpy()), SLOWER)
    return from_rows(rows["basket"].to_numpy(), rows["item"].to_numpy(), buyers, weights)


def _drawn(baskets: Baskets, items: BasketCounts) -> Csr:
    """Without the draw, the block that owns the postage would be sent every basket."""
    return baskets.items.where(baskets.items.values < items.drawn[baskets.items.columns])


def _outgoing(own: Baskets, items: BasketCounts, block: Block) -> list[Baskets]:
    drawn = _drawn(own, items)
    wanted = union([drawn._replace(columns=drawn.columns % block.count)]).transposed(block.count)
    return [take(own, wanted.between(owner, owner + 1).columns) for owner in range(block.count)]


def _columns(
    baskets: Baskets, items: BasketCounts, allowed: Array, rules: Rules, block: Block
) -> Columns:
    ids, length = block.ids(len(items.shares)), rules.settings.top_n
    holders = _drawn(baskets, items).transposed(len(items.shares)).take(ids)
    depth = DEEPER * length if rules.are_set else length
    found, shared = complements(ids, holders, baskets, items.shares, allowed, depth)
    counts = found.with_values(shared).scaled(items.baskets[ids] / np.maximum(holders.sizes, 1))
    others = merge_sorted([found])
    others = others.where(entry_numbers(rules.with_variants(diagonal(ids)), others) < 0)
    best = rules.shelf(others, length)
    in_both = np.round(lookup(merge_sorted([counts]), best))
    return {**ranked_columns(best, ids, ("item", "other_item")), "baskets": in_both}
