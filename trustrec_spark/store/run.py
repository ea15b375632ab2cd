"""Reading one run's folder."""

import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark import files, threads
from trustrec_spark.config import Settings
from trustrec_spark.config.loader import keys
from trustrec_spark.errors import DamagedRun, InputError
from trustrec_spark.schemas import DataFacts, Dataset, Layout, Model, ModelFacts
from trustrec_spark.store import tables

FORMAT_VERSION = 3
LATEST, MANIFEST, REPORT, OWNER = "LATEST", "manifest.json", "report.html", "_owner"
ONE_TASK_ROWS = 300_000
BROADCAST_FLAGGED = 1_000_000


@dataclass
class Run:
    """A run's finished stages. With `spark` None, only the manifest and `rows` can be read."""

    spark: Any
    path: str
    manifest: dict[str, Any]
    layout: Layout = field(default_factory=Layout)
    _opened: dict[str, DataFrame] = field(default_factory=dict, repr=False, compare=False)

    @staticmethod
    def open(spark: SparkSession | None, path: str) -> "Run":
        """The published run at `path`, or the latest one if that is an output folder."""
        path = path.rstrip("/")
        if latest := files.read_text(spark, f"{path}/{LATEST}"):
            path = f"{path}/runs/{latest.strip()}"
        if run := Run.published(spark, path):
            return run
        raise InputError(
            f"{path} holds no published run. Give the --output folder of a finished "
            "`trustrec run`, or one of the folders in its runs/."
        )

    @staticmethod
    def published(spark: SparkSession | None, path: str) -> "Run | None":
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
        """By stage: its `folder`, `fingerprint`, `seconds`, `facts`, `tables` and their `sizes`."""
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

    def size(self, stage: str, name: str) -> int | None:
        """The rows that were written. Format 1 recorded them for most tables only."""
        if "sizes" in self.stages[stage]:
            return self.stages[stage]["sizes"][name]["rows"]
        return (self.facts(stage) | self.manifest["rows"]).get(name)

    def check(self, stage: str, name: str) -> None:
        """Raise `DamagedRun` unless the table holds as many rows as were written to it."""
        folder, written = self._folder(stage, name), self.size(stage, name)
        found = tables.count_rows(self.spark, folder)
        if found is None or written not in (None, found):
            state = f"holds {found:,} rows of {written:,}" if found else "is missing or unreadable"
            raise DamagedRun(f"Run {self.name} is damaged: {folder} {state}.")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns Spark's failure to read one of this run's files into `DamagedRun`."""
        try:
            yield
        except (Py4JJavaError, PySparkException) as error:
            if found := re.search(rf"/{re.escape(self.name)}/(stages/\S+\.parquet)", str(error)):
                raise DamagedRun(f"Run {self.name} is damaged: {found[1]} is unreadable.") from None
            raise

    def check_stages(self, *stages: str) -> None:
        names = {f"{s}/{name}": (s, name) for s in stages for name in self.stages[s]["tables"]}
        threads.each(lambda _, table: self.check(*table), names)

    def is_whole(self) -> bool:
        """Whether a published run still has every row of every table."""
        found = threads.each(
            lambda name, rows: tables.count_rows(self.spark, f"{self.path}/{name}") == rows,
            self.manifest["rows"],
        )
        whole = (self.offers(stage, done["fingerprint"]) for stage, done in self.stages.items())
        return all(found.values()) and all(whole)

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
        """The checked table. Spark lists its files once, and fails if one of them goes later."""
        folder = self._folder(stage, name)
        if folder not in self._opened:
            self.check(stage, name)
            table = tables.read(self.spark, folder, self.stages[stage]["tables"][name])
            # Spark plans no work for a table that it knows to be empty.
            self._opened[folder] = table.limit(0) if self.size(stage, name) == 0 else table
        return self._opened[folder]

    def to_group(self, stage: str, name: str) -> DataFrame:
        """The table, in one partition if it is small, so that grouping it takes no further job."""
        table = self.table(stage, name)
        return table.coalesce(1) if (self.size(stage, name) or 0) <= ONE_TASK_ROWS else table

    def rows(self, stage: str, name: str, **among: list[Any] | None) -> list[dict[str, Any]]:
        """The few rows whose columns are among the values (null for None). Ids compare as text."""
        if [] in among.values():
            return []
        local = files.local_path(self.spark, self._folder(stage, name))
        if local is None:
            table = self.table(stage, name)
            for key, values in among.items():
                column = F.col(key).cast("string") if key.endswith("_id") else F.col(key)
                table = table.where(column.isNull() if values is None else column.isin(values))
            return [row.asDict() for row in table.collect()]
        from pyarrow import compute

        self.check(stage, name)
        found = tables.arrow(local)
        for key, values in among.items():
            part = compute.field(key).cast("string") if key.endswith("_id") else compute.field(key)
            found = found.filter(part.is_null() if values is None else part.isin(values))
        try:
            return found.to_table().to_pylist()
        except (OSError, ValueError):
            raise DamagedRun(f"Run {self.name} is damaged: {local} is unreadable.") from None

    def data(self) -> Dataset:
        """The input, without what the shilling stage left out once that is known.

        The same object comes back each time, so that the stages share its blocks.
        """
        found = self.facts("shilling") if "shilling" in self.stages else {}
        return self._clean if found.get("flagged") or found.get("held_accounts") else self.whole

    def trust(self) -> DataFrame:
        return self.table("trust", "trust")

    def model(self) -> Model:
        return Model(**self.tables("pmf"), facts=ModelFacts.model_validate(self.facts("pmf")))

    @cached_property
    def whole(self) -> Dataset:
        """The input, with all that the shilling stage left out."""
        parts, facts = self.tables("ingest"), DataFacts.model_validate(self.facts("ingest"))
        return Dataset(**parts, ignored=parts["events"].limit(0), facts=facts, layout=self.layout)

    @cached_property
    def _clean(self) -> Dataset:
        found, suspects = self.facts("shilling"), self.table("shilling", "suspects")
        few = found["flagged"] + found.get("held_accounts", 0) < BROADCAST_FLAGGED
        return self.whole.without(F.broadcast(suspects) if few else suspects)

    def _folder(self, stage: str, name: str) -> str:
        return f"{self.path}/stages/{self.stages[stage]['folder']}/{name}"
