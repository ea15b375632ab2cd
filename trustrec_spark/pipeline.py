"""The order of the stages, what each depends on, and which of them a run can skip."""

import hashlib
import json
import logging
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from trustrec_spark import (
    __version__,
    ingest,
    pages,
    pmf,
    recommend,
    session,
    shilling,
    threads,
    trust,
)
from trustrec_spark.blocks.lineage import settled
from trustrec_spark.config import Settings
from trustrec_spark.config.inputs import InputSettings
from trustrec_spark.errors import InputError
from trustrec_spark.models.tables import disliked_items
from trustrec_spark.publish import nightly, publish
from trustrec_spark.schemas import Dataset, Layout
from trustrec_spark.store import FORMAT_VERSION, Draft, Output, Run
from trustrec_spark.store.draft import Result
from trustrec_spark.warm_start import previous_model

log = logging.getLogger(__name__)
RULES = ("allow_items", "deny_items", "exclude")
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
        draft.layout = Layout.of(request.settings)
        log.info("Run %s", draft.name)
        try:
            with _freeing_blocks(draft):
                for stage, fingerprint in fingerprints.items():
                    _advance(draft, stage, fingerprint, request, lenders, latest)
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
    """`user_id, item_id, prediction` for each row of `pairs`, from a published run."""
    stored = Run.open(spark, run_path)
    data, settings = stored.data(), stored.settings()
    rows = ingest.read_pairs(spark, pairs, data)
    scored = recommend.predict(data, stored.trust(), stored.model(), settings, rows)
    return scored.select("user_id", "item_id", "prediction")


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


@contextmanager
def _freeing_blocks(draft: Draft) -> Iterator[None]:
    """Leave nothing cached in the caller's session, however the stages end."""
    try:
        yield
    finally:
        with suppress(Exception):  # Spark may be gone, and the first error is the one to tell
            draft.data().blocks.release(everything=True)


def _advance(
    draft: Draft,
    stage: str,
    fingerprint: str,
    request: Request,
    lenders: list[Run],
    latest: Run | None,
) -> None:
    """Give the draft this stage: from its own folder, from another run of the same id, or anew."""
    if draft.offers(stage, fingerprint):
        log.info("%s was already done", stage)
    elif lender := next((run for run in lenders if run.offers(stage, fingerprint)), None):
        draft.save(stage, fingerprint, lambda: (lender.tables(stage), lender.facts(stage)))
        log.info("%s was copied from run %s", stage, lender.name)
    else:
        log.info("%s started", stage, extra={"running": stage})
        draft.save(stage, fingerprint, partial(_compute, stage, draft, request, latest))
        if stage != "ingest":
            draft.data().blocks.release()
        log.info("%s took %.1f s", stage, draft.stages[stage]["seconds"], extra=FINISHED)
    if stage == "ingest":
        for line in ingest.describe(draft.data().facts):
            log.info("%s", line)
        nightly.check_input(draft, latest, request.settings)
        recommend.check_rules(draft.data(), request.settings)


def _compute(stage: str, run: Run, request: Request, latest: Run | None) -> Result:
    settings = request.settings
    if stage == "ingest":
        tables, facts = _parts(ingest.read(run.spark, request.inputs, settings))
        del tables["ignored"]
        return tables, facts
    data = run.data()
    if stage == "shilling":
        return _suspects(data, settings)
    if stage == "trust":
        return {"trust": trust.compute_trust(data, settings.network)}, {}
    if stage == "pmf":
        previous = previous_model(latest, data, settings) if request.warm_start else None
        return _parts(pmf.fit(data, run.trust(), settings, previous))
    return _lists(run, request), {}


def _suspects(data: Dataset, settings: Settings) -> Result:
    suspects = shilling.find_suspects(data, settings.shilling)
    counts = suspects.selectExpr(
        "count_if(flagged) AS flagged",
        "count_if(size(held_items) > 0) AS held_accounts",
        "count_if(size(surge_items) > 0) AS surge_accounts",
    )
    checked = shilling.checked(data.facts, settings.shilling)
    return {"suspects": suspects}, counts.collect()[0].asDict() | {"checked": checked}


def _lists(run: Run, request: Request) -> dict[str, DataFrame]:
    """The tables of the recommend stage, which are prepared side by side."""
    settings, top_n = request.settings, request.settings.recommend.top_n
    data, model, eligible, excluded = run.data(), run.model(), _eligible(run, request), None
    if request.exclude is not None:
        excluded = settled(ingest.read_excluded(run.spark, request.exclude, data), "user")
    listable = recommend.listable(data, model, eligible)
    scoring = data, run.trust(), model, settings, eligible, excluded
    makers = {
        "recommendations": lambda: recommend.recommend(*scoring),
        "similar_items": lambda: recommend.similar_items(data, model, settings, eligible),
        "popular": lambda: pages.popular(data, top_n + nightly.SPARE_BESTSELLERS, listable),
        "held_back": lambda: _held_back(run),
        "eligible": lambda: eligible,
        "excluded": lambda: excluded,
    }
    has_dated_purchases = "purchase" in data.facts.kinds and data.facts.time_range
    if has_dated_purchases and settings.lists.ranking == "blend":
        makers["buy_again"] = lambda: recommend.buy_again(*scoring)
    if data.facts.baskets:
        makers["bought_together"] = lambda: pages.bought_together(data, top_n, listable)
    tables = threads.each(lambda _, make: make(), makers)
    return {name: table for name, table in tables.items() if table is not None}


def _held_back(run: Run) -> DataFrame:
    """Every item that was capped, reported, or left out as disliked."""
    suspects = run.table("shilling", "suspects")
    surges = shilling.held_back(
        suspects if run.facts("shilling")["surge_accounts"] else suspects.limit(0)
    )
    if not run.data().facts.explicit:
        return surges
    return surges.union(disliked_items(run.table("pmf", "item_signals")))


def _parts(result: Any) -> Result:
    """A dataclass of DataFrames and `facts`, as the store takes it."""
    parts = {name: part for name, part in vars(result).items() if isinstance(part, DataFrame)}
    return parts, result.facts.model_dump(mode="json")


def _eligible(run: Run, request: Request) -> DataFrame | None:
    """The items that the catalogue rules leave, or None without rules."""
    rules = {"left_semi": request.allow_items, "left_anti": request.deny_items}
    if all(given is None for given in rules.values()):
        return None
    data = run.data()
    items = data.items.select("item")
    for how, path in rules.items():
        if path is not None:
            items = items.join(ingest.read_rule(run.spark, path, data), "item", how)
    items = settled(items, "item")
    if items.isEmpty():
        raise InputError(
            "With --allow-items and --deny-items applied, no item is left to recommend. "
            "Check that the ids are written as in the other inputs."
        )
    return items
