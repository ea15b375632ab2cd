"""Dense integers turned back into the user's own ids."""

from itertools import chain

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.ingest.ids import BROADCAST_IDS
from trustrec_spark.schemas import Dataset
from trustrec_spark.shilling import findings
from trustrec_spark.store import Run
from trustrec_spark.store.tables import PUBLISHED

# A dense column of any table: whom it numbers, and its published name.
COLUMNS = {
    "user": ("user", "user_id"),
    "via": ("user", "via_users"),
    "truster": ("user", "truster"),
    "trustee": ("user", "trustee"),
    "path": ("user", "path"),
    "item": ("item", "item_id"),
    "because": ("item", "because_item_id"),
    "similar_item": ("item", "similar_item_id"),
    "other_item": ("item", "other_item_id"),
    "target_item": ("item", "target_item_id"),
}


def public_table(run: Run, name: str, top_n: int) -> DataFrame:
    """A stage's table as it is published. A list is cut to `top_n`."""
    stage = PUBLISHED[name]
    table, longest = run.table(stage, name), run.stages[stage]["sizes"][name]["longest"]
    table = table.drop(*findings.LISTS)  # held_back/ sums them up
    if "rank" in table.columns:
        table = table.where(F.col("rank") <= top_n)
    if name.endswith("_factors"):
        return with_ids(run.data(), table, columns={"id": (name.removesuffix("_factors"), "id")})
    if name == "trust":  # a path's ends are looked up anyway, and most paths have nothing else
        table = table.withColumn("path", F.expr("slice(path, 2, size(path) - 2)"))
        whole = F.concat(F.array("truster"), "path", F.array("trustee"))
        return with_ids(run.data(), table, longest - 2).withColumn("path", whole)
    return with_ids(run.data(), table, longest)


def with_ids(
    data: Dataset, table: DataFrame, longest: int = 0, columns: dict[str, tuple[str, str]] = COLUMNS
) -> DataFrame:
    """The table with ids for integers, and in a list the listed item's `title`, if there are any.

    No array in it has more than `longest` integers.
    """
    names, joined = table.columns, table
    result = {name: [F.col(name)] for name in names}
    listed = names[names.index("rank") + 1] if "rank" in names else None
    for name, kind in table.dtypes:
        if name not in columns:
            continue
        side, public = columns[name]
        ids, small = getattr(data, f"{side}s"), getattr(data.facts, f"{side}s") <= BROADCAST_IDS
        titled = name == listed and side == "item" and _has_titles(data)
        ids = ids.select(side, f"{side}_id", *(["title"] if titled else []))
        ids = F.broadcast(ids) if small else ids
        if kind == "int":
            joined, value = _look_up(joined, F.col(name), ids, f"{name}_found")
        elif small:
            joined, value = _by_position(joined, name, ids, longest)
        else:
            joined, value = _by_regrouping(table, joined, name, ids)
        result[name] = [value.alias(public), *([F.col("title")] if titled else [])]
    return joined.select(*chain(*result.values()))


def _has_titles(data: Dataset) -> bool:
    sources = data.facts.sources.values()
    return any("title" in source["understood"]["columns"] for source in sources)


def _look_up(table: DataFrame, key: Column, ids: DataFrame, label: str) -> tuple[DataFrame, Column]:
    nobody = -1 - F.pmod(F.hash(table.columns[0]), 2**30)  # unlike nulls, these spread evenly
    ids = ids.toDF(f"{label}_key", label, *ids.columns[2:])
    return table.join(ids, F.coalesce(key, nobody) == F.col(f"{label}_key"), "left"), F.col(label)


def _by_position(
    table: DataFrame, name: str, ids: DataFrame, longest: int
) -> tuple[DataFrame, Column]:
    """An array's ids by one join for each position. They all share one broadcast."""
    parts = [F.lit(None).cast(ids.schema[1].dataType)]
    for position in range(longest):
        table, part = _look_up(table, F.get(name, position), ids, f"{name}_{position}")
        parts.append(part)
    return table, F.when(F.isnotnull(name), F.slice(F.array(*parts), 2, F.size(name)))


def _by_regrouping(
    table: DataFrame, joined: DataFrame, name: str, ids: DataFrame
) -> tuple[DataFrame, Column]:
    """An array's ids by one join of its elements, so that the wide rows are shuffled only once."""
    keys, label = [table.columns[0], name], f"{name}_found"
    elements = table.select(keys).select("*", F.posexplode(name).alias("position", "element"))
    elements, found = _look_up(elements, F.col("element"), ids, label)
    in_order = F.array_sort(F.collect_set(F.struct("position", found))).getField(label)
    arrays = elements.groupBy(keys).agg(in_order.alias(label))
    empty = F.when(F.isnotnull(name), F.array())
    return joined.join(arrays, keys, "left"), F.coalesce(label, empty)
