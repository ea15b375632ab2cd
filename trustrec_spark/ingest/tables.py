"""Any input as a table with one column per role, its values still as they were written."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from statistics import mode
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark import files
from trustrec_spark.ingest import dialect, sources, text
from trustrec_spark.ingest.columns import choose, has_names, taken
from trustrec_spark.ingest.dialect import Dialect
from trustrec_spark.ingest.kinds import Input
from trustrec_spark.ingest.storage import Files
from trustrec_spark.ingest.values import flags, is_number
from trustrec_spark.schemas import empty

_HEAD_BYTES = 4096
_SMALL_BYTES = 4 * 2**20
_CORRUPT = "_corrupt_record"
_ENTRIES = "array<struct<key:string,value:string>>"


@dataclass(frozen=True)
class Table:
    """`rows` has the roles, `row` to show, any `flaw` in its layout, and any `attributes`."""

    rows: DataFrame
    sample: dict[str, list[str]]  # the first values of each role
    understood: dict[str, Any]
    guess: str  # where columns were taken by position, the first rows and how they were read
    unread: dict[str, list[str]]  # the first values of each column that has no role
    small: bool = False  # whether one task is quickest

    def with_examples(self, role: str) -> "Table":
        """The table with a role's sample extended by an example of each form in all its rows."""
        more = _examples(self.rows, F.col(role))
        return replace(self, sample=self.sample | {role: self.sample[role] + more})


def read(spark: SparkSession, given: str | DataFrame, source: Input, joined: bool = False) -> Table:
    """With `joined`, a quoted field of a text file may hold line breaks."""
    if isinstance(given, DataFrame):
        return _from_frame(given, source, "DataFrame")
    if not sources.is_path(given):
        return _from_frame(sources.from_catalog(spark, given, source), source, "table")
    found = Files(spark, given, source)
    if form := found.table_format:
        return _from_frame(sources.from_folder(spark, given, form, source), source, form)
    head = found.head(found.names[0], 100)
    if head.startswith(b"PAR1") or any(name.endswith(".parquet") for name in found.names):
        table = _from_frame(_parquet(spark, found, source), source, "Parquet")
    elif re.match(rb'(\xef\xbb\xbf)?\s*\{[ \t]*"', head):
        table = _from_frame(_json(spark, found, source), source, "JSON lines")
    else:
        table = _from_text(spark, found, source, joined)
    understood = {"files": len(found.names), **table.understood}
    return replace(table, understood=understood, small=sum(found.sizes.values()) < _SMALL_BYTES)


