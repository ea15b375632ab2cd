"""Each item's neighbours: a few pruned item-to-item tables, at the block that owns the item."""

from functools import partial
from typing import NamedTuple

import numpy as np

from trustrec_spark.blocks.exchange import Fetched, all_sum, fetch, spread
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.data.activity import Activity
from trustrec_spark.items.popularity import Popularity
from trustrec_spark.kernels import Array, ease, hash_random
from trustrec_spark.kernels.cooccurrence import item_neighbours
from trustrec_spark.kernels.sparse import Csr, empty, index_of, stack
from trustrec_spark.kernels.timeline import in_order
from trustrec_spark.similarity.items import raters

# A list costs a user's events times the neighbours of each, so large data keeps fewer.
WORK, FEWEST_KEPT, MOST_KEPT = 300_000_000, 30, 200
HEAD_ITEMS = 30_000  # the most popular ones; the others keep FEWEST_KEPT, which bounds the tables
RATERS_PER_KEPT = 10  # an item's raters that are looked at, for each neighbour that it keeps
LONGEST_SEQUENCE = 500  # of a user's latest events
ALIKE = 50
NEIGHBOUR_BYTES = 32  # in all tables, for each neighbour that an item keeps
EASE_ITEMS, EASE_RIDGE, FEWEST_RATERS = 3_000, 200.0, 3


class Neighbours(NamedTuple):
    """See `kernels.cooccurrence` and `kernels.ease`."""

    together: Csr
    alike: Csr
    after: Csr
    before: Csr
    ease: Csr


def kept_neighbours(events: int) -> int:
    return int(np.clip(WORK // max(events, 1), FEWEST_KEPT, MOST_KEPT))


def table_bytes(items: int, keep: int) -> int:
    """About the size of all the tables together."""
    return NEIGHBOUR_BYTES * (items * FEWEST_KEPT + min(items, HEAD_ITEMS) * (keep - FEWEST_KEPT))


def neighbours(
    activity: Blocked[Activity], known: Popularity, dated: bool, keep: int
) -> Blocked[Neighbours]:
    grid, items = activity.grid, len(known.users)
    sequences = activity.map(_sequences).cache()
    places = sequences.map(lambda rows: rows.with_values(rows.ranks))
    by_item = raters(places, items, grid.each().map(lambda _: RATERS_PER_KEPT * keep)).cache()
    theirs = fetch(sequences, by_item.map(lambda rows: rows.columns))
    counts = all_sum(sequences.map(lambda rows: np.bincount(rows.columns, None, items)), 8 * items)
    shared = grid.broadcast((counts, _ease(activity, known, 2 * keep)))
    least_in_head = np.sort(counts)[-HEAD_ITEMS - 1] + 1 if items > HEAD_ITEMS else 0

    def count(own: Csr, rows: Fetched[Csr], given: tuple[Array, Csr], block: Block) -> Neighbours:
        ids, own = block.ids(items), rows.renumber(own)
        (counts, by_ease), parts = given, []
        in_head = counts[ids] >= least_in_head
        for some, k in ((np.flatnonzero(in_head), keep), (np.flatnonzero(~in_head), FEWEST_KEPT)):
            sizes = k, min(k, ALIKE), k // 2 * dated
            parts.append(item_neighbours(ids[some], own.take(some), rows.rows, counts, sizes))
        order = index_of(np.argsort(~in_head, kind="stable"))[: len(ids)]
        together, alike, after, before = (stack(p).take(order) for p in zip(*parts, strict=True))
        return Neighbours(together, alike, after, before, by_ease.take(ids))

    return zip_map(count, by_item, theirs, shared, grid.each())


def _sequences(activity: Activity) -> Csr:
    """Each user's latest items in order, but for dislikes, with the number of earlier events."""
    wanted = activity.items.values >= 0.5
    times = activity.items._replace(values=activity.first).where(wanted)
    order, earlier, _ = in_order(times)
    too_long = np.repeat(times.sizes > LONGEST_SEQUENCE, times.sizes)
    if too_long.any():  # among events at one time, cut at random
        long = times.where(too_long)
        random_keys = (hash_random.hashes(long.columns, stream=5) >> np.uint64(44)).astype(int)
        turns = long._replace(values=(earlier[too_long].astype(np.int64) << 20) + random_keys)
        order[too_long] = np.flatnonzero(too_long)[in_order(turns)[0]]
    rows = Csr(times.starts, times.columns[order], earlier[order].astype(np.float32))
    return rows.where(np.repeat(rows.sizes, rows.sizes) - rows.ranks <= LONGEST_SEQUENCE)


def _ease(activity: Blocked[Activity], known: Popularity, keep: int) -> Csr:
    """A row for every item, which is empty for all but the most popular."""
    ids = np.argsort(-known.users, kind="stable")[:EASE_ITEMS].astype(np.int32)
    ids = np.sort(ids[known.users[ids] >= FEWEST_RATERS])
    if not len(ids):
        return empty(len(known.users))
    gram = all_sum(activity.map(partial(_gram, ids)), 4 * len(ids) ** 2)
    rows = ease.item_weights(gram, EASE_RIDGE, keep)
    return spread(Fetched(ids, rows._replace(columns=ids[rows.columns])), len(known.users))


def _gram(ids: Array, activity: Activity) -> Array:
    """In sixteenths, whose products add up exactly, in any order."""
    rows = activity.events.renumbered(index_of(ids))
    rows = rows.with_values(np.round(rows.values * 16) / 16)
    return ease.cooccurrence(rows.transposed(len(ids)), rows)
