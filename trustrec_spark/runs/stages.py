"""Each stage's result as a run's tables, and those tables as the stage's result again."""

from dataclasses import replace

import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark import schemas
from trustrec_spark.data.dataset import Dataset, Layout
from trustrec_spark.data.ids import Named, with_ids
from trustrec_spark.data.pairs import events_frame
from trustrec_spark.errors import RunError
from trustrec_spark.ingest.earlier import upgraded
from trustrec_spark.ingest.ids import Numbering
from trustrec_spark.ranking.model import factor_table
from trustrec_spark.recommend import CatalogueRules, FittedModel, StoredStages
from trustrec_spark.runs.draft import StageResult
from trustrec_spark.runs.profiles import profile_table
from trustrec_spark.runs.run import Run
from trustrec_spark.schemas import SUSPECTS, TRUST_FOR_MODELS, DataFacts, Model, ModelFacts
from trustrec_spark.shilling import findings
from trustrec_spark.shilling.summary import with_findings


def ingest_result(data: Dataset) -> StageResult:
    events = events_frame(data.blocks.events.map(lambda own: own.sort_by("user")))
    stored = {"users": data.users, "items": data.items, "events": events}
    if data.facts.links:
        stored["links"] = data.links
    if data.may_have("labels"):
        stored["labels"] = data.labels
    return StageResult(data.facts.model_dump(mode="json"), stored, {"rejected": data.rejected})


def dataset(run: Run, layout: Layout) -> Dataset:
    """The input, with all that the shilling stage left out."""
    facts = DataFacts.model_validate(run.facts("ingest"))
    scaling = run.manifest.get("settings", {}).get("purchases", {}).get("scaling", "log")
    tables, facts = upgraded(run.tables("ingest"), facts, scaling)
    return Dataset.of_tables(tables, facts, layout)


def shilling_result(fitted: FittedModel) -> StageResult:
    facts, stored = fitted.shilling_facts, {}
    if facts.flagged or facts.surge_accounts:
        stored["suspects"] = with_findings(fitted.suspects).frame()
    published = with_ids(fitted.data, fitted.suspects.without_columns(findings.LISTS))
    return StageResult(facts.model_dump(mode="json"), stored, {"suspects": published})


def suspects(run: Run) -> DataFrame:
    """At least the rows of those who are flagged or part of a surge."""
    if run.has("shilling", "suspects"):
        return run.table("shilling", "suspects")
    return schemas.empty(run.spark, SUSPECTS)


def leaves_something_out(run: Run) -> bool:
    facts = run.facts("shilling")
    return bool(facts["flagged"] or facts.get("held_accounts"))


def trust_result(fitted: FittedModel) -> StageResult:
    facts = fitted.trust_facts.model_dump(mode="json")
    return StageResult(facts, {}, {"trust": with_ids(fitted.data, fitted.trust)})


def trust(run: Run, data: Dataset) -> DataFrame:
    pairs = run.frame(run.published("trust")).select(TRUST_FOR_MODELS)
    for end in ("truster", "trustee"):
        pairs = _numbered(pairs, end, Numbering.of(data, "user"))
    return pairs


def pmf_result(fitted: FittedModel) -> StageResult:
    data, model = fitted.data, fitted.model
    published = {
        "user_factors": with_ids(data, factor_table(model.users), {"id": Named("user", "id")}),
        "item_factors": with_ids(data, factor_table(model.items), {"id": Named("item", "id")}),
    }
    stored = {"item_signals": model.signal_table().frame()}
    if fitted.settings.lists.ranking == "blend":
        stored["profiles"] = profile_table(fitted.clean, model)
    return StageResult(model.facts.model_dump(mode="json"), stored, published)


def factors(run: Run, data: Dataset) -> Model:
    """The run's factors for the users and items of `data`, which may be another night's."""
    users, items = (
        _numbered(run.frame(run.published(f"{side}_factors")), "id", Numbering.of(data, side))
        for side in ("user", "item")
    )
    return Model(users, items, ModelFacts.model_validate(run.facts("pmf")))


def model(run: Run, data: Dataset) -> Model:
    signals = run.table("pmf", "item_signals") if run.has("pmf", "item_signals") else None
    return replace(factors(run, data), item_signals=signals)


def recommend_result(fitted: FittedModel, run_name: str) -> StageResult:
    facts, lists = fitted.data.facts, fitted.inspect_lists()
    if lists.faults:
        found = "; ".join(f"{fault}: {count:,}" for fault, count in lists.faults.items())
        raise RunError(f"Run {run_name} was not published. It has {found}.")
    published = {
        "recommendations": fitted.recommendations(),
        "similar_items": fitted.similar_items(),
        "popular": fitted.popular(),
        "held_back": fitted.held_back(),
    }
    if "purchase" in facts.kinds and facts.time_range and fitted.settings.lists.ranking == "blend":
        published["buy_again"] = fitted.buy_again()
    if facts.baskets:
        published["bought_together"] = fitted.bought_together()
    overall = fitted.bestsellers.filter(pc.field("category").is_null())
    described = lists.model_dump(mode="json", exclude={"faults"})
    described["bestsellers"] = overall["item"].to_pylist()
    described["bestsellers_scores"] = overall["score"].to_pylist()
    rules = fitted.rules.tables()
    if "excluded" in rules:
        rules["excluded"] = rules["excluded"].sortWithinPartitions("user")
    return StageResult(described, rules, published)


def rules(run: Run) -> CatalogueRules:
    names = [name for name in CatalogueRules._fields if run.has("recommend", name)]
    return CatalogueRules(**{name: run.table("recommend", name) for name in names})


def take_up(fitted: FittedModel, run: Run, stage: str) -> None:
    """Have the model read a finished stage from the run, and not compute it."""
    data, stored = fitted.data, fitted.stored
    if stage == "shilling":
        stored.suspects = suspects(run)
        stored.clean = data.without(stored.suspects) if leaves_something_out(run) else data
    elif stage == "trust":
        stored.trust = trust(run, data)
    elif stage == "pmf":
        stored.model = model(run, data)
    elif stage == "recommend":
        fitted.rules = rules(run)


def fitted_model(run: Run) -> FittedModel:
    """The model of a published run."""
    settings = run.settings()
    fitted = FittedModel(dataset(run, Layout.of(settings)), settings, StoredStages())
    for stage in run.stages:
        take_up(fitted, run, stage)
    return fitted


def _numbered(table: DataFrame, column: str, numbering: Numbering) -> DataFrame:
    """The rows whose id in `column` is known, with its number in its place."""
    found = numbering.attach(table, column, "_number")
    return found.withColumn(column, F.col("_number")).select(table.columns)
