"""What `--users` and `--items` say of each id: a title, categories and attributes."""

from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.ingest.ids import Numbering
from trustrec_spark.ingest.kinds import DESCRIPTIONS
from trustrec_spark.ingest.rows import Rows
from trustrec_spark.ingest.sizing import TableSize
from trustrec_spark.ingest.vocabulary import is_named
from trustrec_spark.schemas import VALUE_SEPARATOR

MOST_VALUES = 40  # of one attribute of one id
_TYPES = {"title": "string", "categories": "array<string>", "attributes": "map<string,string>"}
_CATEGORY = "(?i)^(category|categories|genres?)$"


def users(rows: Rows | None, numbering: Numbering) -> DataFrame:
    """The USERS table."""
    return _described(rows, numbering).selectExpr("number AS user", "id AS user_id", "attributes")


def items(rows: Rows | None, logs: list[DataFrame], numbering: Numbering) -> DataFrame:
    """The ITEMS table. Without `rows`, it has what the logs of events say of the items."""
    described = _described(rows, numbering)
    logs = [log for log in logs if set(DESCRIPTIONS) & set(log.columns)]
    if rows is None and logs:
        found = TableSize.of(numbering.size).settled(_from_logs(logs, numbering), "number")
        described = numbering.table.join(found, "number", "left")
    table = described.selectExpr("number AS item", "id AS item_id", *_TYPES)
    return table if rows is None else TableSize.of(rows.usable).settled(table, "item")


def _from_logs(logs: list[DataFrame], numbering: Numbering) -> DataFrame:
    """Each item's commonest value of each role, since a log has stray ones such as "damaged"."""
    parts = []
    for log in logs:
        types = dict(log.dtypes)
        texts = {
            role: F.concat_ws("|", role) if types[role].startswith("array") else F.col(role)
            for role in DESCRIPTIONS
            if role in types
        }
        values = F.array(*(F.trim(text.cast("string")) for text in texts.values()))
        entries = F.map_from_arrays(F.lit(list(texts)), values)
        numbered = numbering.attach(log, "item_id", "number")
        parts.append(numbered.select("number", F.explode(entries)).where("value != ''"))
    counts = reduce(DataFrame.union, parts).groupBy("number", "key", "value").count()
    title, categories, brand = (
        F.max(F.when(F.col("key") == role, F.struct("count", "value")))["value"]
        for role in DESCRIPTIONS
    )
    return counts.groupBy("number").agg(
        title.alias("title"),
        _as_list(categories).alias("categories"),
        F.when(brand.isNotNull(), F.create_map(F.lit("brand"), brand)).alias("attributes"),
    )


def _described(rows: Rows | None, numbering: Numbering) -> DataFrame:
    if rows is None:
        return numbering.table.withColumns({n: F.lit(None).cast(t) for n, t in _TYPES.items()})
    described = _tidied(numbering.attach(rows.kept, rows.source.kind.ids[0], "number"), rows)
    if rows.usable > numbering.count(rows.source.name):
        described = _one_row_each(described)
    described = described.withColumn("attributes", F.map_from_entries("attributes"))
    small = TableSize.of(rows.usable * 10).small
    return numbering.table.join(F.broadcast(described) if small else described, "number", "left")


def _tidied(frame: DataFrame, rows: Rows) -> DataFrame:
    """Each row's `number`, `title`, list of `categories` and entries of `attributes`."""
    types, entries = dict(frame.dtypes), F.col("attributes")
    title = F.col("title").cast("string") if "title" in types else F.lit(None).cast("string")
    categories = F.lit(None).cast("array<string>")
    if "categories" in types:
        categories = _as_list(F.col("categories"), types["categories"])
    if places := _long_layout(rows.understood["attributes"]):
        feature, value = (entries[place]["value"] for place in places)
        is_category = feature.rlike(_CATEGORY) & F.lit(rows.source.name == "items")
        categories = F.coalesce(categories, _as_list(F.when(is_category, value)))
        entry = F.struct(feature.alias("key"), value.alias("value"))
        entries = F.array(F.when(~is_category & (feature != ""), entry))
    return frame.select(
        "number",
        F.when(title != "", title).alias("title"),
        categories.alias("categories"),
        F.filter(entries, lambda entry: entry["value"] != "").alias("attributes"),
    )


def _long_layout(names: list[str]) -> tuple[int, int] | None:
    """Where the feature and its value are, in a table of `id, feature, value`."""
    for feature, value in ((0, 1), (1, 0)) if len(names) == 2 else ():
        if is_named(names[feature], "feature") and is_named(names[value], "value"):
            return feature, value
    return None


def _as_list(categories: Column, kind: str = "string") -> Column:
    if not kind.startswith("array"):
        categories = F.split(categories.cast("string"), "[|;,]")
    elif kind.startswith("array<array"):
        categories = F.flatten(categories)
    names = F.transform(categories, lambda name: F.trim(name.cast("string")))
    return F.array_except(names, F.expr("array('', '(no genres listed)', NULL)"))


def _one_row_each(described: DataFrame) -> DataFrame:
    """All the categories and values of an id's rows count. Of its titles, the last does."""
    values = F.slice(F.array_sort(F.collect_set("value")), 1, MOST_VALUES)
    attributes = (
        described.selectExpr("number", "inline(attributes)")
        .groupBy("number", "key")
        .agg(F.array_join(values, VALUE_SEPARATOR).alias("value"))
        .groupBy("number")
        .agg(F.array_sort(F.collect_list(F.struct("key", "value"))).alias("attributes"))
    )
    categories = F.array_distinct(F.flatten(F.array_sort(F.collect_set("categories"))))
    return (
        described.groupBy("number")
        .agg(F.max("title").alias("title"), categories.alias("categories"))
        .join(attributes, "number", "left")
    )
