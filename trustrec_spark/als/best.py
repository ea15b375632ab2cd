"""Each user's best items, or each item's best users, by the dot product of two factor tables."""

import pickle
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import Broadcast
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.als.lists import as_lists
from trustrec_spark.blocks.connect import Enclosed
from trustrec_spark.blocks.frames import Batches, large_tables
from trustrec_spark.blocks.lineage import without_plan
from trustrec_spark.jvm import rdds
from trustrec_spark.jvm.process import is_classic
from trustrec_spark.jvm.types import arrow_schema, parsed
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.ranking import best_dot_products, products_at, searchable
from trustrec_spark.kernels.sparse import empty

PART_BYTES = 2**28  # of item factors in one broadcast
ENCLOSED_BYTES = 2**25  # or in one request to a Spark Connect server, which has no broadcasts


class SharedItems(NamedTuple):
    """A table of item factors as broadcasts, in several parts if it is large."""

    table: DataFrame
    parts: list[Broadcast | Enclosed]


def share_items(items: DataFrame) -> SharedItems:
    spark, classic = items.sparkSession, is_classic(items.sparkSession)
    size, width = items.agg(F.count("*"), F.max(F.size("features"))).collect()[0]
    count, parts = 1 + size * 4 * (width or 0) // (PART_BYTES if classic else ENCLOSED_BYTES), []
    for part in range(count):
        some = items.where(F.pmod(F.xxhash64("id"), F.lit(count)) == part) if count > 1 else items
        pieces = some.mapInArrow(_pickled, "rows binary").collect()
        tables = [pickle.loads(row[0]) for row in pieces]
        parts.append(rdds.broadcast(spark.sparkContext, tables) if classic else Enclosed(tables))
    return SharedItems(items, parts)


def best_lists(
    users: DataFrame, items: SharedItems, names: tuple[str, str], count: int, for_users: bool
) -> DataFrame:
    """Users stay where they are, and meet each part of the items."""
    step, sides = 1 if for_users else -1, (users, items.table)
    owner, other = (table.schema["id"].dataType.simpleString() for table in sides[::step])
    entries = f"array<struct<other: {other}, rating: float>>"
    schema = parsed(f"owner {owner} not null, best {entries}")
    search = partial(_lists, arrow_schema(schema), count, for_users)
    found = [users.mapInArrow(partial(search, part), schema) for part in items.parts]
    if len(found) > 1 and not is_classic(users.sparkSession):
        found = list(map(without_plan, found))  # or one request would hold all the parts
    lists, (owner_name, other_name) = reduce(DataFrame.union, found), names[::step]
    if len(found) > 1 or not for_users:
        lists = as_lists(lists.selectExpr("owner", "inline(best)"), ("owner", "other"), count)
    named = f"cast(best AS array<struct<`{other_name}`: {other}, rating: float>>)"
    named = f"IF(size(best) > 0, {named}, NULL)"  # never null, but MLlib's schema says it may be
    return lists.toDF("owner", "best").select(
        F.col("owner").alias(owner_name), F.expr(named).alias("recommendations")
    )


def _pickled(batches: Batches) -> Batches:
    return (pa.record_batch([[pickle.dumps(table)]], ["rows"]) for table in large_tables(batches))


def _lists(
    schema: pa.Schema, count: int, for_users: bool, shared: Broadcast | Enclosed, batches: Batches
) -> Batches:
    if not shared.value:
        return
    items = _ids_and_vectors(pa.concat_tables(shared.value))
    for table in large_tables(batches):
        sides = _ids_and_vectors(table), items
        (owners, left), (others, right) = sides if for_users else sides[::-1]
        index = searchable(np.arange(len(right)), right)
        best = best_dot_products(left, index, empty(len(left)), min(count, len(right)))
        scores = products_at(left, right, best)  # the search rounds its own
        order = np.lexsort((-scores, best.row_of_entry))
        columns = [others.take(best.columns[order]), pa.array(scores[order])]
        entries = pa.StructArray.from_arrays(columns, ["other", "rating"])
        lists = pa.ListArray.from_arrays(best.starts.astype(np.int32), entries)
        yield pa.record_batch([owners, lists], schema=schema)


def _ids_and_vectors(table: pa.Table) -> tuple[pa.Array, Array]:
    ordered = table.sort_by("id").combine_chunks()
    flat = ordered["features"].chunk(0).flatten().to_numpy()
    return ordered["id"].chunk(0), flat.reshape(len(table), -1).copy()
