"""The fields of a typed table by their dotted paths, through structs, arrays and maps."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, MapType, StructType


class Field(NamedTuple):
    """A value in each row, or in each element of the `array` that it lies in."""

    path: str
    type: DataType
    column: Column
    array: "Array | None" = None


class Array(NamedTuple):
    """`column` is the whole array. Its fields read the column `element`, which a reader adds."""

    path: str
    column: Column
    element: str


def fields(field: Field, asked: Collection[str], arrays: bool) -> Iterator[Field]:
    """The innermost fields. A map's keys are not in the schema, so it gives the paths `asked` for.

    Without `arrays`, and inside one, an array is a value like any other.
    """
    path, kind, column, array = field
    if isinstance(kind, StructType):
        inner = [(each.name, each.dataType) for each in kind.fields]
    elif isinstance(kind, MapType):
        below = (name.removeprefix(f"{path}.") for name in asked if name.startswith(f"{path}."))
        inner = [(key, kind.valueType) for key in sorted({name.split(".")[0] for name in below})]
    elif isinstance(kind, ArrayType) and arrays and array is None:
        array = Array(path, column, f"element_{path.encode().hex()}")
        yield from fields(Field(path, kind.elementType, F.col(array.element), array), asked, arrays)
        return
    else:
        inner = []
    if not inner:
        yield field
    for name, inner_type in inner:
        yield from fields(Field(f"{path}.{name}", inner_type, column[name], array), asked, arrays)
