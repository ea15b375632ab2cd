"""What trustrec is compared with: MLlib's ALS, and lists that were made elsewhere.

Each gives lists of `user, item, rank`, and the test rows with a `prediction`, which may be null.
"""

import tempfile
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.blocks.lineage import settled
from trustrec_spark.errors import InputError
from trustrec_spark.evaluation.splits import Split
from trustrec_spark.jvm import files

_PARAMETERS = ("rank", "maxIter", "regParam", "implicitPrefs", "alpha", "nonnegative", "seed")


@dataclass(frozen=True)
class Lists:
    """Lists as `ingest.read_lists` gives them."""

    frame: DataFrame

    def outputs(self, split: Split, k: int) -> tuple[DataFrame, DataFrame]:
        return settled(self.frame.where(F.col("rank") <= k), "user"), unpredicted(split)


@dataclass(frozen=True)
class Mllib:
    """`pyspark.ml.recommendation.ALS`, with its own defaults but for `parameters`.

    Unless `implicitPrefs` is set, each task gets the objective that suits it: lists come from the
    implicit one, and ratings from the explicit one. On a cluster whose session has no checkpoint
    folder, `scratch` must be a folder that the executors share.
    """

    parameters: dict[str, Any] = field(default_factory=dict)
    scratch: str = field(default_factory=tempfile.gettempdir)

    def __post_init__(self) -> None:
        if unknown := self.parameters.keys() - _PARAMETERS:
            raise InputError(f"mllib has no {min(unknown)}. It takes {', '.join(_PARAMETERS)}.")

    def outputs(self, split: Split, k: int) -> tuple[DataFrame, DataFrame]:
        """Without checkpoints, even MLlib's ten default iterations can overflow the stack."""
        spark = split.test.sparkSession
        context: Any = spark.sparkContext
        if context.getCheckpointDir():
            return self._outputs(split, k)
        context.setCheckpointDir(self.scratch)
        try:
            return self._outputs(split, k)
        finally:
            files.delete(spark, context.getCheckpointDir())  # a new folder inside `scratch`
            context.setCheckpointDir(None)

    def _outputs(self, split: Split, k: int) -> tuple[DataFrame, DataFrame]:
        events, rated = split.train.pairs, split.train.facts.explicit
        implicit = self.parameters.get("implicitPrefs")
        if implicit is False:
            ranker = rater = self._fit(events, "rating", False)
        else:
            ranker = self._fit(
                events, "coalesce(rating, 1)" if rated else "coalesce(quantity, 1)", True
            )
            rater = self._fit(events, "rating", False) if rated and implicit is None else None
        predicted = unpredicted(split)
        if rater:  # MLlib has no prediction for an unknown user or item
            mean = events.agg(F.avg("rating")).collect()[0][0]
            predicted = rater.transform(split.test).withColumn(
                "prediction", F.nanvl("prediction", F.lit(mean))
            )
        lists, predicted = settled(_unseen(ranker, split, k), "user"), settled(predicted, "user")
        lists.count(), predicted.count()  # computed while the checkpoints are there
        return lists, predicted

    def _fit(self, events: DataFrame, value: str, implicit: bool) -> Any:
        from pyspark.ml.recommendation import ALS

        from trustrec_spark.jvm.ml import check_parameters

        rows = events.selectExpr("user", "item", f"float({value}) AS rating").dropna()
        cores = events.sparkSession.sparkContext.defaultParallelism
        own: dict[str, Any] = {
            "seed": 0,
            "checkpointInterval": 3,
            "numUserBlocks": cores,
            "numItemBlocks": cores,
        }
        own |= self.parameters | {"implicitPrefs": implicit}
        try:
            als = ALS(**own)
            check_parameters(als)
        except (TypeError, PySparkException) as error:
            raise InputError(f"mllib: {error}") from None
        return als.fit(rows)


def _unseen(model: Any, split: Split, k: int) -> DataFrame:
    """MLlib lists what a user has too, so each is asked for about that many items more."""
    seen = split.train.pairs.select("user", "item")
    counts = seen.join(split.test, "user", "left_semi").groupBy("user").count()
    asked = counts.selectExpr("user", f"int(pow(4, ceil(log(4, greatest(count + {k}, 64))))) AS n")
    lengths = [row.n for row in asked.select("n").distinct().collect()] or [k]
    parts = [model.recommendForUserSubset(asked.where(f"n = {n}"), n) for n in lengths]
    listed = reduce(DataFrame.union, parts).selectExpr("user", "inline(recommendations)")
    rank = F.row_number().over(Window.partitionBy("user").orderBy(F.desc("rating"), "item"))
    ranked = listed.join(seen, ["user", "item"], "left_anti").select(
        "user", "item", rank.alias("rank")
    )
    return ranked.where(F.col("rank") <= k)


def unpredicted(split: Split) -> DataFrame:
    return split.test.withColumn("prediction", F.lit(None).cast("double"))
