"""What published ALS jobs do, each run with MLlib's import and with ours.

The ratings are a whole matrix of rank 1, so any random start leads to the same predictions.
"""

import json
from functools import partial

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel, recommendation
from pyspark.ml.evaluation import RankingEvaluator, RegressionEvaluator
from pyspark.ml.feature import IndexToString, Normalizer, StringIndexer
from pyspark.ml.functions import array_to_vector, vector_to_array
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder, TrainValidationSplit
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from tables import table

from trustrec_spark import ml

ROWS = [(u, i, (1 + u / 8) * (1 + i / 4)) for u in range(9) for i in range(7)]
QUICK = {
    "rank": 1,
    "maxIter": 2,
    "regParam": 1e-4,
    "seed": 1,
    "numUserBlocks": 1,
    "numItemBlocks": 1,
}
ON_A_PART = {"coldStartStrategy": "drop", "maxIter": 6, "regParam": 0.02}
RMSE = partial(RegressionEvaluator, labelCol="rating")
JOBS = []


def job(function):
    JOBS.append(function)
    return function


@pytest.fixture(scope="module")
def ratings(spark):
    return table(spark, ROWS, "user int, item int, rating double")


@pytest.fixture(scope="module")
def libraries(ratings):
    """For each import, its ALS with quick settings, and a model that it has fitted."""
    kinds = [partial(library.ALS, **QUICK) for library in (recommendation, ml)]
    return [(als, als().fit(ratings)) for als in kinds]


@job
def scores_a_random_split(als, ratings, **_):
    train, test = ratings.randomSplit([0.8, 0.2], seed=1)
    return RMSE().evaluate(als(**ON_A_PART).fit(train).transform(test))


@job
def filters_nan_by_hand(model, ratings, **_):
    scored = model.transform(ratings.withColumn("user", F.col("user") + 5))
    return scored.filter(scored.prediction != float("nan"))


@job
def drops_seen_items_by_a_self_join(model, ratings, **_):
    everything = ratings.select("user").distinct().crossJoin(ratings.select("item").distinct())
    ratings = ratings.where("user != item")
    scored = model.transform(everything)
    same = (scored["user"] == ratings["user"]) & (scored["item"] == ratings["item"])
    joined = scored.alias("scored").join(ratings.alias("seen"), same, "outer")
    return joined.where("seen.rating IS NULL").select("scored.*")


@job
def reads_the_best_of_a_grid_from_java(als, ratings, **_):
    estimator = als(**ON_A_PART)
    grid = ParamGridBuilder().addGrid(estimator.regParam, [500.0, 0.1]).build()
    search = CrossValidator(estimator=estimator, estimatorParamMaps=grid, evaluator=RMSE())
    best = search.setNumFolds(2).setSeed(1).fit(ratings).bestModel
    parent = best._java_obj.parent()
    return [parent.getRegParam(), parent.getMaxIter(), parent.getRank(), best.rank]


@job
def searches_in_parallel(als, ratings, **_):
    estimator = als(**ON_A_PART)
    grid = ParamGridBuilder().addGrid(estimator.regParam, [500.0, 0.1]).build()
    search = TrainValidationSplit(estimator=estimator, estimatorParamMaps=grid, evaluator=RMSE())
    return int(np.argmin(search.setParallelism(2).setSeed(1).fit(ratings).validationMetrics))


@job
def takes_its_parameters_from_an_optimiser(als, ratings, **_):
    estimator = als(rank=np.float64(1), maxIter=np.int64(4))
    return estimator.fit(ratings, {estimator.predictionCol: "score"}).transform(ratings)


@job
def chains_setters_and_is_nonnegative(als, ratings, **_):
    renamed = ratings.toDF("userId", "movieId", "stars")
    estimator = als().setUserCol("userId").setItemCol("movieId").setRatingCol("stars")
    model = estimator.setNonnegative(True).setRank(4).setMaxIter(6).setSeed(3).fit(renamed)
    lowest = model.userFactors.selectExpr("min(array_min(features)) >= 0").first()[0]
    return [lowest, RMSE(labelCol="stars").evaluate(model.transform(renamed)) < 0.2]


@job
def indexes_text_ids_and_turns_them_back(als, ratings, **_):
    named = ratings.selectExpr("user", "'sku' || item AS sku", "rating")
    fitted = Pipeline(stages=[StringIndexer(inputCol="sku", outputCol="item"), als()]).fit(named)
    indexer, model = fitted.stages
    best = model.recommendForAllUsers(2).selectExpr("user", "inline(recommendations)")
    return IndexToString(inputCol="item", outputCol="sku", labels=indexer.labels).transform(best)


