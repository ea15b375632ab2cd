"""A whole run: what each stage depends on, which of them can be skipped, and publishing."""

import hashlib
import json
import logging
import secrets
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from trustrec_spark import __version__, ingest, session, trust
from trustrec_spark.config import Settings
from trustrec_spark.config.inputs import InputSettings
from trustrec_spark.data.dataset import Layout
from trustrec_spark.errors import InputError
from trustrec_spark.recommend import FittedModel, check_rules
from trustrec_spark.recommend.rules import RuleInputs, read_rules
from trustrec_spark.runs import FORMAT_VERSION, Draft, Output, Run, nightly, on_demand, stages
from trustrec_spark.runs.draft import StageResult
from trustrec_spark.runs.publishing import publish
from trustrec_spark.runs.warm_start import previous_model

log = logging.getLogger(__name__)
RULES = ("allow_items", "deny_items", "exclude", "boost")
FINISHED = {"finished": True}  # on a log record, ends the step that `running` began


@dataclass(frozen=True)
class Request:
    """Everything that decides a run's result."""

    inputs: ingest.Inputs
    settings: Settings = field(default_factory=Settings)
    allow_items: str | DataFrame | None = None
    deny_items: str | DataFrame | None = None
    warm_start: bool = False
    exclude: str | DataFrame | None = None
    boost: str | DataFrame | None = None

    def sources(self) -> dict[str, Any]:
        """The inputs and rules that were given, each as a path, a table or a DataFrame."""
        rules = {name: getattr(self, name) for name in RULES}
        given = vars(self.inputs) | rules
        return {name: source for name, source in given.items() if source is not None}

    def paths(self) -> dict[str, str]:
        given = self.sources().items()
        return {name: str(source) for name, source in given if ingest.is_path(source)}

    def needs_graphframes(self) -> bool:
        """Motifs find the trust paths, and the triangles among declared links."""
        return self.inputs.trust is not None or trust.follows_paths(self.settings.network, False)


def run(
    spark: SparkSession,
    request: Request,
    output: str,
    run_id: str | None = None,
    until: str = "publish",
) -> Run:
    """Run the stages up to `until`, but for those that `run_id` finished from the same request."""
    session.check(spark)
    if request.needs_graphframes():
        session.need_graphframes(spark)
    folder = Output(spark, output, request.paths().values())
    fingerprints = _fingerprints(spark, request)
    latest = folder.last_night()
    published, name = folder.find(run_id)
    if published and _is_current(published, fingerprints):
        log.info("Run %s was published from the same inputs and settings.", published.name)
    else:
        *unfinished, draft = folder.drafts(name)
        lenders = [*unfinished, *([published] if published else [])]
        log.info("Run %s", draft.name)
        try:
            with closing(_Stages(draft, request, lenders, latest)) as steps:
                for stage, fingerprint in fingerprints.items():
                    steps.advance(stage, fingerprint)
                    if stage == until:
                        return draft
            log.info("publish started", extra={"running": "publish"})
            inputs = {key: ingest.location(given) for key, given in request.sources().items()}
            published = publish(draft, request.settings, inputs, latest)
        except Exception as error:
            error.add_note(f"Finished stages are kept: resume with --run-id {run_id or name}")
            if isinstance(error, InputError) and draft.is_empty():
                folder.remove(draft.name)
            raise
        log.info("publish took %.1f s", published.manifest["seconds"]["publish"], extra=FINISHED)
    if until == "publish":
        folder.finish(published, request.settings.publish.keep_runs)
    return published


def predict(spark: SparkSession, run_path: str, pairs: str) -> DataFrame:
    """`user_id, item_id, prediction, score` for each row of `pairs`, from a published run."""
    return on_demand.predictions(Run.open(spark, run_path), pairs)


def _fingerprints(spark: SparkSession, request: Request) -> dict[str, str]:
    """For each stage in order, a digest of all that it and the stages before it depend on."""
    settings = request.settings.model_dump(mode="json")
    read = {name: _version(spark, name, given) for name, given in request.sources().items()}
    rules = [read.pop(name, None) for name in RULES]
    depends = {
        "ingest": [read, [settings[section] for section in InputSettings.model_fields]],
        "shilling": [settings["shilling"]],
        "trust": [settings["network"]],
        "pmf": [settings["model"], settings["pmf"], settings["lists"], request.warm_start],
        "recommend": [settings["recommend"], rules],
    }
    digest, result = hashlib.sha256(f"{__version__} {FORMAT_VERSION}".encode()), {}
    for stage, parts in depends.items():
        digest.update(json.dumps(parts, sort_keys=True).encode())
        result[stage] = digest.hexdigest()[:16]
    return result


def _version(spark: SparkSession, name: str, given: Any) -> Any:
    """What changes when an input does. Where nothing tells, as of a DataFrame, it is always new."""
    listing = ingest.listing(spark, name, given)
    return secrets.token_hex(16) if listing is None else listing


def _is_current(published: Run, fingerprints: dict[str, str]) -> bool:
    """Whether running again would only give what is there."""
    same = published.stages["recommend"]["fingerprint"] == fingerprints["recommend"]
    return same and published.is_whole()


@dataclass
class _Stages:
    """One process's way through the stages. It never reads back what it has computed."""

    draft: Draft
    request: Request
    lenders: list[Run]  # other runs of the same id
    latest: Run | None
    fitted: FittedModel = field(init=False)

    def advance(self, stage: str, fingerprint: str) -> None:
        """Give the draft this stage: from its own folder, from a lender, or anew."""
        draft, settings = self.draft, self.request.settings
        if draft.offers(stage, fingerprint):
            log.info("%s was already done", stage)
            self._take_up(stage)
        elif lender := next((run for run in self.lenders if run.offers(stage, fingerprint)), None):
            draft.borrow(stage, lender)
            log.info("%s was copied from run %s", stage, lender.name)
            self._take_up(stage)
        else:
            log.info("%s started", stage, extra={"running": stage})
            draft.save(stage, fingerprint, partial(self._compute, stage))
            log.info("%s took %.1f s", stage, draft.stages[stage]["seconds"], extra=FINISHED)
        if stage == "ingest":
            for line in ingest.describe(self.fitted.data.facts):
                log.info("%s", line)
            nightly.check_input(draft, self.latest, settings)
            check_rules(self.fitted.data, settings, has_boosts=self.request.boost is not None)

    def close(self) -> None:
        """Leave nothing cached in the caller's session, however the stages end."""
        with suppress(Exception):  # Spark may be gone, and the first error is the one to tell
            self.fitted.data.blocks.release(everything=True)

    def _take_up(self, stage: str) -> None:
        settings = self.request.settings
        if stage == "ingest":
            self.fitted = FittedModel(stages.dataset(self.draft, Layout.of(settings)), settings)
        else:
            stages.take_up(self.fitted, self.draft, stage)

    def _compute(self, stage: str) -> StageResult:
        request, settings = self.request, self.request.settings
        if stage == "ingest":
            data = ingest.read(self.draft.spark, request.inputs, settings)
            self.fitted = FittedModel(data, settings)
            return stages.ingest_result(data)
        fitted = self.fitted
        if stage == "shilling":
            return stages.shilling_result(fitted)
        if stage == "trust":
            return stages.trust_result(fitted)
        if stage == "pmf":
            if request.warm_start:
                fitted.previous = previous_model(self.latest, fitted.data, settings)
            return stages.pmf_result(fitted)
        fitted.rules = read_rules(
            fitted.data, RuleInputs(*(getattr(request, name) for name in RULES))
        )
        return stages.recommend_result(fitted, self.draft.name)
