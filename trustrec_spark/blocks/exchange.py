"""The ways in which a block gets what other blocks own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.values import Block, Blocked, Shared, shuffle, zip_map
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr, empty, index_of, merge_sorted, stack

# A row for each id that a block owns: an array, a Csr, an Arrow table, or a named tuple of those.
ById = TypeVar("ById")
Routes = list[Array]  # for each block, the ids that it needs of ours

DRIVER_BYTES = 2**26  # that `all_sum` brings to the driver at once


@dataclass(frozen=True)
class Fetched(Generic[ById]):
    """Some rows of a table that other blocks own: row `index[id]` of `rows` is that id's."""

    ids: Array
    rows: ById

    @cached_property
    def index(self) -> Array:
        return index_of(self.ids)

    def renumber(self, matrix: Csr) -> Csr:
        """A matrix of ids as one of row numbers, without the ids that were not fetched."""
        return matrix.renumbered(self.index)


class _WithIds(NamedTuple):
    ids: Array
    rows: Any


def fetch(table: Blocked[ById], wanted: Blocked[Array]) -> Blocked[Fetched[ById]]:
    """Bring each block the rows of the ids that it wants."""

    def with_ids(own: ById, block: Block) -> _WithIds:
        return _WithIds(block.ids(_height(own) * block.count), own)

    sent = send(zip_map(with_ids, table, table.grid.each()), routes(wanted))
    return sent.map(lambda found: Fetched(*found))


def routes(wanted: Blocked[Array]) -> Blocked[Routes]:
    return shuffle(wanted.map(partial(by_owner, blocks=wanted.grid.blocks)))


def send(table: Blocked[ById], to: Blocked[Routes]) -> Blocked[ById]:
    """The rows that each block asked for by `routes`, in the order of `by_owner`."""
    return shuffle(zip_map(outgoing, table, to)).map(concatenate)


def outgoing(own: ById, needed: Routes) -> list[ById]:
    """For each block, the rows of ours that it needs."""
    return [take(own, ids // len(needed)) for ids in needed]


def as_sent(matrix: Csr, blocks: int) -> Csr:
    """A matrix of ids as one of row numbers in what `send` brings for its columns."""
    index = index_of(np.concatenate(by_owner(matrix.columns, blocks)))
    return matrix._replace(columns=index[matrix.columns])


def share(table: Blocked[ById]) -> Shared[ById]:
    """The whole table in the order of its ids, by way of the driver, so only for bounded ones."""
    return table.grid.broadcast(interleave(table.collect()))


def all_sum(parts: Blocked[Array], size: int, add: Any = np.add) -> Array:
    """The sum of an array of `size` bytes from each block, on the driver.

    Where the parts together are too much for the driver, each block first adds up one slice.
    """
    blocks = parts.grid.blocks
    if size * blocks <= DRIVER_BYTES:
        return parts.reduce(add)
    slices = shuffle(parts.map(lambda part: np.array_split(part, blocks)))
    return np.concatenate(slices.map(partial(reduce, add)).collect())


def transpose(matrix: Blocked[Csr], width: int) -> Blocked[Csr]:
    """Each column, as a row, at the block that owns it."""
    pieces = zip_map(partial(column_pieces, width=width), matrix, matrix.grid.each())
    return shuffle(pieces).map(merge_sorted)


def column_pieces(rows: Csr, block: Block, width: int) -> list[Csr]:
    """For each block, the columns that it owns as rows. Their own columns are our ids."""
    columns = rows.transposed(width)
    columns = columns._replace(columns=columns.columns * block.count + block.index)
    return [columns.take(np.arange(owner, width, block.count)) for owner in range(block.count)]


def by_owner(ids: Array, blocks: int) -> list[Array]:
    """For each block, its distinct ids among `ids`, ascending."""
    present = np.zeros(ids.max(initial=0) + 1, bool)
    present[ids] = True
    return [
        (np.flatnonzero(present[block::blocks]) * blocks + block).astype(np.int32)
        for block in range(blocks)
    ]


def interleave(parts: Sequence[ById]) -> ById:
    """The blocks' rows as one table in the order of their ids."""
    if len(parts) == 1:
        return parts[0]
    ids = [np.arange(_height(part)) * len(parts) + block for block, part in enumerate(parts)]
    return take(concatenate(parts), index_of(np.concatenate(ids))[: sum(map(len, ids))])


def take(table: ById, rows: Array) -> ById:
    if isinstance(table, Csr):
        return cast(ById, table.take(rows))
    if isinstance(table, pa.Table):
        return table.take(rows)
    if isinstance(table, tuple):
        return cast(ById, type(table)(*(take(column, rows) for column in table)))
    return cast(ById, np.take(cast(Array, table), rows, axis=0))


def spread(found: Fetched[Csr], height: int) -> Csr:
    """Fetched rows as a matrix with a row for every id, which is empty for the other ids."""
    return stack([empty(1), found.rows]).take(index_of(found.ids, height)[:height] + 1)


def concatenate(parts: Sequence[ById]) -> ById:
    tables: Any = parts
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], Csr):
        return cast(ById, stack(tables))
    if isinstance(parts[0], pa.Table):
        return pa.concat_tables(parts)
    if isinstance(parts[0], tuple):
        return cast(ById, type(tables[0])(*map(concatenate, zip(*tables, strict=True))))
    return cast(ById, np.concatenate(tables))


def _height(table: Any) -> int:
    if isinstance(table, Csr):
        return table.height
    return _height(table[0]) if isinstance(table, tuple) else len(table)
