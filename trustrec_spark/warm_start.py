"""An earlier run's model, renumbered for today's users and items."""

import logging

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.config import Settings
from trustrec_spark.schemas import Dataset, Model
from trustrec_spark.store import Run

log = logging.getLogger(__name__)


def previous_model(latest: Run | None, data: Dataset, settings: Settings) -> Model | None:
    """The latest run's model by original id, or None where it cannot be a starting point."""
    if latest is None:
        log.info("There is no earlier run, so this one starts cold.")
        return None
    before, now = latest.manifest["settings"], settings.model_dump(mode="json")
    same_kind = latest.facts("ingest")["explicit"] == data.facts.explicit
    if not same_kind or any(before[key] != now[key] for key in ("model", "pmf", "lists")):
        log.info("Run %s fitted another model, so this one starts cold.", latest.name)
        return None
    log.info("Starting from the factors and tuned settings of run %s.", latest.name)
    model = latest.model()
    return Model(
        _renumber(model.user_factors, latest.table("ingest", "users"), data.users, "user"),
        _renumber(model.item_factors, latest.table("ingest", "items"), data.items, "item"),
        model.facts,
    )


def _renumber(factors: DataFrame, then: DataFrame, now: DataFrame, kind: str) -> DataFrame:
    key = F.col(f"{kind}_id").cast("string").alias("key")
    return (
        factors.join(then.select(F.col(kind).alias("id"), key), "id", "inner")
        .drop("id")
        .join(now.select(F.col(kind).alias("id"), key), "key", "inner")
        .select(*factors.columns)
    )
