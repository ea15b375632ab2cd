"""Writing one run's folder, up to its manifest."""

import json
import re
import secrets
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any, NamedTuple

from pyspark.sql import DataFrame, SparkSession

from trustrec_spark.errors import RunError
from trustrec_spark.jvm import files, threads
from trustrec_spark.runs import tables
from trustrec_spark.runs.run import MANIFEST, OWNER, REPORT, Run

IN_PLACE = "stages/in_place"  # there while a process writes straight to the published folders


class StageResult(NamedTuple):
    facts: dict[str, Any]
    stored: dict[str, DataFrame]  # in dense ids, for later stages and commands
    published: dict[str, DataFrame]  # in the original ids


class Draft(Run):
    """A run that is not published yet.

    The last process to open it owns it. Each writes tables into folders named by its own
    token, and commits them only while it is the owner, so two of them never mix their work.
    """

    def __init__(self, spark: SparkSession, path: str) -> None:
        super().__init__(spark, path, {"stages": {}})
        self.token = secrets.token_hex(4)
        files.write_text(spark, f"{path}/{OWNER}", self.token)

    def offers(self, stage: str, fingerprint: str) -> bool:
        """Take up the stage if it was finished with the same fingerprint, and is still whole."""
        for folder in sorted(self._attempts()):
            if folder.startswith(f"{stage}-"):
                done = files.read_text(self.spark, f"{self.path}/stages/{folder}/done.json")
                with suppress(ValueError):  # a record that was cut short is none
                    self.stages[stage] = json.loads(done or "")
                    if super().offers(stage, fingerprint):
                        return True
                    del self.stages[stage]
        return False

    def save(self, stage: str, fingerprint: str, compute: Callable[[], StageResult]) -> None:
        started, result = time.monotonic(), compute()
        record = {
            "fingerprint": fingerprint,
            "tables": {name: _ddl(table) for name, table in result.stored.items()},
            "published": {
                name: {"columns": _ddl(table)} for name, table in result.published.items()
            },
            "facts": result.facts,
        }

        def write(name: str, is_published: bool, folder: str) -> int:
            return tables.write((result.published if is_published else result.stored)[name], folder)

        self._fill(stage, record, write, started)

    def borrow(self, stage: str, lender: Run) -> None:
        """Copy a finished stage from another run."""

        def write(name: str, is_published: bool, folder: str) -> int:
            table = lender.published(name) if is_published else lender.stored(stage, name)
            source, target = (files.local_path(self.spark, path) for path in (table.folder, folder))
            if source is None or target is None or table.rows is None:
                return tables.write(lender.frame(table), folder)
            shutil.copytree(source, target)
            return table.rows

        self._fill(stage, deepcopy(lender.stages[stage]), write, time.monotonic())

    def _fill(
        self,
        stage: str,
        record: dict[str, Any],
        write: Callable[[str, bool, str], int],
        started: float,
    ) -> None:
        """Write a stage's tables and then its record, in place of any earlier attempt's.

        Its published tables are written beside the others and then moved. An object store would
        copy a folder to move it, so there they are written in place: see `Output.drafts`.
        """
        folder = f"{self.path}/stages/{stage}-{self.token}"
        in_place = files.is_object_store(self.spark, self.path)
        beside = self.path if in_place else f"{folder}/published"
        if in_place:
            files.write_text(self.spark, f"{self.path}/{IN_PLACE}", self.token)
            self._withdraw(stage)
        targets = {f"{folder}/{name}": (name, False) for name in record["tables"]}
        targets |= {f"{beside}/{name}": (name, True) for name in record["published"]}
        try:
            rows = threads.each(lambda path, table: write(*table, path), targets)
            self.check_owner()
        except Exception:
            files.delete(self.spark, folder)  # on a full disk, this gives the space back
            raise
        if not in_place:
            self._withdraw(stage)
            for name in record["published"]:
                self.check_owner()
                files.move(self.spark, f"{beside}/{name}", f"{self.path}/{name}")
            files.delete(self.spark, beside)
        for name, table in record["published"].items():
            table["rows"] = rows[f"{beside}/{name}"]
        record["sizes"] = {name: {"rows": rows[f"{folder}/{name}"]} for name in record["tables"]}
        record["folder"], record["seconds"] = (
            f"{stage}-{self.token}",
            round(time.monotonic() - started, 2),
        )
        self.stages[stage] = self._commit(f"{folder}/done.json", record)
        if in_place:
            files.delete(self.spark, f"{self.path}/{IN_PLACE}")

    def seal(self, manifest: dict[str, Any], report: str) -> Run:
        """Make the run complete, and drop what its manifest does not name."""
        self.check_owner()
        files.write_text(self.spark, f"{self.path}/{REPORT}", report)
        run = Run(self.spark, self.path, self._commit(f"{self.path}/{MANIFEST}", manifest))
        for folder in self._attempts() - {done["folder"] for done in self.stages.values()}:
            files.delete(self.spark, f"{self.path}/stages/{folder}")
        return run

    def is_empty(self) -> bool:
        return not self._attempts() and self._is_owner()

    def _attempts(self) -> set[str]:
        names = files.children(self.spark, f"{self.path}/stages")
        return {name for name in names if re.fullmatch(r"[a-z]+-[0-9a-f]{8}", name)}

    def _withdraw(self, stage: str) -> None:
        """Delete the stage's published tables, after the records that vouch for them."""
        self.check_owner()
        for folder in self._attempts():
            if folder.startswith(f"{stage}-"):
                files.delete(self.spark, f"{self.path}/stages/{folder}/done.json")
        for name in files.children(self.spark, self.path):
            if tables.PUBLISHED.get(name) == stage:
                self.check_owner()
                files.delete(self.spark, f"{self.path}/{name}")

    def _commit(self, path: str, record: dict[str, Any]) -> dict[str, Any]:
        self.check_owner()
        text = files.redact(json.dumps(record, indent=2))
        files.write_text(self.spark, path, text + "\n")
        return json.loads(text)

    def _is_owner(self) -> bool:
        owner = files.read_text(self.spark, f"{self.path}/{OWNER}")
        return owner == self.token and not files.exists(self.spark, f"{self.path}/{MANIFEST}")

    def check_owner(self) -> None:
        if not self._is_owner():
            raise RunError(f"A later process took over run {self.name}, so this one stops.")


def _ddl(table: DataFrame) -> str:
    """Kept with the table, which saves a Spark job each time that it is read."""
    return ", ".join(f"{name} {kind}" for name, kind in table.dtypes)
