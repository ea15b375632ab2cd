"""Sparse matrices as columns of a table.

A row of a matrix is two cells, NAME_items and NAME_scores: the bytes of little-endian arrays of
int32 and float32. Spark moves those far faster than lists.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr


def as_bytes(matrices: Mapping[str, Csr]) -> dict[str, pa.Array]:
    columns = {}
    for name, rows in matrices.items():
        columns[f"{name}_items"] = _cells(rows.starts, rows.columns.astype("<i4"))
        columns[f"{name}_scores"] = _cells(rows.starts, rows.values.astype("<f4"))
    return columns


def from_bytes(table: pa.Table, name: str) -> Csr:
    starts, columns = _joined(table[f"{name}_items"], "<i4")
    return Csr(starts, columns, _joined(table[f"{name}_scores"], "<f4")[1])


def _cells(starts: Array, values: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(4 * starts), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.large_binary(), len(starts) - 1, buffers)


def _joined(column: pa.ChunkedArray, kind: str) -> tuple[Array, Array]:
    cells = column.to_pylist()
    starts = np.cumsum([0, *map(len, cells)], dtype=np.int64) // 4
    return starts, np.frombuffer(bytearray().join(cells), kind)
