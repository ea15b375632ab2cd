"""Each user's best by one pair measure, among those who share an item."""

import numpy as np

from trustrec_spark.kernels import Array, Width, compiled, inlined, topk, width
from trustrec_spark.kernels.pairs import (
    COMMON,
    GROUPS,
    MEAN,
    MEASURES,
    RARE,
    READS,
    SIZE,
    SUMS,
    TOLERANCE,
    Terms,
    add_item,
    measures_of,
)
from trustrec_spark.kernels.prefetch import prefetch_entries
from trustrec_spark.kernels.sparse import Rows, span

RIS, IMPLICIT = MEASURES.index("ris"), MEASURES.index("implicit")


def search_raters(
    measure: str,
    k: int,
    own: Rows,
    a: Array,
    raters: Rows,
    b: Array,
    b_ids: Array,
    barred: Rows,
    rare: Array,
    terms: Terms,
) -> Rows:
    """For each row of `own`, the ids of the k fellow raters with the best positive scores.

    `raters` has a row per item. Its columns, and those of `barred`, are rows of the profiles `b`.
    """
    heaps, code = topk.heaps(len(a), k), width(MEASURES.index(measure))
    own = own.where(rare[own.columns]) if measure == "ris" else own
    _search(own, a, raters, np.asfortranarray(b), b_ids, barred, rare, terms, code, *heaps)
    return topk.ranked(*heaps)


@compiled
def _search(
    own: Rows,
    a: Array,
    raters: Rows,
    b: Array,
    b_ids: Array,
    barred: Rows,
    rare: Array,
    terms: Terms,
    measure: Width,
    ids: Array,
    scores: Array,
) -> None:
    """`found` bounds each candidate's score from above, which spares most the formula and heap."""
    code, reads = len(measure), READS[len(measure)]
    sums, last_met = np.zeros((SUMS, len(b)), np.float32).T, np.full(len(b), -1, np.int32)
    met, found = np.zeros(len(b) + 1, np.uint32), np.zeros(len(b), np.float32)
    for u in range(len(a)):
        for entry in span(barred, u):
            last_met[barred.columns[entry]] = u
        count = 0
        for entry in span(own, u):
            item, rating = own.columns[entry], own.values[entry]
            mean, is_rare = a[u, MEAN], rare[item]
            prefetch_entries(raters, own.columns, entry)
            for other in span(raters, item):
                v = np.uint32(raters.columns[other])
                met[np.uint32(count)] = v
                count += last_met[v] != u
                last_met[v] = u
                add_item(sums, v, reads, rating, mean, raters.values[other], b[v, MEAN], is_rare)
        kept, kept_scores, floor = ids[u], scores[u], np.float32(0)
        if code == IMPLICIT:
            _implicit_at_most(sums, a, u, b, met[:count], terms, found)
        elif code == RIS:
            for n in range(count):
                found[n] = sums[met[n], RARE] >= terms.fewest_rare  # RIS is at most 1
        else:
            for n in range(count):
                found[n] = measures_of(sums, met[n], a, u, b, met[n], terms)[len(measure)]
            floor = _below_the_best(found, count, len(kept))
        for n in range(count):
            if found[n] > floor and found[n] >= kept_scores[0]:
                score = np.float32(measures_of(sums, met[n], a, u, b, met[n], terms)[len(measure)])
                if score > 0:
                    topk.offer(kept, kept_scores, b_ids[met[n]], score)
        for k in range(SUMS):
            if reads >> k & 1:
                for n in range(count):
                    sums[met[n], k] = 0
                for entry in span(barred, u):
                    sums[barred.columns[entry], k] = 0


@inlined
def _implicit_at_most(
    sums: Array, a: Array, u: int, b: Array, met: Array, terms: Terms, found: Array
) -> None:
    """I14, with an upper bound for PTrust."""
    beta, size = np.float32(terms.beta), a[u, SIZE]
    for n in range(len(met)):
        found[n] = beta * sums[met[n], COMMON] / max(size, b[met[n], SIZE]) + np.float32(TOLERANCE)
    for k in range(GROUPS, a.shape[1]):
        weight = (np.float32(1) - beta) * a[u, k]
        for n in range(len(met)):
            found[n] += weight * b[met[n], k]


@inlined
def _below_the_best(scores: Array, count: int, k: int) -> np.float32:
    """0, or a score that k of the first `count` exceed. Bisection is far cheaper than the heap."""
    low = np.int32(0)
    for bit in range(30, 17, -1):  # positive floats are in the order of their bits
        tried, above = np.int32(low | 1 << bit).view(np.float32), np.int32(0)
        for n in range(count):
            above = np.int32(above + (scores[n] > tried))
        low = np.int32(low | (above >= k) << bit)
    return np.int32(low).view(np.float32)
