"""Each model through the real stages on the training part, and its scores on the test part."""

import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark import shilling
from trustrec_spark.blocks.lineage import computed, settled
from trustrec_spark.config import Settings
from trustrec_spark.config.models import NetworkSettings
from trustrec_spark.config.shilling import ShillingSettings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.evaluation import metrics
from trustrec_spark.evaluation.metrics import Score
from trustrec_spark.evaluation.rivals import Lists, Mllib, unpredicted
from trustrec_spark.evaluation.splits import Split
from trustrec_spark.recommend import FittedModel, StoredStages
from trustrec_spark.recommend.rules import CatalogueRules, RuleInputs, read_rules

log = logging.getLogger(__name__)

RESULTS = (
    "model string, attack string, group string, users long, metric string, value double, "
    "low double, high double"
)


def evaluate(
    split: Split,
    models: Mapping[str, Settings | Mllib | Lists],
    attack: shilling.Attack | None = None,
    top_n: int | None = None,
    rules: RuleInputs | None = None,
) -> DataFrame:
    """The RESULTS table. With an attack, each model is scored on clean and on attacked data.

    MLlib and given lists are cut at `top_n`, by default that of the first Settings. With `rules`,
    the first Settings is scored once more under them, as NAME with rules.
    """
    own = next((model for model in models.values() if isinstance(model, Settings)), Settings())
    conditions: dict[str, Dataset] = {"none": split.train}
    targets: list[int] = []
    ruled: dict[str, CatalogueRules] = {}
    if rules is not None and any(given is not None for given in vars(rules).values()):
        name = next((name for name, model in models.items() if model is own), "trustrec")
        ruled[f"{name} with rules"] = read_rules(split.train, rules)
        models = {**models, f"{name} with rules": own}
    if attack is not None:
        conditions[attack.kind], targets = shilling.attack(split.train, attack)
    history = settled(split.train.pairs.groupBy("user").agg(F.count("*").alias("history")), "user")
    rows, real = [], split.train.facts.users
    for condition, data in conditions.items():
        stages, first = SharedStages(data), None
        for name, model in models.items():
            if isinstance(model, Lists) and condition != "none":
                continue
            started, step = time.perf_counter(), f"{name} (attack: {condition})" if attack else name
            log.info("%s started", step, extra={"running": step})
            if isinstance(model, Settings):
                k = model.recommend.top_n
                with stages.fitted(model) as fitted:
                    fitted.rules = ruled.get(name, CatalogueRules())
                    lists, predicted, found = _outputs(split, fitted, targets)
            else:
                k = top_n or own.recommend.top_n
                (lists, predicted), found = model.outputs(Split(data, split.test), k), []
            users = settled(metrics.per_user(predicted, lists, k), "user")
            found = [*metrics.scores(users, lists, history, data.facts.items), *found]
            if targets and isinstance(model, Settings):
                reached = lists.where(F.col("item").isin(targets)).select("user").distinct().count()
                found.append(Score("all", real, "target_in_lists", reached / real))
            found += metrics.leads(first, users, history) if first else []
            first = first or users
            rows += [(name, condition, *score) for score in found]
            seconds = time.perf_counter() - started
            log.info("%s took %.1f s", step, seconds, extra={"finished": True})
        data.blocks.release(everything=True)
    return split.test.sparkSession.createDataFrame(rows, RESULTS).coalesce(1)


class SharedStages:
    """Fits models to one data set. Those with the same settings share their suspects and trust."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self._suspects: dict[ShillingSettings, DataFrame | None] = {}
        self._trust: dict[tuple[ShillingSettings, NetworkSettings], DataFrame] = {}

    @contextmanager
    def fitted(self, settings: Settings) -> Iterator[FittedModel]:
        defence, network = settings.shilling, (settings.shilling, settings.network)
        stored = StoredStages(self._suspects.get(defence), trust=self._trust.get(network))
        with closing(FittedModel(self.data, settings, stored)) as fitted:
            if defence not in self._suspects and defence.rule != "none":
                self._suspects[defence] = computed(fitted.suspects.frame())
            if network not in self._trust:
                self._trust[network] = computed(fitted.trust.frame())
            yield fitted


def _outputs(
    split: Split, fitted: FittedModel, targets: list[int]
) -> tuple[DataFrame, DataFrame, list[Score]]:
    """The real users' lists, the test rows with predictions, and the targets' mean prediction."""
    real, found = split.train.facts.users, []
    lists = fitted.lists.frame().select("user", "item", "rank")
    lists = computed(lists.where(F.col("user") < real))
    if targets:
        pairs = split.train.users.select("user", F.explode(F.lit(targets)).alias("item"))
        mean = fitted.predict(pairs).agg(F.avg("prediction")).collect()[0][0]
        found.append(Score("all", real, "target_prediction", mean))
    has_ratings = fitted.facts.predicts_ratings
    return lists, fitted.predict(split.test) if has_ratings else unpredicted(split), found
