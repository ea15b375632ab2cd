"""Each user's best items by `p·q`, exactly, and the last cut of a list.

Items are taken by falling ‖q‖. The head of that order is a matrix product for a few users at a
time. Past it, `p·q ≤ ‖p‖·‖q‖` says where nothing more can enter a user's list.
"""

from typing import NamedTuple

import numpy as np

from trustrec_spark.kernels import Array, Number, compiled, inlined, topk
from trustrec_spark.kernels.prefetch import prefetch_row
from trustrec_spark.kernels.sparse import Csr, index_of, offsets, span

CHUNK = 128  # users per matrix product
SHORTEST_HEAD, LONGEST_HEAD = 256, 50_000
# Scores keep 15 of their 23 bits. Items that differ by rounding alone then tie, and go by id.
KEPT_BITS, SLACK = -256, 1e-4


class Searchable(NamedTuple):
    """Items' vectors by falling length."""

    ids: Array
    vectors: Array
    norms: Array
    row_of_id: Array


def searchable(ids: Array, vectors: Array) -> Searchable:
    norms = np.linalg.norm(vectors, axis=1).astype(np.float32)
    order = np.argsort(-norms, kind="stable")
    ids = ids[order].astype(np.int32)
    return Searchable(ids, vectors[order].astype(np.float32), norms[order], index_of(ids))


def best_dot_products(users: Array, items: Searchable, barred: Csr, k: int) -> Csr:
    """Each user's k best unbarred items, best first."""
    users, barred = np.ascontiguousarray(users, np.float32), barred.renumbered(items.row_of_id)
    heaps, head = topk.heaps(len(users), k), 4 * SHORTEST_HEAD
    is_barred = np.zeros(len(items.ids), bool)
    for first in range(0, len(users), CHUNK):
        products = users[first : first + CHUNK] @ items.vectors[:head].T
        ends = _scan(*heaps, first, products, users, *items[:3], barred, is_barred)
        head = int(np.clip(np.sort(ends)[len(ends) * 7 // 8], SHORTEST_HEAD, LONGEST_HEAD))
    return topk.ranked(*heaps)


def rounded(scores: Array) -> Array:
    return (scores.astype(np.float32).view(np.int32) & KEPT_BITS).view(np.float32)


def full_lists(ranked: Csr, spare: Array, barred: Csr, groups: Csr, caps: Array, k: int) -> Csr:
    """The first k of each row of `ranked` and then of `spare`, whose scores are NaN.

    A list holds no barred item, and of each of the items' `groups` at most as many as its cap.
    """
    ids, scores, sizes = _fill(ranked, spare, barred, groups, caps, k)
    filled = np.arange(k) < sizes[:, None]
    return Csr(offsets(sizes), ids[filled], scores[filled])


@compiled
def products_at(users: Array, items: Array, at: Csr) -> Array:
    """`p·q` for each entry of a matrix from users to items."""
    products = np.empty(len(at.columns), np.float32)
    for u in range(len(users)):
        for entry in span(at, u):
            prefetch_row(items, at.columns, entry)
            products[entry] = _dot(users, u, items, at.columns[entry])
    return products


@compiled
def _fill(
    ranked: Csr, spare: Array, barred: Csr, groups: Csr, caps: Array, k: int
) -> tuple[Array, Array, Array]:
    height = len(barred.starts) - 1
    ids, scores = np.zeros((height, k), np.int32), np.zeros((height, k), np.float32)
    sizes, held = np.zeros(height, np.int64), np.zeros(len(caps), np.int32)
    closed_to = np.full(len(groups.starts) - 1, -1, np.int32)
    for user in range(height):
        for entry in span(barred, user):
            closed_to[barred.columns[entry]] = user
        first, own = ranked.starts[user], ranked.starts[user + 1] - ranked.starts[user]
        for n in range(own + len(spare)):
            item = ranked.columns[first + n] if n < own else spare[n - own]
            is_open = closed_to[item] != user
            for entry in span(groups, item):
                is_open &= held[groups.columns[entry]] < caps[groups.columns[entry]]
            if is_open:
                ids[user, sizes[user]], closed_to[item] = item, user
                scores[user, sizes[user]] = ranked.values[first + n] if n < own else np.nan
                sizes[user] += 1
                for entry in span(groups, item):
                    held[groups.columns[entry]] += 1
                if sizes[user] == k:
                    break
        for n in range(sizes[user]):
            for entry in span(groups, ids[user, n]):
                held[groups.columns[entry]] = 0
    return ids, scores, sizes


@compiled
def _scan(
    kept: Array,
    scores: Array,
    first: int,
    products: Array,
    users: Array,
    ids: Array,
    items: Array,
    norms: Array,
    barred: Csr,
    is_barred: Array,
) -> Array:
    """Returns for each user of the chunk how far down the order the bound made it look."""
    chunk, head = products.shape
    ends = np.zeros(chunk, np.int64)
    for row in range(chunk):
        u = first + row
        for entry in span(barred, u):
            is_barred[barred.columns[entry]] = True
        heap, values, product = kept[u], scores[u], products[row]
        floor, length = _floor(values[0]), np.sqrt(_dot(users, u, users, u))
        for start in range(0, head, 64):
            stop, hits = min(start + 64, head), 0
            for j in range(np.uint32(start), np.uint32(stop)):
                hits += product[j] > floor
            for j in range(start, stop if hits else start):
                if product[j] > floor and not is_barred[j]:
                    floor = _enter(heap, values, ids[j], product[j])
        end = head
        while end < len(ids) and length * norms[end] > floor:
            score = _dot(users, u, items, end)
            if score > floor and not is_barred[end]:
                floor = _enter(heap, values, ids[end], score)
            end += 1
        for entry in span(barred, u):
            is_barred[barred.columns[entry]] = False
        low = 0
        while low < end:
            middle = (low + end) // 2
            low, end = (middle + 1, end) if length * norms[middle] > floor else (low, middle)
        ends[row] = end
    return ends


@compiled
def _enter(heap: Array, scores: Array, item: Number, score: Number) -> Number:
    bits = np.int32(np.float32(score).view(np.int32) & KEPT_BITS)
    topk.offer(heap, scores, item, bits.view(np.float32))
    return _floor(scores[0])


@inlined
def _floor(worst: Number) -> Number:
    """A score that is surely below what could enter a heap with this root."""
    return np.float32(worst - abs(worst) * SLACK - 1e-30)


@inlined
def _dot(left: Array, row: int, right: Array, other: int) -> Number:
    total = np.float32(0)
    for k in range(left.shape[1]):
        total += left[row, k] * right[other, k]
    return total
