"""Spark's schemas as text and as Arrow's, by helpers that PySpark does not document."""

import pyarrow as pa
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType, _parse_datatype_string


def parsed(schema: str | StructType) -> StructType:
    struct_type = _parse_datatype_string(schema) if isinstance(schema, str) else schema
    assert isinstance(struct_type, StructType)
    return struct_type


def arrow_schema(schema: StructType) -> pa.Schema:
    return to_arrow_schema(schema)
