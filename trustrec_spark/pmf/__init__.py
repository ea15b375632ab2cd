"""The pmf stage: choose the list model's settings, then fit both models on everything."""

import time

from pyspark.sql import DataFrame

from trustrec_spark.config import Settings
from trustrec_spark.pmf.factors import factorise
from trustrec_spark.pmf.tuning import choose
from trustrec_spark.schemas import Dataset, Model, ModelFacts


def fit(
    data: Dataset,
    trust: DataFrame,
    settings: Settings,
    previous: Model | None = None,
    blocks: int | None = None,
) -> Model:
    """Factors for every user and item.

    `previous` is an earlier model of the same settings, in today's ids. Its choices are kept and
    its factors are the start.
    """
    started = time.perf_counter()
    facts = previous.facts if previous else ModelFacts()
    if previous is None and settings.lists.ranking == "blend":
        facts = choose(data, trust, settings.lists)
    tuned = time.perf_counter()
    model = factorise(data, trust, settings, facts, previous, blocks)
    model.facts.seconds = {"tuning": tuned - started, "fitting": time.perf_counter() - tuned}
    return model
