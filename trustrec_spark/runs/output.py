"""The output folder: naming its runs, pointing at the latest, and clearing out old ones."""

import logging
import re
import secrets
import time
from collections.abc import Iterable

from pyspark.sql import SparkSession

from trustrec_spark.errors import InputError
from trustrec_spark.jvm import files
from trustrec_spark.runs.draft import IN_PLACE, Draft
from trustrec_spark.runs.run import LATEST, MANIFEST, OWNER, REPORT, Run
from trustrec_spark.runs.tables import PUBLISHED

log = logging.getLogger(__name__)
ABANDONED_AFTER = 7 * 24 * 3600


def fresh_name() -> str:
    return time.strftime("%Y%m%dT%H%M%SZ-", time.gmtime()) + secrets.token_hex(2)


def _next_name(name: str) -> str:
    run_id, _, number = name.partition("~")
    return f"{run_id}~{int(number or 1) + 1}"


class Output:
    """Nothing here replaces or deletes a file that trustrec did not write, or one of `inputs`."""

    def __init__(self, spark: SparkSession, path: str, inputs: Iterable[str] = ()) -> None:
        files.check_writable(spark, path)
        self.spark, self.path = spark, path.rstrip("/")
        self.inputs = [files.absolute(spark, name) + "/" for name in inputs]
        if any(f"{files.absolute(spark, path)}/".startswith(name) for name in self.inputs):
            raise InputError(f"--output {path} lies in an input. Choose a folder outside it.")

    def latest(self) -> Run | None:
        """The run that LATEST names. None if there is none yet, or if its manifest is lost."""
        name = self._latest_name()
        if name is None:
            return None
        if re.fullmatch(r"[\w.~-]+", name) and (run := self._published(name)):
            return run
        if re.fullmatch(r"[\w.~-]*", name) and files.exists(self.spark, f"{self.path}/runs"):
            return None
        raise InputError(
            f"{self.path}/{LATEST} does not name a published run, so it is left alone. "
            "Remove it, or choose another --output."
        )

    def last_night(self) -> Run | None:
        """The run that tonight's follows: the latest, or the newest one left if that is lost."""
        latest = self.latest()
        if latest or (name := self._latest_name()) is None:
            return latest
        log.info("%s names run %r, which is damaged: it has no manifest.", LATEST, name)
        return next(reversed(self._runs()), None)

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
                return run, _next_name(match[0])
        return None, run_id

    def drafts(self, name: str) -> list[Draft]:
        """The draft to write, last, and before it any that can only lend their stages.

        Where a process left off while writing published tables in place, it may still be at it. So
        that folder is never published by another, and the run takes the next name.
        """
        folder = self._folder(name)
        held = files.children(self.spark, folder).keys()
        if OWNER not in held and any(not child.startswith(OWNER) for child in held):
            if not files.children(self.spark, f"{folder}/stages"):
                raise InputError(f"{folder} holds other files. Choose another --run-id.")
            return self.drafts(_next_name(name))  # it was published, and has lost its manifest
        draft = Draft(self.spark, folder)
        if files.exists(self.spark, f"{folder}/{IN_PLACE}"):
            return [draft, *self.drafts(_next_name(name))]
        return [draft]

    def finish(self, run: Run, keep: int | None) -> None:
        """Make the run the latest, and tidy up. This happens once, so that a rollback stands."""
        owner = f"{run.path}/{OWNER}"
        if not files.read_text(self.spark, owner):
            return
        latest = self.latest()
        if latest is None or latest.manifest["published"] < run.manifest["published"]:
            files.write_text(self.spark, f"{self.path}/{LATEST}", run.name + "\n")
        files.delete(self.spark, owner)
        self.tidy(keep)

    def tidy(self, keep: int | None) -> None:
        """Delete unfinished runs that nobody has resumed, and published ones beyond `keep`."""
        for name in self._names():
            held = files.children(self.spark, self._folder(name))
            if OWNER in held and MANIFEST not in held:
                idle = time.time() - held[OWNER]  # an object store has no times for folders
                if idle > ABANDONED_AFTER:
                    self.remove(name)
        if keep is None or (latest := self.latest()) is None:
            return
        served = files.absolute(self.spark, latest.path)
        for run in self._runs()[:-keep]:
            if files.absolute(self.spark, run.path) != served:
                self.remove(run.name)

    def remove(self, name: str) -> None:
        """Make the run an unfinished one first, so that a removal cut short is taken up later."""
        folder = self._folder(name)
        inside = f"{files.absolute(self.spark, folder)}/"
        if files.is_link(self.spark, folder) or any(p.startswith(inside) for p in self.inputs):
            return
        if files.exists(self.spark, f"{folder}/{MANIFEST}"):
            files.write_text(self.spark, f"{folder}/{OWNER}", "")
        for part in (MANIFEST, REPORT, *PUBLISHED, "stages", OWNER):
            files.delete(self.spark, f"{folder}/{part}")
        if not files.children(self.spark, folder):
            files.delete(self.spark, folder)

    def _latest_name(self) -> str | None:
        pointer = f"{self.path}/{LATEST}"
        if not files.exists(self.spark, pointer):
            return None
        return (files.read_text(self.spark, pointer) or "").strip()

    def _runs(self) -> list[Run]:
        """The published runs, oldest first. A link to a run, or a copy of one, is the user's."""
        runs = filter(None, map(self._published, self._names()))
        ours = [run for run in runs if run.manifest["run_id"] == run.name]
        return sorted(ours, key=lambda run: run.manifest["published"])

    def _names(self) -> list[str]:
        return list(files.children(self.spark, f"{self.path}/runs"))

    def _folder(self, name: str) -> str:
        return f"{self.path}/runs/{name}"

    def _published(self, name: str) -> Run | None:
        return Run.read(self.spark, self._folder(name))
