"""The whole product as an estimator."""

import numpy as np
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder
from tables import table

from trustrec_spark.config import Settings
from trustrec_spark.errors import InputError
from trustrec_spark.ml import Recommender

# Even users like the even items and odd users the odd ones. Each lacks the one of their number.
ROWS = [
    (100 - u, f"i{i}", 5.0 if u % 2 == i % 2 else 2.0)
    for u in range(24)
    for i in range(12)
    if (i - u) % 12 > 1
]
COLUMNS = {"userCol": "who", "itemCol": "what"}


@pytest.fixture(scope="module")
def ratings(spark):
    return table(spark, ROWS, "who long, what string, rating double")


@pytest.fixture(scope="module")
def fitted(spark, ratings):
    trust = table(spark, [(7, 100)], "truster long, trustee long")
    estimator = Recommender(**COLUMNS, trust=trust, settings=Settings(network={"max_hops": 1}))
    return Pipeline(stages=[estimator]).fit(ratings)


def firsts(lists):
    return {row[0]: row.recommendations[0][0] for row in lists.collect()}


def test_lists_are_in_the_callers_ids_and_survive_saving(spark, fitted, tmp_path):
    fitted.save(str(tmp_path / "saved"))
    (model,), (loaded,) = fitted.stages, PipelineModel.load(str(tmp_path / "saved")).stages
    lists = model.recommendForAllUsers(2)
    assert lists.dtypes == [
        ("who", "bigint"),
        ("recommendations", "array<struct<what:string,rating:float>>"),
    ]
    found = firsts(lists)
    assert firsts(loaded.recommendForAllUsers(2)) == found
    assert int(found.pop(7)[1:]) % 2 == 0
    assert found == {100 - u: f"i{u % 12}" for u in range(24)}
    some = table(spark, [(99, "i3")], "who int, what string")
    assert firsts(loaded.recommendForUserSubset(some, 1)) == {99: "i1"}
    assert firsts(loaded.recommendForItemSubset(some, 1))["i3"] in (97, 85)
    assert len(loaded.itemFactors.first().features) == loaded.rank


def test_predictions_follow_the_cold_start_strategy(spark, fitted):
    (model,) = fitted.stages
    pairs = table(
        spark, [(100, "i0", 0), (100, "i1", 1), (555, "i0", 2)], "who int, what string, user int"
    )

    def predicted(strategy):
        rows = model.transform(pairs, {model.coldStartStrategy: strategy}).collect()
        return [row.prediction for row in sorted(rows, key=lambda row: row.user)]

    high, low, unknown = predicted("estimate")
    users = model.model.user_factors.where("id = 24")  # the last in the order of the ids
    p, items = users.first(), sorted(model.model.item_factors.collect())[:2]
    expected = [p.bias + q.bias + np.dot(p.factors, q.factors) for q in items]
    assert [high, low] == pytest.approx(expected, abs=1e-5)
    assert high > low
    assert 2 < unknown < 5
    assert np.isnan(predicted("nan")[2])
    assert predicted("drop") == [high, low]


@pytest.mark.connect
def test_settings_can_be_cross_validated(ratings):
    estimator = Recommender(**COLUMNS)
    plain = [{"model": "svd", "pmf": {"rank": rank}} for rank in (0, 2)]
    grid = ParamGridBuilder().addGrid(estimator.settings, plain).build()
    evaluator = RegressionEvaluator(labelCol="rating")
    search = CrossValidator(estimator=estimator, estimatorParamMaps=grid, evaluator=evaluator)
    assert search.setNumFolds(2).setSeed(0).fit(ratings).bestModel.getSettings().pmf.rank == 2


@pytest.mark.connect
def test_purchases_need_no_value_column(ratings):
    bought = ratings.where("rating = 5").drop("rating")
    model = Recommender(**COLUMNS, implicitPrefs=True).fit(bought)
    assert firsts(model.recommendForAllUsers(1)) == {100 - u: f"i{u % 12}" for u in range(24)}
    asked = table(ratings.sparkSession, [(100, "i0"), (100, "i1")], "who int, what string")
    liked, other = (row.prediction for row in sorted(model.transform(asked).collect()))
    (first,) = model.recommendForUserSubset(asked, 1).first().recommendations
    assert liked == pytest.approx(first.rating, rel=1e-3)
    assert liked > other > 0


@pytest.mark.connect
def test_a_pipeline_with_items_and_labels_survives_saving(spark, ratings, tmp_path):
    items = table(spark, [("new", "Novelty")], "item_id string, title string")
    labels = table(spark, [(100 - u, u < 10) for u in range(20)], "user_id long, fake boolean")
    estimator = Recommender(**COLUMNS, items=items, labels=labels)
    estimator.setSettings({"shilling": {"min_labels": 5}})
    Pipeline(stages=[estimator]).fit(ratings).save(str(tmp_path / "saved"))
    (loaded,) = PipelineModel.load(str(tmp_path / "saved")).stages
    assert loaded.suspects.where("reason = 'Labelled fake.'").count() == 10
    assert loaded.itemFactors.count() == 13
    assert len(firsts(loaded.recommendForAllItems(1))) >= 12


def test_wrong_arguments_name_their_cure(ratings):
    with pytest.raises(InputError, match="Set timeCol"):
        Recommender(**COLUMNS, timeCol="when").fit(ratings)
    with pytest.raises(InputError, match=r"Did you mean lists\.rank"):
        Recommender(**COLUMNS, settings={"lists": {"rnak": 3}}).fit(ratings)
    with pytest.raises(InputError, match="A Spark DataFrame is needed"):
        Recommender(**COLUMNS).fit(ratings.toPandas())
