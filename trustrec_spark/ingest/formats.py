"""Each format's rows with their cells as they were written, before any column has a role."""

import json
import re
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from statistics import mode
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.ingest import dialect, nested, sources, text
from trustrec_spark.ingest.dialect import Dialect
from trustrec_spark.ingest.kinds import Input
from trustrec_spark.ingest.rivals import Sample
from trustrec_spark.ingest.storage import Files
from trustrec_spark.ingest.understood import Understood
from trustrec_spark.ingest.values import is_number
from trustrec_spark.jvm import files
from trustrec_spark.jvm.process import cloned_session
from trustrec_spark.schemas import empty

MAX_COLUMNS = 2000
_HEAD_BYTES = 4096
_SMALL_BYTES = 4 * 2**20
_CORRUPT = "_corrupt_record"


@dataclass(frozen=True)
class Cells:
    """`rows` has `row` as read, any `flaw` in its layout, and whether that is `regular`."""

    rows: DataFrame
    cell: Callable[[int], Column]
    sample: Sample
    understood: Understood
    source: Input
    fields: list[nested.Field] = field(default_factory=list)  # of a typed table; none for text
    small: bool = False  # whether one task is quickest


def read(spark: SparkSession, given: str | DataFrame, source: Input, joined: bool) -> list[Cells]:
    """One part for each layout among the files. With `joined`, quotes may hold line breaks."""
    if isinstance(given, DataFrame):
        return [_from_frame(given, source, "DataFrame")]
    if not sources.is_path(given):
        return [_from_frame(sources.from_catalog(spark, given, source), source, "table")]
    found = Files(spark, given, source)
    if form := found.table_format:
        return [_from_frame(sources.from_folder(spark, given, form, source), source, form)]
    head = found.head(found.names[0], 100)
    if head.startswith(b"PAR1") or any(name.endswith(".parquet") for name in found.names):
        parts = [_from_frame(_parquet(spark, found, source), source, "Parquet")]
    elif re.match(rb'(\xef\xbb\xbf)?\s*\{[ \t]*"', head):
        parts = [_from_frame(_json(spark, found, source), source, "JSON lines")]
    else:
        parts = _from_text(spark, found, source, joined)
    small, count = sum(found.sizes.values()) < _SMALL_BYTES, Understood(files=len(found.names))
    return [replace(part, understood=count | part.understood, small=small) for part in parts]


def _from_frame(frame: DataFrame, source: Input, form: str) -> Cells:
    """A table whose columns have names and types already. An array shows its first element."""
    listed = dict(frame.dtypes).get("recommendations", "")
    if source.name == "lists" and listed.startswith("array<struct"):
        frame = frame.select("*", F.inline("recommendations")).drop("recommendations")  # MLlib's
    outer = [
        nested.Field(each.name, each.dataType, F.col(f"c{i}"))
        for i, each in enumerate(frame.schema.fields)
    ]
    frame = frame.toDF(*(f"c{i}" for i in range(len(outer))))
    bad = next((each.column for each in outer if each.path == _CORRUPT), F.lit(None))
    outer = [each for each in outer if each.path != _CORRUPT]
    if not outer:
        raise source.error("it has no columns")
    asked = [name for names in source.set_columns.values() for name in names]
    by_element = source.name not in ("users", "items")
    fields = [inner for each in outer for inner in nested.fields(each, asked, by_element)]
    _stop_if_too_wide(len(fields), source)
    arrays = {each.array.element: F.get(each.array.column, 0) for each in fields if each.array}
    frame = frame.withColumns(arrays) if arrays else frame
    texts = [F.substring(each.column.cast("string"), 1, 200) for each in fields]
    first = frame.select(*texts).head(dialect.SAMPLE_ROWS // 5)
    columns = [[row[i] or "" for row in first] for i in range(len(fields))]
    row = F.coalesce(bad, F.to_json(F.struct(*(each.column.alias(each.path) for each in outer))))
    flaw = F.when(F.length(bad) > dialect.MAX_LINE, dialect.LONG_LINE)
    flaw = flaw.when(bad.isNotNull(), "it is not JSON")
    rows = frame.withColumns({"row": row, "flaw": flaw, "regular": bad.isNull()})
    sample = Sample([each.path for each in fields], columns)
    small = len(first) < dialect.SAMPLE_ROWS // 5
    return Cells(rows, lambda i: fields[i].column, sample, {"format": form}, source, fields, small)


def _stop_if_too_wide(width: int, source: Input) -> None:
    if width > MAX_COLUMNS:
        raise source.error(f"it has {width:,} columns, and the limit is {MAX_COLUMNS:,}")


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
    copy = cloned_session(spark)
    copy.conf.set("spark.sql.legacy.parquet.nanosAsLong", "true")  # as pandas writes times
    copy.conf.set("spark.sql.sources.partitionColumnTypeInference.enabled", "false")  # user_id=007
    reader = files.strict_reader(copy).option("recursiveFileLookup", not any(keys))
    frame = load(reader.option("basePath", found.base) if found.base else reader)
    return empty(spark, frame.schema).union(frame)


def _from_text(spark: SparkSession, found: Files, source: Input, joined: bool) -> list[Cells]:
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

    parts, encoding = [], source.settings.encoding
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
        _stop_if_too_wide(len(columns), part)
        widths = len(columns), min(mode([len(row) for row in first] or [0]), len(columns) + 20)
        lines_read = text.lines_of(spark, paths, separator, encoding, spanning)
        rows = text.read(_without_headers(lines_read, layout, len(names)), layout, widths, spanning)
        understood: Understood = {"format": "text", "separator": separator, "header": bool(header)}
        understood |= {"encoding": encoding, "joined": spanning}
        understood["title_lines"] = len(list(filter(None, usual.skipped))) - bool(usual.header)
        named = Sample(list(header) if header else None, columns)
        parts.append(Cells(rows, text.cell, named, understood, part))
    return parts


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
