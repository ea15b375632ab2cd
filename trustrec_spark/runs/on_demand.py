"""What is asked of a published run: predictions, audiences, and lists for later events."""

import logging
from contextlib import closing

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark import ingest
from trustrec_spark.blocks.lineage import computed, settled
from trustrec_spark.config import Settings
from trustrec_spark.data.dataset import Layout
from trustrec_spark.data.ids import with_ids
from trustrec_spark.errors import InputError
from trustrec_spark.runs import Run, stages
from trustrec_spark.runs.new_events import with_new_events

log = logging.getLogger(__name__)


def predictions(run: Run, pairs: str) -> DataFrame:
    """`user_id, item_id, prediction, score` for each row of `pairs`."""
    with closing(stages.fitted_model(run)) as fitted:
        rows = ingest.read_pairs(run.spark, pairs, fitted.data)
        if run.manifest["format_version"] == 1:  # its lists were ordered by a model that is gone
            scored = fitted.predict(rows).withColumn("score", F.lit(None).cast("double"))
        else:
            scored = fitted.predict(rows, with_score=True)
        return scored.select("user_id", "item_id", "prediction", "score")


def audience(run: Run, items: str | DataFrame, top_n: int) -> DataFrame:
    """`item_id, rank, user_id, score`: the users who are likeliest to take each of the items."""
    _need_ranker(run)
    with closing(stages.fitted_model(run)) as fitted:
        asked = settled(ingest.read_items(run.spark, items, fitted.data), "item")
        if asked.isEmpty():
            raise InputError(f"{ingest.location(items)} names no item that run {run.name} knows.")
        eligible = fitted.rules.eligible
        if eligible is not None and (denied := asked.join(eligible, "item", "left_anti").count()):
            if denied == asked.count():
                raise InputError(
                    f"The catalogue rules of run {run.name} keep out every item in "
                    f"{ingest.location(items)}, so there is no audience to find."
                )
            log.info("Items that the run's catalogue rules keep out get no audience: %d", denied)
        return computed(fitted.audience(asked, top_n))


def lists(run: Run, inputs: ingest.Inputs, settings: Settings | None = None) -> DataFrame:
    """The published form of RECOMMENDATIONS for the users in `inputs`, known or new.

    What the run holds of a known user counts too, and so do the run's catalogue rules. `settings`
    may differ from the run's in how the inputs are read, and in `recommend`.
    """
    _need_ranker(run)
    fitted_with = run.settings()
    settings = settings or fitted_with
    if any(
        getattr(settings, name) != getattr(fitted_with, name) for name in ("model", "pmf", "lists")
    ):
        raise InputError("model, pmf and lists stay as the run was fitted. Leave them unset.")
    stored = stages.dataset(run, Layout.of(settings))
    facts = stored.facts
    if facts.explicit and facts.scale[0] < facts.scale[1]:  # a few ratings do not show their scale
        ratings = settings.ratings.model_copy(update={"scale": facts.scale})
        settings = settings.model_copy(update={"ratings": ratings})
    given = ingest.read(run.spark, inputs, settings, extract_of=facts)
    if given.facts.explicit and not facts.explicit:
        raise InputError(f"Run {run.name} learned from purchases alone. Give --purchases.")
    fitted, asked = with_new_events(run, stored, given, settings), given.facts.users
    try:
        theirs = fitted.lists.where(lambda rows: rows["user"].to_numpy() < asked)
        return computed(with_ids(fitted.data, theirs))
    finally:
        for data in (given, fitted.data):
            data.blocks.release(everything=True)


def _need_ranker(run: Run) -> None:
    if not run.has("pmf", "item_signals") or run.settings().lists.ranking != "blend":
        raise InputError(
            f"Run {run.name} has no ranker: it is from an earlier release, or lists.ranking was "
            'not "blend". Make a run with the default model first.'
        )
