"""Delimited text, split into fields by Spark's CSV parser."""

import re
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.ingest.dialect import CLOCK, LONG_LINE, MAX_LINE, PADDING, Dialect, records
from trustrec_spark.jvm import files

UNCLOSED = "a quote is never closed"
_END = "\x7f"  # a field added to each line, which shows where the line ended and if within quotes
_CSV = {"escape": '"', "ignoreLeadingWhiteSpace": "true", "ignoreTrailingWhiteSpace": "true"}
_WORD = rf'((?:"[^"]*+")*+[^ \t]*+(?:[ \t]++{CLOCK}(?=[ \t]))?)[ \t]++'


def lines_of(
    spark: SparkSession, paths: list[str], separator: str, encoding: str, joined: bool
) -> DataFrame:
    """Each line as a `value`. They are `joined` into records where quotes hold line breaks."""
    if joined:
        return _whole_files(spark, paths, separator, encoding)
    return files.strict_reader(spark).text(paths, recursiveFileLookup=True)


def read(lines: DataFrame, layout: Dialect, widths: tuple[int, int], joined: bool) -> DataFrame:
    """`row`, `flaw`, whether it is `regular`, and what `cell` reads, for each line but blanks.

    Unless lines are `joined` into records, one that may need it has the flaw UNCLOSED. `widths`
    holds the number of columns, and of fields in a usual line, which may end in empty ones.
    """
    separator, width = layout.separator, max(widths)
    long = F.expr(f"octet_length(value) > {MAX_LINE} AND length(value) > {MAX_LINE}")
    value, row = F.col("value"), F.col("row")
    blank = rf'^(?:{re.escape(separator)}|""|[{PADDING}\ufeff\x1a])*+$'
    filled = (value.between("0", "z") & ~value.startswith(separator)) | ~value.rlike(blank)
    cut = F.expr(f"IF(octet_length(value) > {4 * MAX_LINE}, left(value, 200), value) AS row")
    lines = lines.where(long | filled).select(cut, long.alias("long"))

    # Most lines are ASCII with no quote and one field per column. Cutting them takes half the time.
    simple = F.expr("NOT long AND octet_length(row) = length(row) AND NOT contains(row, '\"')")
    simple = simple if separator == "\t" else simple & ~row.contains("\t")
    gap = rf" ++(?!{CLOCK}( |$))" if separator == " " else re.escape(separator)
    lines = lines.withColumn("parts", F.when(simple, F.split(F.trim(row), gap)))
    lines = lines.withColumn("plain", F.expr(f"coalesce(size(parts) = {widths[0]}, false)"))

    line = F.concat(F.expr("replace(row, '\ufeff')"), F.lit(separator + _END))
    line = F.when(F.expr("NOT plain AND NOT long"), line)
    if separator == " ":
        line, separator = F.regexp_replace(F.btrim(line, F.lit(PADDING)), _WORD, "$1\x1f"), "\x1f"
    schema = ", ".join(f"c{i} string" for i in range(width + 1))
    lines = lines.withColumn("fields", F.from_csv(line, schema, _CSV | {"sep": separator}))

    even = F.col(f"fields.c{width}").eqNullSafe(_END)
    final = F.expr(f"coalesce({', '.join(f'fields.c{i}' for i in range(width, -1, -1))})")
    unclosed = ~even & final.endswith(_END) & (final != _END)
    beyond = F.expr(" OR ".join(f"fields.c{i} != '{_END}'" for i in range(widths[0], width + 1)))
    cut_off = ~even & ~final.eqNullSafe(_END) & ~F.rtrim(row).endswith(separator)
    flaw = (
        F.when(F.col("plain"), None)
        .when(F.col("long"), LONG_LINE)
        .when(unclosed if joined else unclosed | row.contains('\\"'), UNCLOSED)
        .when(beyond | cut_off, "too many fields")
    )
    regular = (F.col("plain") | even).alias("regular")
    return lines.select("row", "plain", "parts", "fields", flaw.alias("flaw"), regular)


def cell(position: int) -> Column:
    """A field without its padding, or null where the row is too short."""
    field = f"fields.c{position}"
    trimmed = f"IF(contains({field}, '\u00a0'), btrim({field}, '{PADDING}'), trim({field}))"
    parsed = f"IF({field} = '{_END}', NULL, coalesce({trimmed}, ''))"
    return F.expr(f"IF(plain, trim(get(parts, {position})), {parsed})")


def _whole_files(spark: SparkSession, paths: list[str], separator: str, encoding: str) -> DataFrame:
    """Records, with one task per file, as only a file's start is sure to be outside quotes.

    Spark's own `multiLine` lets one stray quote swallow the rest of a file without a sign.
    Spark 4 decodes few encodings, so it hands over each byte as a Latin-1 character.
    """
    wide = encoding.startswith(("utf-16", "utf-32"))
    charset = re.sub("-(?=[lb]e)", "", encoding) if wide else "ISO-8859-1"
    reader = files.strict_reader(spark).options(
        multiLine=True, recursiveFileLookup=True, encoding=charset
    )
    lines = reader.csv(
        paths, "line string", sep="\x01\x02\x03\x04", quote="", maxCharsPerColumn=4 * MAX_LINE
    )

    def decode(batches: Iterator[pa.RecordBatch]) -> Iterator[str]:
        for batch in batches:
            for line in filter(None, batch["line"].to_pylist()):
                text = line if wide else line.encode("latin-1").decode(encoding, "replace")
                yield from text.removeprefix("\ufeff").removesuffix("\r").split("\r")

    def join(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        found = records(decode(batches), separator)
        while chunk := list(islice(found, 10_000)):
            yield pa.record_batch({"value": chunk})

    return lines.mapInArrow(join, "value string")