@job
def explodes_lists_with_their_places(model, **_):
    lists = model.recommendForAllUsers(3)
    return lists.select("user", F.posexplode("recommendations")).select("user", "pos", "col.*")


@job
def finds_audiences_in_sql(model, ratings, **_):
    model.recommendForAllItems(2).createOrReplaceTempView("audiences")
    return ratings.sparkSession.sql("SELECT item, recommendations.user FROM audiences")


@job
def recommends_for_subsets(model, ratings, **_):
    some = ratings.where("user < 2 AND item < 3")
    return [model.recommendForUserSubset(some, 2), model.recommendForItemSubset(some, 2)]


@job
def exports_lists_through_pandas(model, **_):
    lists = model.recommendForAllUsers(2).toPandas().sort_values("user")
    return [[entry["item"] for entry in entries] for entries in lists.recommendations]


@job
def exports_lists_as_json(model, **_):
    text = model.recommendForAllUsers(1).orderBy("user").select(F.to_json(F.struct("*"))).first()[0]
    return list(json.loads(text)["recommendations"][0].items())


@job
def judges_implicit_lists(als, ratings, **_):
    liked = ratings.where("item > 3")
    lists = als(implicitPrefs=True, alpha=5.0, regParam=0.1).fit(liked).recommendForAllUsers(3)
    truth = liked.groupBy("user").agg(F.collect_list(F.expr("double(item)")).alias("label"))
    listed = F.expr("cast(recommendations.item AS array<double>)")
    judged = lists.withColumn("prediction", listed).join(truth, "user")
    return RankingEvaluator(metricName="precisionAtK", k=3).evaluate(judged)


@job
def ranks_predictions_in_a_window(model, ratings, **_):
    place = F.row_number().over(Window.partitionBy("user").orderBy(F.desc("prediction")))
    return model.transform(ratings).withColumn("place", place).where("place <= 2")


@job
def finds_similar_items_from_the_factors(model, **_):
    vectors = model.itemFactors.select("id", array_to_vector("features").alias("vector"))
    unit = Normalizer(inputCol="vector", outputCol="unit").transform(vectors)
    unit = unit.select("id", vector_to_array("unit")[0].alias("x"))
    return unit.alias("a").crossJoin(unit.alias("b")).selectExpr("a.id", "b.id", "a.x * b.x")


@job
def multiplies_the_factors_in_numpy(model, **_):
    users, items = (
        np.array([row.features for row in factors.cache().orderBy("id").collect()])
        for factors in (model.userFactors, model.itemFactors)
    )
    model.userFactors.unpersist(), model.itemFactors.unpersist()
    return (users @ items.T).tolist()


@job
def scores_every_pair_of_a_loaded_model(model, folder, **_):
    model.write().overwrite().save(folder)
    loaded = type(model)().load(folder)
    users, items = (
        loaded.userFactors.selectExpr("id user"),
        loaded.itemFactors.selectExpr("id item"),
    )
    return loaded.transform(users.crossJoin(items))


@job
def saves_a_pipeline(als, ratings, folder, **_):
    Pipeline(stages=[als()]).fit(ratings).write().overwrite().save(folder)
    return PipelineModel.load(folder).transform(ratings)


@job
def has_other_types_and_awkward_columns(als, ratings, **_):
    odd = ratings.selectExpr(
        "double(user) user", "bigint(item) item", "cast(rating AS decimal(9, 4)) rating", "1 `a.b`"
    ).withColumns({"_p": F.lit("kept"), "features": F.lit(2), "id": F.lit(3)})
    return als().fit(odd).transform(odd)


def plain(result):
    """A result as one list of values. A DataFrame gives its columns' types and its sorted rows."""
    if isinstance(result, DataFrame):
        return plain([result.dtypes, sorted(result.collect())])
    if isinstance(result, list | tuple):
        return [value for part in result for value in plain(part)]
    return [result]


@pytest.mark.parametrize("run", JOBS)
def test_a_job_gives_the_same_with_either_import(run, libraries, ratings, tmp_path):
    theirs, ours = (
        plain(run(als=als, model=model, ratings=ratings, folder=str(tmp_path / "saved")))
        for als, model in libraries
    )
    assert ours == [pytest.approx(v, abs=0.05) if isinstance(v, float) else v for v in theirs]
