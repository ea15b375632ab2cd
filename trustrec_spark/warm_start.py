"""An earlier run's model, renumbered for today's users and items."""

import logging
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.lineage import settled
from trustrec_spark.config import Settings
from trustrec_spark.errors import DamagedRun
from trustrec_spark.schemas import Dataset, Model
from trustrec_spark.store import Run

log = logging.getLogger(__name__)


def previous_model(latest: Run | None, data: Dataset, settings: Settings) -> Model | None:
    """The latest run's model by original id, or None where it cannot be a starting point."""
    if latest is None:
        log.info("There is no earlier run, so this one starts cold.")
        return None
    if latest.manifest["format_version"] == 1:
        log.info("Run %s holds an earlier release's model, so this one starts cold.", latest.name)
        return None
    before, now = latest.manifest["settings"], settings.model_dump(mode="json")
    same_kind = latest.facts("ingest")["explicit"] == data.facts.explicit
    if not same_kind or any(before[key] != now[key] for key in ("model", "pmf", "lists")):
        log.info("Run %s fitted another model, so this one starts cold.", latest.name)
        return None
    try:
        with latest.reading():
            model, then = latest.model(), partial(latest.table, "ingest")
            users = _renumber(model.user_factors, then("users"), data.users, "user")
            items = _renumber(model.item_factors, then("items"), data.items, "item")
    except DamagedRun as error:
        log.info("%s So this run starts cold.", error.fault)
        return None
    log.info("Starting from the factors of run %s.", latest.name)
    # The validation figures describe that night's data, not tonight's.
    return Model(users, items, model.facts.model_copy(update={"validation": {}}))


def _renumber(factors: DataFrame, then: DataFrame, now: DataFrame, kind: str) -> DataFrame:
    """The factors by today's numbers, read at once so that a damaged file is found here."""
    key = F.col(f"{kind}_id").cast("string").alias("key")
    renumbered = (
        factors.join(then.select(F.col(kind).alias("id"), key), "id", "inner")
        .drop("id")
        .join(now.select(F.col(kind).alias("id"), key), "key", "inner")
        .select(*factors.columns)
    )
    return settled(renumbered, "id")
