"""Writing one run's folder, up to its manifest."""

import json
import re
import secrets
import time
from collections.abc import Callable
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from trustrec_spark import files, threads
from trustrec_spark.store.run import MANIFEST, OWNER, REPORT, Run

Result = tuple[dict[str, DataFrame], dict[str, Any]]  # a stage's tables and facts
TABLES = (
    "recommendations",
    "similar_items",
    "trust",
    "suspects",
    "user_factors",
    "item_factors",
    "rejected",
)


class Draft(Run):
    """A run that is not published yet.

    The last process to open it owns it. Each writes tables only into folders named by its own
    token, and commits them only while it is the owner, so two of them never mix their work.
    """

    def __init__(self, spark: SparkSession, path: str) -> None:
        super().__init__(spark, path, {"stages": {}})
        self.token = secrets.token_hex(4)
        files.write_text(spark, f"{path}/{OWNER}", self.token)

    def resume(self, stage: str, fingerprint: str) -> bool:
        """Take up the stage if an earlier process finished it with the same fingerprint."""
        for folder in sorted(self._attempts()):
            if folder.startswith(f"{stage}-"):
                done = files.read_text(self.spark, f"{self.path}/stages/{folder}/done.json")
                if done and json.loads(done)["fingerprint"] == fingerprint:
                    self.stages[stage] = json.loads(done)
                    return True
        return False

    def save(self, stage: str, fingerprint: str, compute: Callable[[], Result]) -> None:
        started = time.monotonic()
        tables, facts = compute()
        done: dict[str, Any] = {
            "folder": f"{stage}-{self.token}",
            "fingerprint": fingerprint,
            "tables": {name: _ddl(table) for name, table in tables.items()},
            "facts": facts,
        }
        folder = self._write(stage, tables)
        done["seconds"] = round(time.monotonic() - started, 2)
        self.stages[stage] = self._commit(f"{folder}/done.json", done)

    def place(self, tables: dict[str, DataFrame]) -> dict[str, DataFrame]:
        """Write the published tables, and return them as read back."""
        folder = self._write("publish", tables)
        for name in tables:
            self._still_owner()
            files.delete(self.spark, f"{self.path}/{name}")  # from a publish that was cut short
            files.move(self.spark, f"{folder}/{name}", f"{self.path}/{name}")
        return {
            name: self.spark.read.schema(table.schema).parquet(files.literal(f"{self.path}/{name}"))
            for name, table in tables.items()
        }

    def seal(self, manifest: dict[str, Any], report: str) -> Run:
        """Make the run complete, and drop what its manifest does not name."""
        self._still_owner()
        files.write_text(self.spark, f"{self.path}/{REPORT}", report)
        run = Run(self.spark, self.path, self._commit(f"{self.path}/{MANIFEST}", manifest))
        files.delete(self.spark, f"{self.path}/{OWNER}")
        for folder in self._attempts() - {done["folder"] for done in self.stages.values()}:
            files.delete(self.spark, f"{self.path}/stages/{folder}")
        return run

    def is_empty(self) -> bool:
        return not self._attempts() and self._is_owner()

    def _attempts(self) -> set[str]:
        names = files.children(self.spark, f"{self.path}/stages")
        return {name for name in names if re.fullmatch(r"[a-z]+-[0-9a-f]{8}", name)}

    def _write(self, stage: str, tables: dict[str, DataFrame]) -> str:
        folder = f"{self.path}/stages/{stage}-{self.token}"
        try:
            threads.each(lambda name, table: table.write.parquet(f"{folder}/{name}"), tables)
            self._still_owner()
        except Exception:
            files.delete(self.spark, folder)  # on a full disk, this gives the space back
            raise
        return folder

    def _commit(self, path: str, record: dict[str, Any]) -> dict[str, Any]:
        self._still_owner()
        text = files.redact(json.dumps(record, indent=2))
        files.write_text(self.spark, path, text + "\n")
        return json.loads(text)

    def _is_owner(self) -> bool:
        owner = files.read_text(self.spark, f"{self.path}/{OWNER}")
        return owner == self.token and not files.exists(self.spark, f"{self.path}/{MANIFEST}")

    def _still_owner(self) -> None:
        if not self._is_owner():
            raise RuntimeError(f"A later process took over run {self.name}, so this one stops.")


def _ddl(table: DataFrame) -> str:
    """Kept with the table, which saves a Spark job each time that it is read."""
    return ", ".join(f"{name} {kind}" for name, kind in table.dtypes)
