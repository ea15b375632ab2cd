"""The output folder: naming its runs, pointing at the latest, and clearing out old ones."""

import re
import secrets
import time
from collections.abc import Iterable

from pyspark.sql import SparkSession

from trustrec_spark import files
from trustrec_spark.errors import InputError
from trustrec_spark.store.draft import TABLES, Draft
from trustrec_spark.store.run import LATEST, MANIFEST, OWNER, REPORT, Run

ABANDONED_AFTER = 7 * 24 * 3600


def fresh_name() -> str:
    return time.strftime("%Y%m%dT%H%M%SZ-", time.gmtime()) + secrets.token_hex(2)


class Output:
    """Nothing here replaces or deletes a file that trustrec did not write, or one of `inputs`."""

    def __init__(self, spark: SparkSession, path: str, inputs: Iterable[str] = ()) -> None:
        files.check_writable(spark, path)
        self.spark, self.path = spark, path.rstrip("/")
        self.inputs = [files.absolute(spark, name) + "/" for name in inputs]
        if any(f"{files.absolute(spark, path)}/".startswith(name) for name in self.inputs):
            raise InputError(f"--output {path} lies in an input. Choose a folder outside it.")

    def latest(self) -> Run | None:
        pointer = f"{self.path}/{LATEST}"
        if not files.exists(self.spark, pointer):
            return None
        name = (files.read_text(self.spark, pointer) or "").strip()
        if re.fullmatch(r"[\w.~-]+", name) and (run := self._published(name)):
            return run
        raise InputError(
            f"{pointer} does not name a published run, so it is left alone. "
            "Remove it, or choose another --output."
        )

    def find(self, run_id: str | None) -> tuple[Run | None, str]:
        """The id's newest published run, and the name for its next: `id`, `id~2`, `id~3`..."""
        if run_id is None:
            return None, fresh_name()
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,99}", run_id, re.ASCII):
            raise InputError(
                f"--run-id {run_id}: use up to 100 letters, digits, dots, dashes and underscores, "
                "starting with a letter or a digit."
            )
        pattern = re.compile(re.escape(run_id) + r"(?:~(\d+))?")
        matches = filter(None, map(pattern.fullmatch, self._names()))
        for match in sorted(matches, key=lambda match: -int(match[1] or 1)):
            if run := self._published(match[0]):
                return run, f"{run_id}~{int(match[1] or 1) + 1}"
        return None, run_id

    def draft(self, name: str) -> Draft:
        folder = self._folder(name)
        held = [
            child for child in files.children(self.spark, folder) if not child.startswith(OWNER)
        ]
        if held and not files.exists(self.spark, f"{folder}/{OWNER}"):
            raise InputError(f"{folder} holds other files. Choose another --run-id.")
        return Draft(self.spark, folder)

    def point_at(self, run: Run) -> None:
        """Replace LATEST, unless it names a run that was published later."""
        latest = self.latest()
        if latest is None or latest.manifest["published"] < run.manifest["published"]:
            files.write_text(self.spark, f"{self.path}/{LATEST}", run.name + "\n")

    def tidy(self, keep: int | None) -> None:
        """Delete unfinished runs that nobody has resumed, and published ones beyond `keep`."""
        for name in self._names():
            held = files.children(self.spark, self._folder(name))
            idle = time.time() - max(held.values(), default=0)
            if OWNER in held and MANIFEST not in held and idle > ABANDONED_AFTER:
                self.remove(name)
        if keep is None or (latest := self.latest()) is None:
            return
        runs = filter(None, map(self._published, self._names()))
        for run in sorted(runs, key=lambda run: run.manifest["published"])[:-keep]:
            if run.name != latest.name:
                self.remove(run.name)

    def remove(self, name: str) -> None:
        """Make the run an unfinished one first, so that a removal cut short is taken up later."""
        folder = self._folder(name)
        if any(path.startswith(f"{files.absolute(self.spark, folder)}/") for path in self.inputs):
            return
        if files.exists(self.spark, f"{folder}/{MANIFEST}"):
            files.write_text(self.spark, f"{folder}/{OWNER}", "")
        for part in (MANIFEST, REPORT, *TABLES, "stages", OWNER):
            files.delete(self.spark, f"{folder}/{part}")
        if not files.children(self.spark, folder):
            files.delete(self.spark, folder)

    def _names(self) -> list[str]:
        return list(files.children(self.spark, f"{self.path}/runs"))

    def _folder(self, name: str) -> str:
        return f"{self.path}/runs/{name}"

    def _published(self, name: str) -> Run | None:
        return Run.published(self.spark, self._folder(name))
