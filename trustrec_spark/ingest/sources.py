"""What an input can be: a path, a table in a catalog or a folder, or a DataFrame."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from trustrec_spark.config.inputs import FileSettings
from trustrec_spark.errors import InputError
from trustrec_spark.ingest.kinds import Input
from trustrec_spark.ingest.storage import Files, reading
from trustrec_spark.jvm import files
from trustrec_spark.jvm.process import make_active

Given = str | os.PathLike[str] | DataFrame
TABLE = "table:"


def checked(name: str, given: Any) -> str | DataFrame:
    """An argument from Python, as text or as a DataFrame that can be read whole."""
    if isinstance(given, str | os.PathLike):
        return os.fspath(given)
    if not isinstance(given, DataFrame):
        kind = f"{type(given).__module__}.{type(given).__name__}".removeprefix("builtins.")
        raise InputError(
            f"{name} is a {kind}. Give one path or glob, 'table:NAME', or a Spark "
            "DataFrame, such as spark.createDataFrame makes from pandas or a list."
        )
    if given.isStreaming:
        raise InputError(f"{name} is a stream. Read it with spark.read, not spark.readStream.")
    return given


def is_path(given: Given) -> bool:
    return not isinstance(given, DataFrame) and not os.fspath(given).startswith(TABLE)


def location(given: Given) -> str:
    """Where an input is, fit to be shown."""
    return "DataFrame" if isinstance(given, DataFrame) else files.redact(os.fspath(given))


def from_catalog(spark: SparkSession, given: str, source: Input) -> DataFrame:
    with _opening(
        spark, source, "Name it as catalog.database.table, in a session that has its catalog"
    ):
        return files.strict_reader(spark).table(given.removeprefix(TABLE))


def from_folder(spark: SparkSession, path: str, form: str, source: Input) -> DataFrame:
    """A Delta or Iceberg table's live rows."""
    cure = (
        f"A table in {form} format needs a session that is set up for it, with {form}'s jar for "
        f"Spark {spark.version}. Where {form} has released none yet, use an older Spark. "
        "Give a table that a catalog keeps as table:NAME"
    )
    with _opening(spark, source, cure):
        return files.strict_reader(spark).format(form.lower()).load(files.absolute(spark, path))


@contextmanager
def _opening(spark: Any, source: Input, cure: str) -> Iterator[None]:
    make_active(spark)
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        cause = str(getattr(error, "java_exception", error)).strip().split("\n")[0].split(". ")[0]
        raise source.error(f"Spark cannot open it ({files.redact(cause)[:300]}). {cure}") from None


def listing(spark: SparkSession, name: str, given: Given) -> Any:
    """What changes when the input does: its files, or a table's snapshot. None if nothing shows."""
    if isinstance(given, DataFrame):
        return None
    given, source = os.fspath(given), Input(name, location(given), FileSettings())
    with reading(source):
        if is_path(given):
            return Files(spark, given, source).listing
        from_catalog(spark, given, source)
        table = given.removeprefix(TABLE)
        facts = {row[0]: row[1] for row in spark.sql(f"DESCRIBE TABLE EXTENDED {table}").collect()}
        provider = str(facts.get("Provider")).lower()
        if provider == "iceberg":
            return [table, _iceberg_snapshot(spark, table), spark.table(table).dtypes]
        if provider == "delta":  # a catalog may forbid listing its table's files
            commit = spark.sql(f"DESCRIBE HISTORY {table} LIMIT 1")
            return [table, *commit.selectExpr("version", "unix_micros(timestamp)").collect()[0]]
        return None


def _iceberg_snapshot(spark: SparkSession, table: str) -> Any:
    """The snapshot that is read: that of the name's branch or tag, or of the session's branch."""
    references = ["main", spark.conf.get("spark.wap.branch", None)]
    if match := re.fullmatch(r"(.*)\.`?(branch|tag|snapshot_id|at_timestamp)_([^`]*)`?", table):
        table, references = match[1], [match[3], *references]
    rows = spark.table(f"{table}.refs").collect()
    return sorted([row.name, row.snapshot_id] for row in rows if row.name in references)


@contextmanager
def unchanged(spark: SparkSession, inputs: Mapping[str, str | DataFrame]) -> Iterator[None]:
    """Stops if files change meanwhile, which also explains any other failure to read them.

    A table's reader keeps to one snapshot by itself.
    """
    watched = {}
    for name, given in inputs.items():
        if isinstance(given, str) and is_path(given):
            with reading(source := Input(name, location(given), FileSettings())):
                if not (found := Files(spark, given, source)).table_format:
                    watched[name] = given, source, found.listing

    def check() -> None:
        for name, (path, source, before) in watched.items():
            if listing(spark, name, path) != before:
                raise source.error("it changed while it was read. Run again when it is complete")

    try:
        yield
    except Exception:
        check()
        raise
    check()
