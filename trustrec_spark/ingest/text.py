"""Delimited text, read by Spark into rows of fields."""

import re
from collections.abc import Iterator
from itertools import islice

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.ingest.dialect import Dialect
from trustrec_spark.ingest.quoting import (
    BACKSLASHED,
    DOUBLED,
    ESCAPED,
    LONG_LINE,
    MAX_LINE,
    PADDING,
    Grammar,
)

UNCLOSED = "a quote is never closed"


def read(
    spark: SparkSession,
    paths: list[str],
    layout: Dialect,
    width: int,
    encoding: str,
    spanning: bool,
) -> DataFrame:
    """`row`, `fields` and `flaw` for each record that is not blank, a header or a title."""
    grammar, row = Grammar(layout.separator), F.col("row")
    if spanning or encoding != "utf-8":
        records = _whole_files(spark, paths, grammar, encoding)
    else:
        records = spark.read.text(paths, recursiveFileLookup=True).select(
            F.col("value").alias("row")
        )
    records = records.where(
        ~row.rlike(grammar.blank) & ~F.btrim(row, F.lit("\ufeff")).isin(*layout.skipped)
    )
    line, quoted = F.btrim(row, F.lit(" \ufeff")), row.contains('"')
    closed = F.concat(line, F.lit(layout.separator))
    fields = F.transform(F.regexp_extract_all(closed, F.lit(grammar.field), 1), _unquote)
    records = records.withColumn(
        "fields", F.when(quoted, fields).otherwise(F.split(line, grammar.gap))
    )
    surplus = F.trim(F.array_join(F.slice("fields", width + 1, MAX_LINE), ""))
    flaw = (
        F.when((F.octet_length(row) > MAX_LINE) & (F.length(row) > MAX_LINE), LONG_LINE)
        .when(quoted & line.rlike(grammar.unclosed), UNCLOSED)
        .when((F.size("fields") > width) & (surplus != ""), "too many fields")
    )
    return records.select("row", "fields", flaw.alias("flaw"))


def cell(position: int) -> Column:
    """A field without its padding, or null where the row is too short."""
    return F.btrim(F.get("fields", position), F.lit(PADDING))


def _unquote(field: Column) -> Column:
    field = F.btrim(field, F.lit(PADDING))
    inner = field.substr(F.lit(2), F.length(field) - 2)
    return (
        F.when(field.rlike(f"^{DOUBLED}$"), F.replace(inner, F.lit('""'), F.lit('"')))
        .when(field.rlike(f"(?s)^{ESCAPED}$"), F.regexp_replace(inner, BACKSLASHED, "$1"))
        .otherwise(field)
    )


def _whole_files(
    spark: SparkSession, paths: list[str], grammar: Grammar, encoding: str
) -> DataFrame:
    """Records, with one task per file, as only a file's start is sure to be outside quotes.

    Spark 4 decodes few encodings, so it hands over each byte as a Latin-1 character.
    """
    wide = encoding.startswith(("utf-16", "utf-32"))
    charset = re.sub("-(?=[lb]e)", "", encoding) if wide else "ISO-8859-1"
    reader = spark.read.options(multiLine=True, recursiveFileLookup=True, encoding=charset)
    lines = reader.csv(paths, "line string", sep="\x01\x02\x03\x04", quote="")

    def decode(batches: Iterator[pa.RecordBatch]) -> Iterator[str]:
        for batch in batches:
            for line in filter(None, batch["line"].to_pylist()):
                text = line if wide else line.encode("latin-1").decode(encoding, "replace")
                yield from text.removeprefix("\ufeff").removesuffix("\r").split("\r")

    def join(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        records = grammar.records(decode(batches))
        while chunk := list(islice(records, 10_000)):
            yield pa.record_batch({"row": chunk})

    return lines.mapInArrow(join, "row string")
