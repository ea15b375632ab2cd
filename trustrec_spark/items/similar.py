"""Similar items, by the users that they share and by their attributes."""

import numpy as np

from trustrec_spark.blocks.frames import BlockedTable, Columns
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.items.catalogue import Catalogue
from trustrec_spark.items.lists import ranked_columns
from trustrec_spark.items.rules import Rules
from trustrec_spark.kernels import Array, topk
from trustrec_spark.kernels.cooccurrence import FEWEST_SHARED
from trustrec_spark.kernels.signals import WEIGHTS, best_products, profile_products
from trustrec_spark.kernels.sparse import (
    Csr,
    diagonal,
    entry_numbers,
    lookup,
    merge_sorted,
    stack,
    union,
)
from trustrec_spark.schemas import SIMILAR_ITEMS

ATTRIBUTES = 0.3  # the weight of their cosine, beside that of the users
PROVEN = 10  # users with which an item counts half, where only attributes speak for it
BY_ATTRIBUTES = 30  # candidates
HALF_IDLE = 0.4  # of the events' mean age; that long without one halves an item's score
CHUNK = 5_000


def similar_items(catalogue: Blocked[Catalogue], rules: Blocked[Rules]) -> BlockedTable:
    """The SIMILAR_ITEMS table. Each block's catalogue has the neighbours of its own items."""
    columns = zip_map(_columns, catalogue, rules, catalogue.grid.each())
    return BlockedTable.of_columns(columns, SIMILAR_ITEMS)


def _columns(whole: Catalogue, rules: Rules, block: Block) -> Columns:
    catalogue = whole.within(rules.open_to_everybody)
    ids, known = block.ids(catalogue.size), catalogue.popularity
    proven = np.where(known.users >= FEWEST_SHARED, known.users / (known.users + PROVEN), 0)
    proven[known.users == 0] = 1 / PROVEN  # a new item has had no chance yet
    alive = 0.5 ** np.minimum((known.idle / HALF_IDLE) ** 2, 4)
    by_term = catalogue.attributes.scaled(proven * alive * catalogue.allowed)
    by_term = topk.best(by_term.where(by_term.values > 0).transposed(catalogue.terms), 300)
    chunks = np.array_split(ids, 1 + len(ids) // CHUNK)
    best = stack([_nearest(catalogue, chunk, by_term, proven, alive, rules) for chunk in chunks])
    return ranked_columns(best, ids, ("item", "similar_item"))


def _nearest(
    items: Catalogue, ids: Array, by_term: Csr, proven: Array, alive: Array, rules: Rules
) -> Csr:
    itself, alike, length = diagonal(ids), items.neighbours.alike.take(ids), rules.settings.top_n
    same = rules.with_variants(itself)
    # The other products have variants too, which take up places among the candidates.
    depth = max(length, BY_ATTRIBUTES) * int(min(np.ceil(same.sizes.mean()), 10) if len(ids) else 1)
    described = best_products(items.attributes.take(ids), by_term, items.allowed, same, depth)
    at = union([alike.where(items.allowed[alike.columns]), described])
    at = at.where(entry_numbers(same, at) < 0)
    ones = np.ones((len(ids), WEIGHTS), np.float32)
    cosines = profile_products(itself, ones, items.attributes, at, items.terms)[:, 0]
    scores = lookup(merge_sorted([alike]), at) + ATTRIBUTES * cosines * proven[at.columns]
    best = rules.shelf(at.with_values(scores * alive[at.columns]), length)
    return best.where(best.values > 0)
