"""Any input as a table with one column per role, its values still as they were written."""

from dataclasses import dataclass, replace
from functools import reduce

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, FractionalType, StringType

from trustrec_spark.ingest import dialect, formats
from trustrec_spark.ingest.columns import Places, choose, taken
from trustrec_spark.ingest.formats import Cells
from trustrec_spark.ingest.kinds import Input
from trustrec_spark.ingest.rivals import Sample
from trustrec_spark.ingest.understood import Understood
from trustrec_spark.ingest.values import flags

_ENTRIES = "array<struct<key:string,value:string>>"


@dataclass(frozen=True)
class Table:
    """`rows` has the roles, `row` for `shown`, any `flaw` in its layout, and any `attributes`."""

    rows: DataFrame
    sample: dict[str, list[str]]  # the first values of each role
    understood: Understood
    source: Input  # with the settings of the export that it is, if any
    columns: Sample  # the first values of every column
    places: Places
    small: bool  # whether one task is quickest

    @property
    def guess(self) -> str:
        """Where columns were taken by position, the first rows and how they were read."""
        return "" if self.columns.is_named else taken(self.columns, self.places)

    @property
    def shown(self) -> Column:
        """A row as it may be published: as it was written, or else the columns that were read."""
        read = (F.col(role).alias(name) for role, name in self.understood["columns"].items())
        return F.coalesce("row", F.to_json(F.struct(*read)))

    def with_examples(self, role: str) -> "Table":
        """The table with a role's sample extended by an example of each form in all its rows."""
        more = _examples(self.rows, F.col(role))
        return replace(self, sample=self.sample | {role: self.sample[role] + more})


def read(spark: SparkSession, given: str | DataFrame, source: Input, joined: bool = False) -> Table:
    """With `joined`, a quoted field of a text file may hold line breaks."""
    table = reduce(_union, map(_with_roles, formats.read(spark, given, source, joined)))
    return replace(table, source=replace(table.source, where=source.where))


def _union(one: Table, other: Table) -> Table:
    """Files with different headers. A column that one lacks gets its usual value."""
    sample = {k: one.sample.get(k, []) + other.sample.get(k, []) for k in one.sample | other.sample}
    usual = {"quantity": "1", "weight": "1", "event_type": "purchase"}
    left, right = (
        t.rows.withColumns({r: F.lit(usual[r]) for r in usual.keys() & sample - t.sample.keys()})
        for t in (one, other)
    )
    understood = one.understood.copy()
    understood["layouts"] = understood.get("layouts", 1) + 1
    understood["columns"] = other.understood["columns"] | one.understood["columns"]
    understood["joined"] &= other.understood["joined"]
    rows = left.unionByName(right, allowMissingColumns=True)
    return replace(one, rows=rows, sample=sample, understood=understood)


def _with_roles(cells: Cells) -> Table:
    sample, cell = cells.sample, cells.cell
    source = cells.source.with_header(sample.names or [])
    places = choose(sample, source)
    spare, value = sample.spare(places), source.kind.value
    if value and value not in places | source.set_columns and sample.is_named and not source.export:
        # In a sorted file, the first rows show one side of a 0/1 column.
        for i in spare:
            if len(flags(sample.columns[i])) == 1 and len(sample.columns[i]) >= 100:
                sample.columns[i] += _examples(cells.rows, cell(i))
                places = choose(sample, source)
    placeholders = getattr(source.settings, "placeholders", None) or ()
    picked = {role: _first_filled(cells, own, role, placeholders) for role, own in places.items()}
    understood = cells.understood.copy()
    if source.name in ("users", "items", "item list"):
        attributes = {sample.label(i): i for i in spare if not sample.names or sample.names[i]}
        entries = [F.struct(F.lit(k), cell(i).cast("string")) for k, i in attributes.items()]
        picked["attributes"] = F.array(*entries).cast(_ENTRIES)
        understood["attributes"], spare = list(attributes), []
    picked["row"] = _before_unread(cells, min(spare)) if spare else F.col("row")
    rows = _by_element(cells, places).select(*(c.alias(n) for n, c in picked.items()), "flaw")
    labels = {role: " or ".join(map(sample.label, own)) for role, own in places.items()}
    understood["columns"] = {role: labels[role] for role in source.kind.roles if role in labels}
    understood["unread"] = list(map(sample.label, spare))
    if source.export:
        understood["export"] = source.export.name
    values = {role: _sampled(sample, own, placeholders) for role, own in places.items()}
    return Table(rows, values, understood, source, sample, places, cells.small)


def _first_filled(cells: Cells, own: list[int], role: str, placeholders: tuple[str, ...]) -> Column:
    """A role's value. One column keeps its type, and several are read as text."""
    first = cells.fields[own[0]] if cells.fields else None
    if role == "categories" and first and first.array and first.path == first.array.path:
        return first.array.column
    values, empty = [], ("", *placeholders) if len(own) > 1 else placeholders
    for i in own:
        value, kind = cells.cell(i), cells.fields[i].type if cells.fields else StringType()
        if len(own) > 1 or isinstance(kind, StringType):
            value = _as_text(value, kind)
            value = F.when(~value.isin(*empty), value) if empty else value
        values.append(value)
    return F.coalesce(*values) if len(values) > 1 else values[0]


def _as_text(value: Column, kind: DataType) -> Column:
    """pandas saves a column of ids that has gaps as floats, with NaN in the gaps."""
    text = value.cast("string")
    if not isinstance(kind, FractionalType):
        return text
    whole = F.when(value % 1 == 0, value.cast("decimal(38)").cast("string"))
    return F.when(~F.isnan(value), F.coalesce(whole, text))


def _sampled(sample: Sample, own: list[int], placeholders: tuple[str, ...]) -> list[str]:
    rows = zip(*(sample.columns[i] for i in own), strict=False)
    return [next((v for v in row if v and v not in placeholders), "") for row in rows]


def _by_element(cells: Cells, places: Places) -> DataFrame:
    """A row for each element of the array that a role lies in. An empty one keeps its row."""
    columns = [i for role, own in places.items() if role != "categories" for i in own]
    used = [cells.fields[i] for i in columns if cells.fields]
    arrays = {field.array.path: field.array for field in used if field.array}
    if len(arrays) > 1:
        raise cells.source.error(f"its columns lie in different arrays, {' and '.join(arrays)}")
    rows = cells.rows
    for array in arrays.values():
        rows = rows.withColumn(array.element, F.explode_outer(array.column))
    return rows


def _before_unread(cells: Cells, leading: int) -> Column:
    """An unread column can hold anything, such as an address, so it must not be published.

    Where a line has too many fields or too few, only the `leading` ones are sure to be read ones.
    """
    separator = cells.understood.get("separator")
    start = F.substring_index("row", separator, leading) if separator else F.lit("")
    if separator == " ":
        start = F.array_join(F.slice(F.split(F.trim("row"), r"\s+"), 1, leading), " ")
    return F.when(~F.col("regular"), start)


def _examples(rows: DataFrame, column: Column) -> list[str]:
    """One value for each way of writing one, and for each day and month that a date starts with."""
    value = F.substring(column.cast("string"), 1, 60)
    start = F.regexp_extract(value, r"^\d\d?([-/.]\d\d?[-/.])?", 0)
    form = F.regexp_replace(F.translate(value, "123456789", "0" * 9), r"\p{L}", "a")
    found = rows.groupBy(start, form).agg(F.min(value).alias("example"), F.count("*").alias("rows"))
    commonest = found.orderBy(F.desc("rows"), "example").head(5 * dialect.SAMPLE_ROWS)
    return [row.example or "" for row in commonest]
