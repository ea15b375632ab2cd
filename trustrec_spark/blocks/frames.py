"""DataFrames to blocks and back. Rows travel as Arrow batches, which Spark takes for bytes."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from trustrec_spark.blocks import internals
from trustrec_spark.blocks.records import Records, key
from trustrec_spark.blocks.spark import SparkGrid
from trustrec_spark.blocks.spool import Spool
from trustrec_spark.blocks.steps import record
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.kernels import Array, hash_random
from trustrec_spark.kernels.sparse import Csr, from_entries

INPUT_BYTES = 2**25  # that are dealt out to the blocks at once
OUTPUT_BYTES = 2**24  # in one batch

Columns = Mapping[str, Any]  # numpy or Arrow arrays by name
Batches = Iterator[pa.RecordBatch]


def scatter(grid: SparkGrid, frame: DataFrame, mixed: bool = False) -> Blocked[pa.Table]:
    """Each row at the block that owns the id in its first column, in no particular order.

    Ids that are not dense are `mixed` first, by `hash_random.owners`.
    """

    schema = to_arrow_schema(frame.schema)

    def send(tag: int, spool: Spool) -> Records:
        deal = partial(_deal, schema, grid.blocks, mixed, tag, spool)
        return grid.carrier.run_on_rows(frame, deal)

    return grid.receive(send).map(partial(_table, schema))


def sparse_blocks(grid: SparkGrid, entries: DataFrame, height: int) -> Blocked[Csr]:
    """The columns (row, column, value) as a matrix. A null value becomes NaN."""

    def build(table: pa.Table, block: Block) -> Csr:
        rows, columns, values = (column.to_numpy() for column in table.columns)
        return from_entries(rows // block.count, columns, values, len(block.ids(height)))

    return zip_map(build, scatter(grid, entries.toDF("row", "column", "value")), grid.each())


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
    grid, parsed = columns.grid, internals.parsed(schema) if isinstance(schema, str) else schema
    assert isinstance(grid, SparkGrid)
    batches = grid.run(columns, partial(_serialised, to_arrow_schema(parsed)))
    return grid.carrier.as_frame(batches, parsed)


def array_column(values: Array | Csr) -> pa.Array:
    """The rows of a dense matrix, or the columns of a sparse one, as an Arrow column of lists."""
    if isinstance(values, Csr):
        return pa.ListArray.from_arrays(values.starts.astype(np.int32), values.columns)
    starts = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pa.ListArray.from_arrays(starts, values.ravel())


def _deal(
    schema: pa.Schema,
    blocks: int,
    mixed: bool,
    tag: int,
    spool: Spool,
    partition: int,
    records: Iterator[bytes],
) -> Iterator[bytes]:
    batches = (pa.ipc.read_record_batch(pa.py_buffer(each), schema) for each in records)
    for number, table in enumerate(large_tables(batches)):
        ids = table[0].fill_null(0).to_numpy()
        owners = hash_random.owners(ids, blocks) if mixed else ids % blocks
        owners = owners.astype(np.min_scalar_type(blocks))
        (batch,) = table.combine_chunks().take(np.argsort(owners, kind="stable")).to_batches()
        start = 0
        for block, size in enumerate(np.bincount(owners)):
            yield key(block)
            yield record(tag, (partition, number), batch.slice(start, size).serialize(), spool)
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


def _serialised(schema: pa.Schema, block: Block, columns: Columns) -> Iterator[bytes]:
    table = pa.table({name: columns[name] for name in schema.names}).cast(schema)
    for batch in table.to_batches(max(1, len(table) * OUTPUT_BYTES // (table.nbytes + 1))):
        yield batch.serialize().to_pybytes()
