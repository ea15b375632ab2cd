"""Dense integers turned back into the user's own ids."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.store import Run

# For each published table: the stage that made it, and what its dense columns are and become.
TABLES: dict[str, tuple[str, dict[str, tuple[str, str]]]] = {
    "recommendations": (
        "recommend",
        {"user": ("user", "user_id"), "item": ("item", "item_id"), "via": ("user", "via_users")},
    ),
    "trust": ("trust", {name: ("user", name) for name in ("truster", "trustee", "path")}),
    "similar_items": (
        "recommend",
        {"item": ("item", "item_id"), "similar_item": ("item", "similar_item_id")},
    ),
    "suspects": (
        "shilling",
        {"user": ("user", "user_id"), "target_item": ("item", "target_item_id")},
    ),
    "user_factors": ("pmf", {"id": ("user", "id")}),
    "item_factors": ("pmf", {"id": ("item", "id")}),
    "rejected": ("ingest", {}),
}


def public_table(run: Run, name: str) -> DataFrame:
    """A stage's table with ids for integers. A short array takes one join for each position."""
    stage, dense = TABLES[name]
    table = joined = run.table(stage, name)
    result = {column: F.col(column) for column in table.columns}
    nobody = -1 - F.col(table.columns[0])  # unlike nulls, these spread over the partitions

    def look_up(key: Column, kind: str, label: str) -> Column:
        nonlocal joined
        ids = run.table("ingest", f"{kind}s").selectExpr(
            f"{kind} AS {label}_key", f"{kind}_id AS {label}"
        )
        joined = joined.join(ids, F.coalesce(key, nobody) == F.col(f"{label}_key"), "left")
        return F.col(label)

    for column, (kind, public) in dense.items():
        if table.schema[column].dataType.typeName() == "array":
            longest = table.agg(F.max(F.size(column))).collect()[0][0] or 0
            positions = range(max(longest, 1))
            parts = [look_up(F.get(column, at), kind, f"{column}_{at}") for at in positions]
            value = F.when(F.isnotnull(column), F.slice(F.array(*parts), 1, F.size(column)))
        else:
            value = look_up(F.col(column), kind, f"{column}_0")
        result[column] = value.alias(public)
    return joined.select(*result.values())
