"""A short float32 vector as one value in a kernel, which the compiler keeps in registers.

Numba's own loops over a row go through memory, and take half as long again.
`+`, `-`, `*` and `/` work lane by lane, and the left side may be a float32.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from trustrec_spark.kernels import Array, instruction
from trustrec_spark.kernels.prefetch import LINE

_FLOAT, _INDEX = ir.FloatType(), ir.IntType(32)
_FLAGS = ("reassoc", "contract")


def aligned(height: int, width: int) -> Array:
    """An unfilled matrix that starts a cache line, so that loads do not straddle two."""
    room = np.empty(height * width + LINE, np.float32)
    return room[-room.ctypes.data % LINE // 4 :][: height * width].reshape(height, width)


class Lanes(types.Type):
    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"Lanes({size})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.size))


@instruction
def load(typing: Any, matrix: Any, row: Any, width: Any) -> Any:
    """The first `len(width)` values in a row of a C-ordered float32 matrix."""

    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        kind = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, given, kind), align=4)

    return (Lanes(len(width))(matrix, types.intp, width), generate) if _fits(matrix) else None


@instruction
def store(typing: Any, matrix: Any, row: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> None:
        address = _address(context, builder, signature, given, given[2].type)
        builder.store(given[2], address, align=4)

    return (types.void(matrix, types.intp, lanes), generate) if _fits(matrix) else None


@instruction
def filled(typing: Any, value: Any, width: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return _spread(builder, given[0], len(width))

    return Lanes(len(width))(types.float32, width), generate


@instruction
def total(typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        kind = ir.FunctionType(_FLOAT, [_FLOAT, given[0].type])
        name = f"llvm.vector.reduce.fadd.v{lanes.size}f32"
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(function, [_FLOAT(-0.0), given[0]], fastmath=_FLAGS)

    return types.float32(lanes), generate


def _fits(matrix: Any) -> bool:
    return (matrix.dtype, matrix.ndim, matrix.layout) == (types.float32, 2, "C")


def _address(context: Any, builder: Any, signature: Any, given: Any, kind: Any) -> Any:
    matrix = context.make_array(signature.args[0])(context, builder, given[0])
    offset = builder.mul(given[1], builder.extract_value(matrix.shape, 1))
    return builder.bitcast(builder.gep(matrix.data, [offset]), kind.as_pointer())


def _spread(builder: Any, value: Any, size: int) -> Any:
    blank = ir.VectorType(_FLOAT, size)(None)
    first = builder.insert_element(blank, value, _INDEX(0))
    return builder.shuffle_vector(first, blank, ir.VectorType(_INDEX, size)(None))


def _define(operation: Callable[..., Any], instruction: str) -> None:
    @type_callable(operation)
    def result(context: Any) -> Any:
        return lambda left, right: right if isinstance(right, Lanes) else None

    @lower_builtin(operation, Lanes, Lanes)
    @lower_builtin(operation, types.float32, Lanes)
    def generate(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        left, right = signature.args
        first = given[0] if left == right else _spread(builder, given[0], right.size)
        return getattr(builder, instruction)(first, given[1], flags=_FLAGS)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
