"""DataFrames to blocks and back. Rows travel as Arrow batches, which Spark takes for bytes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from trustrec_spark.blocks.spark import SparkGrid
from trustrec_spark.blocks.spool import Spool
from trustrec_spark.blocks.steps import record
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.jvm.records import Records, key
from trustrec_spark.jvm.types import arrow_schema, parsed
from trustrec_spark.kernels import Array, hash_random
from trustrec_spark.kernels.sparse import Csr, from_entries

INPUT_BYTES = 2**25  # that are dealt out to the blocks at once
OUTPUT_BYTES = 2**24  # in one batch

Columns = Mapping[str, Any]  # numpy or Arrow arrays by name
Batches = Iterator[pa.RecordBatch]


class BlockedTable(NamedTuple):
    """A table's rows on blocks. Each is at the block that owns the id in its first column."""

    rows: Blocked[pa.Table]
    schema: StructType

    @staticmethod
    def of_frame(grid: SparkGrid, frame: DataFrame) -> "BlockedTable":
        return BlockedTable(scatter(grid, frame), frame.schema)

    @staticmethod
    def of_columns(columns: Blocked[Columns], schema: str) -> "BlockedTable":
        struct = parsed(schema)
        return BlockedTable(columns.map(partial(_as_table, arrow_schema(struct))), struct)

    @staticmethod
    def empty(grid: SparkGrid, schema: str) -> "BlockedTable":
        rows = arrow_schema(struct := parsed(schema)).empty_table()
        return BlockedTable(grid.each().map(lambda _: rows), struct)

    def cached(self) -> "BlockedTable":
        return BlockedTable(self.rows.cache(), self.schema)

    def where(self, wanted: Callable[[pa.Table], Any]) -> "BlockedTable":
        return BlockedTable(self.rows.map(lambda own: own.filter(wanted(own))), self.schema)

    def without_columns(self, names: Sequence[str]) -> "BlockedTable":
        fields = [field for field in self.schema if field.name not in names]
        return BlockedTable(self.rows.map(lambda own: own.drop_columns(names)), StructType(fields))

    def frame(self) -> DataFrame:
        """A DataFrame that reads the blocks each time that it is read itself."""
        return to_frame(self.rows, self.schema)


class Owners(NamedTuple):
    """Which block a row goes to: the owner of the first of `columns` that is not null."""

    columns: Sequence[int | str] = (0,)
    mixed: bool = False  # whether the ids must be hashed first, because they are not dense

    def of(self, rows: pa.Table, blocks: int) -> Array:
        ids = rows[self.columns[0]]
        for name in self.columns[1:] if ids.null_count else ():
            ids = pc.coalesce(ids, rows[name])
        ids = ids.fill_null(0).to_numpy()
        owners = hash_random.owners(ids, blocks) if self.mixed else ids % blocks
        return owners.astype(np.min_scalar_type(blocks))


def scatter(grid: SparkGrid, frame: DataFrame, owners: Owners = Owners()) -> Blocked[pa.Table]:  # noqa: B008
    """Each row at its owner's block, in no particular order."""
    schema, blocks = arrow_schema(frame.schema), grid.blocks

    def send(tag: int, spool: Spool) -> Records:
        def deal(partition: int, records: Iterator[bytes]) -> Iterator[bytes]:
            batches = (pa.ipc.read_record_batch(pa.py_buffer(each), schema) for each in records)
            for number, table in enumerate(large_tables(batches)):
                for block, batch in enumerate(_by_block(table, owners.of(table, blocks))):
                    yield key(block)
                    yield record(tag, (partition, number), batch.serialize(), spool)

        return grid.carrier.run_on_rows(frame, deal)

    return grid.receive(send).map(partial(_table, schema))


def sparse_blocks(grid: SparkGrid, entries: DataFrame, height: int) -> Blocked[Csr]:
    """The columns (row, column, value) as a matrix. A null value becomes NaN."""
    rows = scatter(grid, entries.toDF("row", "column", "value"))
    return zip_map(partial(sparse_rows, height), rows, grid.each())


def sparse_rows(height: int, entries: pa.Table, block: Block) -> Csr:
    """A block's rows of (row, column, value) as a matrix. Without a third column, values are 1."""
    rows, columns, *values = (column.to_numpy() for column in entries.columns)
    numbers = values[0] if values else np.ones(len(rows), np.float32)
    return from_entries(rows // block.count, columns, numbers, len(block.ids(height)))


def sparse_frame(matrix: Blocked[Csr], schema: str) -> DataFrame:
    """A matrix as rows of (row, column, value), with the names and types in `schema`."""
    names = parsed(schema).names

    def columns(own: Csr, block: Block) -> Columns:
        rows = own.row_of_entry * block.count + block.index
        return dict(zip(names, (rows, own.columns, own.values), strict=True))

    return to_frame(zip_map(columns, matrix, matrix.grid.each()), schema)


def dense_blocks(grid: SparkGrid, vectors: DataFrame, height: int, width: int) -> Blocked[Array]:
    """The columns (id, array) as a matrix, with zeros for the ids that are absent."""

    def build(table: pa.Table, block: Block) -> Array:
        return dense_rows(table, 1, block, height, width)

    return zip_map(build, scatter(grid, vectors), grid.each())


def dense_rows(table: pa.Table, column: int, block: Block, height: int, width: int) -> Array:
    """One array column of a block's rows from `scatter`, in the order of their ids."""
    flat = table[column].combine_chunks().flatten().to_numpy()
    matrix = np.zeros((len(block.ids(height)), width), flat.dtype)
    matrix[table[0].to_numpy() // block.count] = flat.reshape(len(table), width)
    return matrix


def to_frame(columns: Blocked[Columns], schema: str | StructType) -> DataFrame:
    """The blocks' columns as one DataFrame."""
    grid, struct = columns.grid, parsed(schema)
    assert isinstance(grid, SparkGrid)
    return grid.as_frame(columns, partial(_batches, arrow_schema(struct)), struct)


def array_column(values: Array | Csr) -> pa.Array:
    """The rows of a dense matrix, or the columns of a sparse one, as an Arrow column of lists."""
    if isinstance(values, Csr):
        return pa.ListArray.from_arrays(values.starts.astype(np.int32), values.columns)
    starts = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pa.ListArray.from_arrays(starts, values.ravel())


def _by_block(table: pa.Table, owners: Array) -> Iterator[pa.RecordBatch]:
    (batch,) = table.combine_chunks().take(np.argsort(owners, kind="stable")).to_batches()
    start = 0
    for size in np.bincount(owners):
        yield batch.slice(start, size)
        start += size


def large_tables(batches: Batches) -> Iterator[pa.Table]:
    waiting, size = [], 0
    for batch in filter(len, batches):
        waiting.append(batch)
        size += batch.get_total_buffer_size()
        if size >= INPUT_BYTES:
            yield pa.Table.from_batches(waiting)
            waiting, size = [], 0
    if waiting:
        yield pa.Table.from_batches(waiting)


def _table(schema: pa.Schema, batches: list[pa.Buffer]) -> pa.Table:
    return pa.Table.from_batches([pa.ipc.read_record_batch(b, schema) for b in batches], schema)


def _as_table(schema: pa.Schema, columns: Columns) -> pa.Table:
    return pa.table({name: columns[name] for name in schema.names}).cast(schema)


def _batches(schema: pa.Schema, block: Block, columns: Columns) -> Batches:
    table = _as_table(schema, columns)
    size = max(1, len(table) * OUTPUT_BYTES // (table.nbytes + 1))
    return filter(len, table.to_batches(size))
