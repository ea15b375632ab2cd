"""Asking the processor for a factor row before it is needed. Half steps wait on memory."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from trustrec_spark.kernels import Array, Number, inlined, instruction

AHEAD = 16  # entries
LINE = 64  # bytes


@inlined
def prefetch_row(matrix: Array, columns: Array, entry: Number) -> None:
    """Start loading the row of `matrix` that is named some way after `entry` in `columns`."""
    row = (
        matrix.ctypes.data + columns[min(int(entry) + AHEAD, len(columns) - 1)] * matrix.strides[0]
    )
    for offset in range(0, matrix.strides[0] + LINE - 1, LINE):
        _prefetch(row + offset)


@inlined
def prefetch_entries(matrix: Any, columns: Array, entry: Number) -> None:
    """Likewise for the start of a sparse row. The processor finds the rest by itself."""
    last = len(columns) - 1
    _prefetch(matrix.starts.ctypes.data + 8 * columns[min(int(entry) + 6, last)])
    first = 4 * matrix.starts[columns[min(int(entry) + 2, last)]]
    for offset in range(first, first + 6 * LINE, LINE):
        _prefetch(matrix.columns.ctypes.data + offset)
        _prefetch(matrix.values.ctypes.data + offset)


@instruction
def _prefetch(typing: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer, flag = builder.inttoptr(arguments[0], cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        builder.call(function, [pointer, flag(0), flag(3), flag(1)])  # read, keep close, data

    return types.void(types.intp), generate
