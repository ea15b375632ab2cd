"""Dense integers turned back into the original ids, on blocks."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType, StringType, StructField, StructType

from trustrec_spark.blocks.exchange import Fetched, fetch
from trustrec_spark.blocks.frames import BlockedTable, Columns, to_frame
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import offsets


class Named(NamedTuple):
    """What a dense column numbers, and the column's name once it holds the original ids."""

    side: Literal["user", "item"]
    name: str


COLUMNS = {
    "user": Named("user", "user_id"),
    "via": Named("user", "via_users"),
    "truster": Named("user", "truster"),
    "trustee": Named("user", "trustee"),
    "path": Named("user", "path"),
    "item": Named("item", "item_id"),
    "because": Named("item", "because_item_id"),
    "similar_item": Named("item", "similar_item_id"),
    "other_item": Named("item", "other_item_id"),
    "target_item": Named("item", "target_item_id"),
}


def with_ids(data: Dataset, table: BlockedTable, columns: dict[str, Named] = COLUMNS) -> DataFrame:
    """The table with ids for integers. A list of items gets their `title`, if there are any.

    Rows that name other blocks' users are read twice, so such a table should be cached.
    """
    names, blocks, nothing = table.schema.names, data.blocks.whole, data.blocks.grid.none()
    of_users, of_items = (
        [name for name in names if name in columns and columns[name].side == side]
        for side in ("user", "item")
    )
    listed = names[names.index("rank") + 1] if "rank" in names else None
    titled = listed if listed in of_items and _has_titles(data) else None

    def named(rows: pa.Table, users: Fetched[pa.Table] | None, items: pa.Table | None) -> Columns:
        found = {}
        for name in names:
            column = rows[name].combine_chunks()
            if users is not None and name in of_users:
                column = _looked_up(column, partial(_user_ids, users))
            elif items is not None and name in of_items:
                column = _looked_up(column, items["item_id"].take)
            found[columns[name].name if name in columns else name] = column
        if items is not None and titled:
            found["title"] = items["title"].take(rows[titled])
        return found

    users: Blocked[Fetched[pa.Table] | None] = nothing
    if of_users:
        users = _users_in(table, of_users, blocks.user_ids)
    items: Blocked[pa.Table | None] = blocks.item_ids if of_items else nothing
    return to_frame(zip_map(named, table.rows, users, items), _schema(data, table, columns, titled))


def _users_in(
    table: BlockedTable, names: list[str], ids: Blocked[pa.Table]
) -> Blocked[Fetched[pa.Table]]:
    """The ids of the users in these columns. Those in a first column are the block's own."""

    def own(rows: pa.Table, block: Block) -> Fetched[pa.Table]:
        return Fetched(block.ids(len(rows) * block.count), rows)

    def wanted(rows: pa.Table) -> Array:
        return np.concatenate([_numbers(rows[name].combine_chunks()) for name in names])

    if names == table.schema.names[:1]:
        return zip_map(own, ids, ids.grid.each())
    return fetch(ids, table.rows.map(wanted))


def _user_ids(users: Fetched[pa.Table], numbers: pa.Array) -> pa.ChunkedArray:
    return users.rows["user_id"].take(pa.array(users.index).take(numbers))


def _numbers(column: pa.Array) -> Array:
    return (column.flatten() if pa.types.is_list(column.type) else column).drop_null().to_numpy()


def _looked_up(column: pa.Array, look_up: Callable[[pa.Array], pa.ChunkedArray]) -> pa.Array:
    """A column of numbers, or of lists of them, with what `look_up` gives in their place."""
    if not pa.types.is_list(column.type):
        return look_up(column)
    starts = offsets(column.value_lengths().fill_null(0).to_numpy()).astype(np.int32)
    found = look_up(column.flatten()).combine_chunks()
    return pa.ListArray.from_arrays(starts, found, mask=column.is_null())


def _schema(
    data: Dataset, table: BlockedTable, columns: dict[str, Named], titled: str | None
) -> StructType:
    types = {"user": data.users.schema["user_id"], "item": data.items.schema["item_id"]}
    schema = StructType()
    for column in table.schema:
        name, kind = column.name, column.dataType
        if name in columns:
            id_type = types[columns[name].side].dataType
            name = columns[name].name
            kind = ArrayType(id_type) if isinstance(kind, ArrayType) else id_type
        schema.add(StructField(name, kind))
        if column.name == titled:
            schema.add(StructField("title", StringType()))
    return schema


def _has_titles(data: Dataset) -> bool:
    sources = data.facts.sources.values()
    return any("title" in source["understood"]["columns"] for source in sources)
