"""The pmf stage: choose the list model's settings, and fit both models on everything."""

import time

from pyspark.sql import DataFrame

from trustrec_spark import threads
from trustrec_spark.config import Settings
from trustrec_spark.pmf.factors import Factoriser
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
    its factors are the start. Tuning takes one core, so the rating model is fitted meanwhile.
    """
    started, tuning = time.perf_counter(), 0.0
    factoriser = Factoriser(data, trust, settings, previous, blocks)

    def lists() -> ModelFacts:
        nonlocal tuning
        if settings.lists.ranking != "blend":
            return ModelFacts()
        facts = previous.facts if previous else choose(data, trust, settings.lists)
        tuning = 0.0 if previous else time.perf_counter() - started
        factoriser.fit_lists(facts.chosen)
        return facts

    facts, learned = threads.together(lists, factoriser.fit_ratings)
    seconds = {"tuning": tuning, "fitting": time.perf_counter() - started - tuning}
    return Model(*factoriser.tables(), facts.model_copy(update=learned | {"seconds": seconds}))
