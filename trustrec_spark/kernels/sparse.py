"""The one layout of a sparse matrix: compressed rows of int32 columns and float32 values.

A matrix of times has int64 values. Kernels take this as a plain tuple, which SciPy's is not.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from trustrec_spark.kernels import Array, Number, compiled, inlined
from trustrec_spark.kernels.prefetch import prefetch_entries, prefetch_row

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Csr(NamedTuple):
    """Row r holds `columns[starts[r]:starts[r + 1]]`, and likewise `values`."""

    starts: Array
    columns: Array
    values: Array

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    @property
    def sizes(self) -> Array:
        return self.starts[1:] - self.starts[:-1]

    @property
    def row_of_entry(self) -> Array:
        return np.repeat(np.arange(self.height, dtype=np.int32), self.sizes)

    @property
    def ranks(self) -> Array:
        """Each entry's place in its row, from 0."""
        return np.arange(len(self.columns)) - np.repeat(self.starts[:-1], self.sizes)

    def sums(self, per_entry: Array) -> Array:
        """Each row's sum of one number per entry."""
        kind = np.float32 if per_entry.dtype in (np.float32, bool) else np.float64
        return _row_sums(self.starts, np.require(per_entry, kind, ["C", "W"]))

    def with_values(self, values: Array) -> "Csr":
        return Csr(self.starts, self.columns, values.astype(np.float32, copy=False))

    def as_ones(self) -> "Csr":
        return self.with_values(np.ones(len(self.columns), np.float32))

    def where(self, keep: Array) -> "Csr":
        """Only the entries for which `keep` is true."""
        if keep.all():
            return self
        kept = np.flatnonzero(keep)
        return Csr(np.searchsorted(kept, self.starts), self.columns[kept], self.values[kept])

    def drop_nan(self) -> "Csr":
        """Only the entries that are not NaN."""
        return self.where(~np.isnan(self.values))

    def at(self, entries: "Csr") -> "Csr":
        """The entries whose numbers are the columns of `entries`."""
        return Csr(entries.starts, self.columns[entries.columns], self.values[entries.columns])

    def renumbered(self, place: Array) -> "Csr":
        """Column c as `place[c]`. It is left out where that is -1, and past the end of `place`."""
        columns = np.append(place, np.int32(-1))[np.minimum(self.columns, len(place))]
        return self._replace(columns=columns).where(columns >= 0)

    def l1_normalised(self) -> "Csr":
        """Each row over the sum of its absolute values."""
        sums = self.sums(np.abs(self.values))
        return self.scaled(1 / np.where(sums > 0, sums, 1))

    def scaled(self, per_row: Array) -> "Csr":
        return self.with_values(self.values * np.repeat(per_row.astype(np.float32), self.sizes))

    def take(self, rows: Array) -> "Csr":
        """The given rows, in the given order."""
        starts = offsets(self.sizes[rows])
        return Csr(starts, *_copy_rows(self, rows.astype(np.int64), starts))

    def between(self, first: int, last: int) -> "Csr":
        """The rows from `first` up to `last`, without a copy."""
        starts = self.starts[first : last + 1]
        entries = slice(starts[0], starts[-1])
        return Csr(starts - starts[0], self.columns[entries], self.values[entries])

    def as_scipy(self, width: int) -> "csr_array":
        from scipy.sparse import csr_array  # slow to import, and most workers never need it

        return csr_array((self.values, self.columns, self.starts), (self.height, width))

    def transposed(self, width: int) -> "Csr":
        return _group(self.columns, self.row_of_entry, self.values, width)


def offsets(sizes: Array) -> Array:
    return np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)


def index_of(ids: Array, size: int = 0) -> Array:
    """The table from an id to its position in `ids`, and -1 for other ids."""
    table = np.full(max(size, ids.max(initial=0) + 1), -1, np.int32)
    table[ids] = np.arange(len(ids), dtype=np.int32)
    return table


def empty(height: int) -> Csr:
    return Csr(np.zeros(height + 1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32))


def from_entries(rows: Array, columns: Array, values: Array, height: int) -> Csr:
    """A matrix with each row's columns ascending, whatever the order of the entries."""
    width = int(columns.max(initial=0)) + 1
    return _group(columns, rows, values, width).transposed(height)


def numbered_entries(rows: Array, columns: Array, height: int) -> tuple[Csr, Array]:
    """`from_entries` with values of 1, and where in the arguments each of its entries was."""
    numbers = np.arange(len(rows), dtype=np.int32).view(np.float32)  # sorting only moves the bits
    matrix = from_entries(rows, columns, numbers, height)
    return matrix.as_ones(), matrix.values.view(np.int32)


def stack(parts: Sequence[Csr]) -> Csr:
    """Matrices one below the other."""
    return Csr(
        offsets(np.concatenate([part.sizes for part in parts])),
        np.concatenate([part.columns for part in parts]),
        np.concatenate([part.values for part in parts]),
    )


def concat_per_row(parts: Sequence[Csr]) -> Csr:
    """Matrices of one height as one: each row holds the first's entries, then the second's, ..."""
    height = parts[0].height
    interleaved = stack(parts).take(
        np.arange(height * len(parts)).reshape(len(parts), height).T.ravel()
    )
    return interleaved._replace(starts=interleaved.starts[:: len(parts)].copy())


