"""Reading one run's folder."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.config import Settings
from trustrec_spark.config.loader import keys
from trustrec_spark.errors import DamagedRun, InputError
from trustrec_spark.jvm import files, threads
from trustrec_spark.runs import tables

FORMAT_VERSION = 3
LATEST, MANIFEST, REPORT, OWNER = "LATEST", "manifest.json", "report.html", "_owner"


class StoredTable(NamedTuple):
    """Where a table of a run lies, and what was written there."""

    folder: str
    columns: str | None  # earlier formats did not record those of a published table
    rows: int | None  # format 1 recorded them for most tables only


@dataclass
class Run:
    """A run's finished stages. With `spark` None, only the manifest and `rows` can be read."""

    spark: Any
    path: str
    manifest: dict[str, Any]
    _opened: dict[str, DataFrame] = field(default_factory=dict, repr=False, compare=False)

    @staticmethod
    def open(spark: SparkSession | None, path: str) -> "Run":
        """The published run at `path`, or the latest one if that is an output folder."""
        path = path.rstrip("/")
        if latest := files.read_text(spark, f"{path}/{LATEST}"):
            path = f"{path}/runs/{latest.strip()}"
        if run := Run.read(spark, path):
            return run
        raise InputError(
            f"{path} holds no published run. Give the --output folder of a finished "
            "`trustrec run`, or one of the folders in its runs/."
        )

    @staticmethod
    def read(spark: SparkSession | None, path: str) -> "Run | None":
        """The published run in this folder, if it holds one."""
        try:
            manifest = json.loads(files.read_text(spark, f"{path}/{MANIFEST}") or "")
            version, _ = manifest["format_version"], manifest["versions"]["trustrec"]
        except (ValueError, LookupError, TypeError):
            return None
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} is in format {version}, and this trustrec reads up to format "
                f"{FORMAT_VERSION}. Upgrade trustrec."
            )
        return Run(spark, path, manifest)

    @property
    def name(self) -> str:
        return self.path.rsplit("/", 1)[-1]

    @property
    def stages(self) -> dict[str, Any]:
        """By stage: its `folder`, `fingerprint`, `seconds`, `facts`, and records of its tables."""
        return self.manifest["stages"]

    def facts(self, stage: str) -> dict[str, Any]:
        return self.stages[stage]["facts"]

    def settings(self) -> Settings:
        """The settings that were in force, less any that trustrec no longer has."""
        known = {name for name, _ in keys()}

        def kept(section: dict[str, Any], prefix: str) -> dict[str, Any]:
            return {
                key: value if prefix + key in known else kept(value, f"{prefix}{key}.")
                for key, value in section.items()
                if value is not None  # which stands for unset
                and any(f"{name}.".startswith(f"{prefix}{key}.") for name in known)
            }

        return Settings.model_validate(kept(self.manifest["settings"], ""))

    def has(self, stage: str, name: str) -> bool:
        return name in self.stages[stage]["tables"]

    def stored(self, stage: str, name: str) -> StoredTable:
        """A table in dense ids."""
        done = self.stages[stage]
        if "sizes" in done:
            rows = done["sizes"][name]["rows"]
        else:
            rows = (self.facts(stage) | self.manifest["rows"]).get(name)
        return StoredTable(
            f"{self.path}/stages/{done['folder']}/{name}", done["tables"][name], rows
        )

    def published(self, name: str) -> StoredTable:
        """A table in the original ids."""
        record = self.stages[tables.PUBLISHED[name]].get("published", {}).get(name)
        record = record or {"columns": None, "rows": self.manifest["rows"][name]}
        return StoredTable(f"{self.path}/{name}", record["columns"], record["rows"])

    def check(self, table: StoredTable) -> None:
        """Raise `DamagedRun` unless the table holds as many rows as were written to it."""
        found = tables.count_rows(self.spark, table.folder)
        if found is None or table.rows not in (None, found):
            state = (
                f"holds {found:,} rows of {table.rows:,}" if found else "is missing or unreadable"
            )
            raise DamagedRun(f"Run {self.name} is damaged: {table.folder} {state}.")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns Spark's failure to read one of this run's files into `DamagedRun`."""
        try:
            yield
        except (Py4JJavaError, PySparkException) as error:
            if found := re.search(rf"/{re.escape(self.name)}/(\S+\.parquet)", str(error)):
                raise DamagedRun(f"Run {self.name} is damaged: {found[1]} is unreadable.") from None
            raise

    def check_stages(self, *stages: str) -> None:
        found = [
            self.stored(stage, name) for stage in stages for name in self.stages[stage]["tables"]
        ]
        for stage in stages:
            found += map(self.published, self.stages[stage].get("published", ()))
        threads.each(lambda _, table: self.check(table), {table.folder: table for table in found})

    def is_whole(self) -> bool:
        """Whether a published run still has every row of every table."""
        return all(self.offers(stage, done["fingerprint"]) for stage, done in self.stages.items())

    def offers(self, stage: str, fingerprint: str) -> bool:
        """Whether the run has the stage with this fingerprint, and whole."""
        if self.stages.get(stage, {}).get("fingerprint") != fingerprint:
            return False
        try:
            self.check_stages(stage)
        except DamagedRun as error:
            logging.getLogger(__name__).info("%s The %s stage is done anew.", error.fault, stage)
            return False
        return True

    def tables(self, stage: str) -> dict[str, DataFrame]:
        return {name: self.table(stage, name) for name in self.stages[stage]["tables"]}

    def table(self, stage: str, name: str) -> DataFrame:
        return self.frame(self.stored(stage, name))

    def frame(self, table: StoredTable) -> DataFrame:
        """The checked table. Spark lists its files once, and fails if one of them goes later."""
        if table.folder not in self._opened:
            self.check(table)
            rows = tables.read(self.spark, table.folder, table.columns)
            # Spark plans no work for a table that it knows to be empty.
            self._opened[table.folder] = rows.limit(0) if table.rows == 0 else rows
        return self._opened[table.folder]

    def rows(self, table: StoredTable, **among: list[Any]) -> list[dict[str, Any]]:
        """The few rows whose columns are among the values. Text is compared with text."""
        if [] in among.values():
            return []
        local = files.local_path(self.spark, table.folder)
        if local is None:
            frame = self.frame(table)
            for name, values in among.items():
                column = F.col(name).cast("string") if isinstance(values[0], str) else F.col(name)
                frame = frame.where(column.isin(values))
            return [row.asDict() for row in frame.collect()]
        from pyarrow import compute

        self.check(table)
        found = tables.arrow(local)
        for name, values in among.items():
            part = compute.field(name)
            found = found.filter(
                (part.cast("string") if isinstance(values[0], str) else part).isin(values)
            )
        try:
            return found.to_table().to_pylist()
        except (OSError, ValueError):
            raise DamagedRun(f"Run {self.name} is damaged: {local} is unreadable.") from None

    def users(self, **among: list[Any]) -> list[dict[str, Any]]:
        return self.rows(self.stored("ingest", "users"), **among)

    def items(self, **among: list[Any]) -> list[dict[str, Any]]:
        return self.rows(self.stored("ingest", "items"), **among)
