"""Sparse signals of the form `weights @ table`, one user at a time and never written out in full.

The weights are a user's own items or their trustees. Each has WEIGHTS of them, such as an even
weight and some that favour recent events.
"""

import numpy as np

from trustrec_spark.kernels import Array, compiled, topk
from trustrec_spark.kernels.lanes import filled, load, store
from trustrec_spark.kernels.prefetch import prefetch_entries
from trustrec_spark.kernels.sparse import Csr, span

WEIGHTS = 4
_WIDTH = (0,) * WEIGHTS


def best_products(weights: Csr, table: Csr, allowed: Array, barred: Csr, k: int) -> Csr:
    """Each row's k largest positive entries of `weights @ table`, of the allowed and unbarred."""
    heaps = topk.heaps(weights.height, k)
    _best_products(weights, table, allowed, barred, *heaps)
    return topk.unsorted(*heaps)


@compiled
def _best_products(
    weights: Csr, table: Csr, allowed: Array, barred: Csr, ids: Array, scores: Array
) -> None:
    sums, met = np.zeros(len(allowed), np.float32), np.zeros(len(allowed) + 1, np.uint32)
    seen_by = np.full(len(allowed), -1, np.int32)
    for user in range(len(ids)):
        count = 0
        for entry in span(weights, user):
            weight = weights.values[entry]
            prefetch_entries(table, weights.columns, entry)
            for held in span(table, weights.columns[entry]):
                item = np.uint32(table.columns[held])
                met[np.uint32(count)] = item
                count += seen_by[item] != user
                seen_by[item] = user
                sums[item] += weight * table.values[held]
        for entry in span(barred, user):
            sums[barred.columns[entry]] = 0
        kept, kept_scores, floor = ids[user], scores[user], np.float32(1e-30)
        for item in met[:count]:
            if sums[item] >= floor and allowed[item]:
                topk.offer(kept, kept_scores, np.int32(item), sums[item])
                floor = max(floor, kept_scores[0])
            sums[item] = 0


@compiled
def weighted_products(rows: Csr, lanes: Array, table: Csr, at: Csr, width: int) -> Array:
    """`weights @ table` at the entries of `at`, for each lane of weights on `rows`."""
    sums = np.zeros((len(at.columns), WEIGHTS), np.float32)
    place = np.full(width, -1, np.int32)
    for user in range(len(at.starts) - 1):
        for entry in span(at, user):
            place[at.columns[entry]] = entry
        for entry in span(rows, user):
            weights = load(lanes, entry, _WIDTH)
            prefetch_entries(table, rows.columns, entry)
            for held in span(table, rows.columns[entry]):
                to = place[np.uint32(table.columns[held])]
                if to >= 0:
                    store(sums, to, load(sums, to, _WIDTH) + table.values[held] * weights)
        for entry in span(at, user):
            place[at.columns[entry]] = -1
    return sums


@compiled
def profile_products(rows: Csr, lanes: Array, table: Csr, at: Csr, width: int) -> Array:
    """`weights @ table @ tableᵀ` likewise: each item's row against the user's mean row."""
    sums = np.zeros((len(at.columns), WEIGHTS), np.float32)
    profile, zero = np.zeros((width, WEIGHTS), np.float32), filled(0, _WIDTH)
    for user in range(len(at.starts) - 1):
        for entry in span(rows, user):
            weights = load(lanes, entry, _WIDTH)
            for held in span(table, rows.columns[entry]):
                term = table.columns[held]
                store(profile, term, load(profile, term, _WIDTH) + table.values[held] * weights)
        for entry in span(at, user):
            total = zero
            for held in span(table, at.columns[entry]):
                total = total + table.values[held] * load(profile, table.columns[held], _WIDTH)
            store(sums, entry, total)
        for entry in span(rows, user):
            for held in span(table, rows.columns[entry]):
                store(profile, table.columns[held], zero)
    return sums


@compiled
def largest_terms(weights: Csr, table: Csr, at: Csr, width: int) -> Array:
    """For each entry of `at`, the row of `table` that adds most to `weights @ table`, or -1."""
    rows, largest = np.full(len(at.columns), -1, np.int32), np.zeros(len(at.columns), np.float32)
    place = np.full(width, -1, np.int32)
    for user in range(len(at.starts) - 1):
        if at.starts[user] == at.starts[user + 1]:
            continue
        for entry in span(at, user):
            place[at.columns[entry]] = entry
        for entry in span(weights, user):
            row = weights.columns[entry]
            prefetch_entries(table, weights.columns, entry)
            for held in span(table, row):
                to = place[np.uint32(table.columns[held])]
                if to >= 0 and weights.values[entry] * table.values[held] > largest[to]:
                    rows[to], largest[to] = row, weights.values[entry] * table.values[held]
        for entry in span(at, user):
            place[at.columns[entry]] = -1
    return rows


@compiled
def most_alike(weights: Csr, table: Csr, at: Csr, width: int) -> Array:
    """As `largest_terms` for `weights @ table @ tableᵀ`."""
    rows, terms = np.full(len(at.columns), -1, np.int32), np.zeros(width, np.float32)
    for user in range(len(at.starts) - 1):
        for entry in span(at, user):
            item, largest = at.columns[entry], np.float32(0)
            for held in span(table, item):
                terms[table.columns[held]] = table.values[held]
            for own in span(weights, user):
                row, product = weights.columns[own], np.float32(0)
                for held in span(table, row):
                    product += terms[table.columns[held]] * table.values[held]
                if row != item and weights.values[own] * product > largest:
                    rows[entry], largest = row, weights.values[own] * product
            for held in span(table, item):
                terms[table.columns[held]] = 0
    return rows


@compiled
def backers(voters: Csr, sources: Csr, lists: Csr, least: float, most: int, width: int) -> Array:
    """For each entry of `lists`, its user's first few voters who have it at `least`; then -1."""
    named = np.full((len(lists.columns), most), -1, np.int32)
    count, place = np.zeros(len(lists.columns), np.int32), np.full(width, -1, np.int32)
    for user in range(len(lists.starts) - 1):
        for entry in span(lists, user):
            place[lists.columns[entry]] = entry
        for entry in span(voters, user):
            for held in span(sources, voters.columns[entry]):
                to = place[sources.columns[held]]
                if to >= 0 and sources.values[held] >= least and count[to] < most:
                    named[to, count[to]] = voters.columns[entry]
                    count[to] += 1
        for entry in span(lists, user):
            place[lists.columns[entry]] = -1
    return named