def _from_frame(frame: DataFrame, source: Input, form: str) -> Table:
    """A table whose columns have names and types already."""
    if source.name == "lists" and ("recommendations", "array<struct") in [
        (n, t[:12]) for n, t in frame.dtypes
    ]:
        frame = frame.select("*", F.inline("recommendations"))  # as MLlib gives them
    places = {f"c{i}": name for i, name in enumerate(frame.columns)}
    frame = frame.toDF(*places)
    bad = next((F.col(c) for c, name in places.items() if name == _CORRUPT), F.lit(None))
    places = {c: name for c, name in places.items() if name != _CORRUPT}
    if not places:
        raise source.error("it has no columns")
    texts = [F.expr(f"left(string({c}), 200)") for c in places]
    first = frame.select(*texts).head(dialect.SAMPLE_ROWS // 5)
    columns = [[row[i] or "" for row in first] for i in range(len(places))]
    row = F.coalesce(bad, F.to_json(F.struct(*(F.col(c).alias(n) for c, n in places.items()))))
    flaw = F.when(F.length(bad) > dialect.MAX_LINE, dialect.LONG_LINE)
    flaw = flaw.when(bad.isNotNull(), "it is not JSON")
    rows = frame.withColumns({"row": row, "flaw": flaw, "regular": bad.isNull()})
    cells, names = list(map(F.col, places)), list(places.values())
    table = _table(rows, cells.__getitem__, names, columns, source, {"format": form})
    return replace(table, small=len(first) < dialect.SAMPLE_ROWS // 5)


def _parquet(spark: SparkSession, found: Files, source: Input) -> DataFrame:
    found.stop_if_in_table()
    return _with_folders(spark, found, source, lambda r: r.parquet(*found.paths, mergeSchema=True))


def _json(spark: SparkSession, found: Files, source: Input) -> DataFrame:
    """Every value as text, so that ids stay as written, in the columns' order in the first line."""
    options = {"primitivesAsString": True, "columnNameOfCorruptRecord": _CORRUPT}
    frame = _with_folders(spark, found, source, lambda r: r.json(found.paths, **options))
    order = []
    with suppress(ValueError):
        order = list(json.loads(found.head(found.names[0], dialect.MAX_LINE).split(b"\n")[0]))
    names = dict.fromkeys(name for name in [*order, *frame.columns] if name in frame.columns)
    return frame.select(*(f"`{name.replace('`', '``')}`" for name in names))


def _with_folders(
    spark: SparkSession, found: Files, source: Input, load: Callable[[Any], DataFrame]
) -> DataFrame:
    """The files, with folders like day=2024-01-31 as columns. A copy of the session reads them."""
    keys = found.keys
    if len(keys) > 1:  # Spark would silently read only some of them
        two = files.redact(" and ".join(list(keys.values())[:2]))
        raise source.error(f"{two} lie below different KEY=VALUE folders. Lay them out alike")
    copy = SparkSession(spark.sparkContext, spark._jsparkSession.cloneSession())
    copy.conf.set("spark.sql.legacy.parquet.nanosAsLong", "true")  # as pandas writes times
    copy.conf.set("spark.sql.sources.partitionColumnTypeInference.enabled", "false")  # user_id=007
    reader = files.strict_reader(copy).option("recursiveFileLookup", not any(keys))
    frame = load(reader.option("basePath", found.base) if found.base else reader)
    return empty(spark, frame.schema).union(frame)


def _from_text(spark: SparkSession, found: Files, source: Input, joined: bool) -> Table:
    """Files with the same header are read together. One without a header is like the first."""

    for key in {key for keys in found.keys for key in keys}:
        if "event_type" in source.kind.roles and source.candidates("event_type", [key]):
            raise source.error(
                f"its folders name the {key}. Save that as a column, or save it as Parquet"
            )

    def lines(name: str, size: int) -> list[str]:
        head, file = found.head(name, size), replace(source, where=files.redact(name))
        return dialect.sample_lines(head, len(head) < size, file)

    def sample(name: str) -> list[str]:
        start = lines(name, 16 * _HEAD_BYTES)
        enough = len(start) > dialect.MAX_TITLE_LINES
        return start if enough else lines(name, 4 * dialect.MAX_LINE + 4)

    with ThreadPoolExecutor(8) as pool:
        heads = dict(
            zip(found.names, pool.map(lambda n: lines(n, _HEAD_BYTES), found.names), strict=True)
        )
    lead = next((name for name, head in heads.items() if any(head)), found.names[0])
    samples = {lead: sample(lead)}
    usual = dialect.sniff(samples[lead], source)
    groups, skipped = defaultdict(list), set(usual.skipped)
    for name, head in heads.items():
        same = name == lead or (usual.header and usual.skipped == tuple(head[: len(usual.skipped)]))
        own = usual if same else dialect.find_header(head or sample(name), source) or usual
        groups[own.separator, own.header].append(name)
        skipped.update(own.skipped)

    tables, encoding = [], source.settings.encoding
    joined = joined or encoding != "utf-8"
    for (separator, header), names in groups.items():
        layout = dialect.Dialect(separator, header, tuple(sorted(skipped)))
        first: list[list[str]] = []
        for name in names[:20]:
            if len(first) < dialect.SAMPLE_ROWS // 10:
                first += dialect.sample_rows(samples.get(name) or sample(name), layout)
        columns = dialect.sample_columns(first, layout)
        paths = found.paths if len(groups) == 1 else [files.literal(name) for name in names]
        spanning = joined or any("\n" in cell for row in first for cell in row)
        part = source if len(groups) == 1 else replace(source, where=files.redact(names[0]))
        choose(list(header) if header else None, columns, part)  # too wide a table is slow to plan
        widths = len(columns), min(mode([len(row) for row in first] or [0]), len(columns) + 20)
        lines_read = text.lines_of(spark, paths, separator, encoding, spanning)
        rows = text.read(_without_headers(lines_read, layout, len(names)), layout, widths, spanning)
        understood = {"format": "text", "separator": separator, "header": bool(header)}
        understood |= {"encoding": encoding, "joined": spanning}
        understood["title_lines"] = len(list(filter(None, usual.skipped))) - bool(usual.header)
        tables.append(_table(rows, text.cell, header and list(header), columns, part, understood))
    return reduce(_union, tables)


def _without_headers(lines: DataFrame, layout: Dialect, file_count: int) -> DataFrame:
    """The lines but for titles and headers. A header of numbers, like 0,1,2, can recur as data."""
    skipped = F.col("value").isin(*layout.skipped, *(f"\ufeff{line}" for line in layout.skipped))
    kept = lines.where(~skipped)
    for line in layout.skipped:
        cells = dialect.split(line, layout.separator)
        if len(cells) > 1 and all(map(is_number, cells)):
            alike = F.col("value").isin(line, f"\ufeff{line}")
            copies = max(lines.where(alike).count() - file_count, 0)
            kept = kept.union(lines.sparkSession.range(copies).select(F.lit(line)))
    return kept


def _union(one: Table, other: Table) -> Table:
    """Files with different headers. A column that one lacks gets its usual value."""
    sample = {k: one.sample.get(k, []) + other.sample.get(k, []) for k in one.sample | other.sample}
    usual = {"quantity": "1", "weight": "1", "event_type": "purchase"}
    left, right = (
        t.rows.withColumns({r: F.lit(usual[r]) for r in usual.keys() & sample - t.sample.keys()})
        for t in (one, other)
    )
    understood = one.understood | {"layouts": one.understood.get("layouts", 1) + 1}
    understood["columns"] = other.understood["columns"] | one.understood["columns"]
    understood["joined"] &= other.understood["joined"]
    rows = left.unionByName(right, allowMissingColumns=True)
    return Table(rows, sample, understood, one.guess, other.unread | one.unread)


def _table(
    rows: DataFrame,
    cell: Callable[[int], Column],
    names: Any,
    columns: list[list[str]],
    source: Input,
    understood: dict[str, Any],
) -> Table:
    places = choose(names, columns, source)
    spare = [i for i in range(len(columns)) if i not in places.values()]
    if source.kind.value and source.kind.value not in places | source.told and has_names(names):
        # In a sorted file, the first rows show one side of a 0/1 column.
        for i in (i for i in spare if len(flags(columns[i])) == 1 and len(columns[i]) >= 100):
            columns[i] = columns[i] + _examples(rows, cell(i))
            places = choose(names, columns, source)
    labels = [names[i] if names and names[i] else f"column {i + 1}" for i in range(len(columns))]
    picked = [cell(i).alias(role) for role, i in places.items()]
    if source.name in ("users", "items"):
        attributes = {labels[i]: i for i in spare if not names or names[i]}
        entries = [F.struct(F.lit(k), cell(i).cast("string")) for k, i in attributes.items()]
        picked.append(F.array(*entries).cast(_ENTRIES).alias("attributes"))
        understood["attributes"], spare = list(attributes), []
    sample = {role: columns[i] for role, i in places.items()}
    understood["columns"] = {r: labels[places[r]] for r in source.kind.roles if r in places}
    understood["unread"] = [labels[i] for i in spare]
    guess = "" if has_names(names) else taken(columns, places)
    row = F.col("row")
    if spare:
        read = F.struct(*(cell(i).alias(labels[i]) for i in sorted(places.values())))
        row = _without_unread(read, understood.get("separator"), leading=min(spare))
    if spare and source.name == "item list":
        picked.append(F.xxhash64(*(cell(i).cast("string") for i in spare)).alias("unread_hash"))
    unread = {labels[i]: columns[i] for i in spare}
    return Table(rows.select(*picked, row.alias("row"), "flaw"), sample, understood, guess, unread)


def _without_unread(read: Column, separator: str | None, leading: int) -> Column:
    """A row as it may be published. An unread column can hold anything, such as an address.

    Where a line has too many fields or too few, only the `leading` ones are sure to be read ones.
    """
    start = F.substring_index("row", separator, leading) if separator else F.lit("")
    if separator == " ":
        start = F.array_join(F.slice(F.split(F.trim("row"), r"\s+"), 1, leading), " ")
    return F.when(F.col("regular"), F.to_json(read)).otherwise(start)


def _examples(rows: DataFrame, column: Column) -> list[str]:
    """One value for each way of writing one, and for each day and month that a date starts with."""
    value = F.substring(column.cast("string"), 1, 60)
    start = F.regexp_extract(value, r"^\d\d?([-/.]\d\d?[-/.])?", 0)
    form = F.regexp_replace(F.translate(value, "123456789", "0" * 9), r"\p{L}", "a")
    found = rows.groupBy(start, form).agg(F.min(value).alias("example"), F.count("*").alias("rows"))
    commonest = found.orderBy(F.desc("rows"), "example").head(5 * dialect.SAMPLE_ROWS)
    return [row.example or "" for row in commonest]