def merge_sorted(parts: Sequence[Csr]) -> Csr:
    """As `concat_per_row`, with each row's columns ascending."""
    rows = np.concatenate([part.row_of_entry for part in parts])
    _, columns, values = stack(parts)
    return from_entries(rows, columns, values, parts[0].height)


def union(parts: Sequence[Csr]) -> Csr:
    """The entries that any of the matrices has, once each, as ones, with columns ascending."""
    both = merge_sorted(parts)
    fresh = np.diff(both.columns, prepend=-1).astype(bool)
    fresh[both.starts[:-1][both.sizes > 0]] = True
    return both.where(fresh).as_ones()


def diagonal(ids: Array) -> Csr:
    """A 1 in each row, at that row's id."""
    return Csr(np.arange(len(ids) + 1), ids, np.ones(len(ids), np.float32))


def lookup(matrix: Csr, at: Csr) -> Array:
    """The values of `matrix`, whose columns ascend, at the entries of `at`; 0 where it has none."""
    return np.append(matrix.values, np.float32(0))[entry_numbers(matrix, at)]


def weighted_sums(weights: Csr, vectors: Array) -> Array:
    """The product of a sparse and a dense matrix."""
    return _product(weights, np.ascontiguousarray(vectors, np.float32))


def _group(rows: Array, columns: Array, values: Array, height: int) -> Csr:
    rows, columns = (np.require(ids, np.int32, ["C", "W"]) for ids in (rows, columns))
    return Csr(*_counting_sort(rows, columns, np.require(values, np.float32, ["C", "W"]), height))


@compiled
def _counting_sort(rows: Array, columns: Array, values: Array, height: int) -> tuple[Array, ...]:
    starts = np.zeros(height + 1, np.int64)
    for row in rows:
        starts[row + 1] += 1
    for row in range(height):
        starts[row + 1] += starts[row]
    free = starts.copy()
    placed_columns, placed_values = columns.copy(), values.copy()
    for entry in range(len(rows)):
        place = free[rows[entry]]
        free[rows[entry]] += 1
        placed_columns[place], placed_values[place] = columns[entry], values[entry]
    return starts, placed_columns, placed_values


@compiled
def _copy_rows(matrix: Csr, rows: Array, starts: Array) -> tuple[Array, Array]:
    columns, values = np.empty(starts[-1], np.int32), np.empty(starts[-1], matrix.values.dtype)
    for n in range(len(rows)):
        shift = matrix.starts[rows[n]] - starts[n]
        for entry in range(starts[n], starts[n + 1]):
            columns[entry] = matrix.columns[entry + shift]
            values[entry] = matrix.values[entry + shift]
    return columns, values


@compiled
def _row_sums(starts: Array, per_entry: Array) -> Array:
    sums = np.zeros(len(starts) - 1)
    for row in range(len(sums)):
        total = 0.0  # summed in `sums`, the rounding would depend on where the arrays lie
        for entry in range(starts[row], starts[row + 1]):
            total += per_entry[entry]
        sums[row] = total
    return sums


@compiled
def _product(weights: Csr, vectors: Array) -> Array:
    sums = np.zeros((len(weights.starts) - 1, vectors.shape[1]), np.float32)
    for row in range(len(sums)):
        for entry in range(weights.starts[row], weights.starts[row + 1]):
            weight, other = weights.values[entry], weights.columns[entry]
            prefetch_row(vectors, weights.columns, entry)
            for k in range(vectors.shape[1]):
                sums[row, k] += weight * vectors[other, k]
    return sums


@compiled
def entry_numbers(matrix: Csr, at: Csr) -> Array:
    """`find` for each entry of `at`."""
    found = np.empty(len(at.columns), np.int64)
    for row in range(len(at.starts) - 1):
        for entry in range(at.starts[row], at.starts[row + 1]):
            found[entry] = find(matrix, row, at.columns[entry])
    return found


@inlined
def span(matrix: Csr, row: Number) -> range:
    """A row's entries. Unsigned, they spare Numba's check for an index from the end."""
    return range(np.uint64(matrix.starts[row]), np.uint64(matrix.starts[row + 1]))


@inlined
def find(matrix: Csr, row: int, column: int) -> int:
    """The entry at a row and a column of a matrix whose columns ascend, or -1."""
    low, high = matrix.starts[row], matrix.starts[row + 1]
    while low < high:
        middle = (low + high) // 2
        if matrix.columns[middle] == column:
            return middle
        if matrix.columns[middle] < column:
            low = middle + 1
        else:
            high = middle
    return -1


@compiled
def product_at(left: Csr, right: Csr, at: Csr) -> Array:
    """The product of two sparse matrices, at the entries of `at` only."""
    sums = np.zeros(len(at.columns), np.float32)
    width = 0
    for column in at.columns:
        width = max(width, column + 1)
    wanted = np.full(width + 1, -1, np.int64)
    for row in range(len(at.starts) - 1):
        if at.starts[row] == at.starts[row + 1]:
            continue
        for entry in range(at.starts[row], at.starts[row + 1]):
            wanted[at.columns[entry]] = entry
        for entry in range(left.starts[row], left.starts[row + 1]):
            inner, weight = left.columns[entry], left.values[entry]
            prefetch_entries(right, left.columns, entry)
            for held in span(right, inner):
                place = wanted[np.uint32(min(right.columns[held], width))]
                if place >= 0:
                    sums[place] += weight * right.values[held]
        for entry in range(at.starts[row], at.starts[row + 1]):
            wanted[at.columns[entry]] = -1
    return sums
