"""An earlier run's model, renumbered for today's users and items."""

import logging
from dataclasses import replace

from trustrec_spark.blocks.lineage import computed
from trustrec_spark.config import Settings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.errors import DamagedRun
from trustrec_spark.runs import Run, stages
from trustrec_spark.schemas import Model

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
            # They are read at once, so that a damaged file is found here.
            model = stages.factors(latest, data).map_tables(computed)
    except DamagedRun as error:
        log.info("%s So this run starts cold.", error.fault)
        return None
    log.info("Starting from the factors of run %s.", latest.name)
    # The validation figures describe that night's data, not tonight's.
    return replace(model, facts=model.facts.model_copy(update={"validation": {}}))
