"""The drop-in ALS beside MLlib's."""

import re
import runpy
from pathlib import Path

import numpy as np
import pyspark
import pytest
from numpy.testing import assert_allclose
from pyspark.ml import Pipeline, PipelineModel, recommendation
from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.feature import StringIndexer
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder
from pyspark.sql import SparkSession
from scipy.optimize import nnls
from tables import table

from trustrec_spark.als import best
from trustrec_spark.als.factorising import FitPlan, factorise
from trustrec_spark.als.mllib import MllibObjective
from trustrec_spark.errors import InputError
from trustrec_spark.ml import ALS, ALSModel, Recommender

SCHEMA = "user long, item long, rating float"
RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.normal(size=(40, 2)) @ RANDOM.normal(size=(2, 25))
SEEN = RANDOM.random(TRUTH.shape) < 0.6
ROWS = [(int(u), int(i), float(TRUTH[u, i])) for u, i in np.argwhere(SEEN)]


@pytest.fixture(scope="module")
def ratings(spark):
    return table(spark, ROWS, SCHEMA)


@pytest.fixture(scope="module")
def model(ratings):
    return ALS(rank=2, regParam=0.01).fit(ratings)


def matrix(factors):
    return np.array([row.features for row in sorted(factors.collect())])


def nonnegative_solution(system, target):
    root = np.linalg.cholesky(system).T
    return nnls(root, np.linalg.solve(root.T, target))[0]


def half_step(rows, others, alpha, solve, regularisation=0.2):
    """The exact solution for each first id of the rows, from the formulas."""
    solved = []
    for own in range(1 + max(row[0] for row in rows)):
        columns, r = np.array([row[1:] for row in rows if row[0] == own]).T
        y, w = others[columns.astype(int)], np.ones_like(r) if alpha is None else alpha * abs(r)
        system, target, count = y.T * w @ y, r @ y, len(r)
        if alpha is not None:
            system, target, count = system + others.T @ others, (1 + w) * (r > 0) @ y, sum(r > 0)
        solved.append(solve(system + regularisation * count * np.eye(2), target))
    return solved


@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize("alpha", [None, 3.0])
def test_it_solves_the_same_equations_as_mllib(spark, alpha, nonnegative):
    """Half the values are below 0, and one pair is there twice. Both end on the users."""
    rows = [*ROWS, ROWS[0]]
    frame = table(spark, rows, SCHEMA)
    given = {"rank": 2, "regParam": 0.2, "maxIter": 4, "implicitPrefs": bool(alpha), "alpha": 3.0}
    given["nonnegative"] = nonnegative
    solve = nonnegative_solution if nonnegative else np.linalg.solve
    theirs, ours = recommendation.ALS(**given).setNumBlocks(1).fit(frame), ALS(**given).fit(frame)
    expected = half_step(rows, matrix(theirs.itemFactors), alpha, solve)
    assert_allclose(matrix(theirs.userFactors), expected, atol=1e-4)
    expected = half_step(rows, matrix(ours.itemFactors), alpha, solve)
    assert_allclose(matrix(ours.userFactors), expected, atol=0.01)
    users, _ = factorise(frame, FitPlan(MllibObjective(0.2, alpha, nonnegative), 2, 4, 0), blocks=3)
    assert_allclose(matrix(users), matrix(ours.userFactors), atol=1e-3)


def test_it_has_mllibs_parameters_methods_and_schemas(ratings, model):
    theirs = recommendation.ALS(rank=2, maxIter=1).setNumBlocks(1)
    defaults = [
        {p.name: v for p, v in a.extractParamMap().items()} for a in (ALS(), type(theirs)())
    ]
    assert defaults[0] == defaults[1] | {"seed": 0}
    fitted = theirs.fit(ratings)
    for mine, other in ((ALS(), theirs), (model, fitted)):
        assert {name for name in dir(other) if name[0] != "_"} <= set(dir(mine))
    for call in (
        lambda m: m.userFactors,
        lambda m: m.transform(ratings),
        lambda m: m.recommendForAllUsers(2),
        lambda m: m.recommendForAllItems(2),
        lambda m: m.recommendForUserSubset(ratings, 2),
        lambda m: m.recommendForItemSubset(ratings, 2),
    ):
        assert call(model).schema == call(fitted).schema


@pytest.mark.parametrize("part_bytes", [2**28, 80])
@pytest.mark.connect
def test_lists_are_the_best_dot_products(spark, model, monkeypatch, part_bytes):
    monkeypatch.setattr(best, "PART_BYTES", part_bytes)
    monkeypatch.setattr(best, "ENCLOSED_BYTES", part_bytes)
    model = ALSModel(model.rank, model.userFactors, model.itemFactors)  # with no parts cut yet
    scores = matrix(model.userFactors) @ matrix(model.itemFactors).T
    for lists, expected in (
        (model.recommendForAllUsers(3), scores),
        (model.recommendForAllItems(3), scores.T),
    ):
        rows = sorted(lists.collect())
        assert [[e[0] for e in r[1]] for r in rows] == np.argsort(-expected)[:, :3].tolist()
        assert_allclose([[e[1] for e in r[1]] for r in rows], -np.sort(-expected)[:, :3], rtol=1e-5)
    some = table(spark, [(3, 4), (3, 4), (99, 99)], "user int, item int")
    assert [(r[0], len(r[1])) for r in model.recommendForUserSubset(some, 50).collect()] == [
        (3, 25)
    ]
    assert [(r[0], len(r[1])) for r in model.recommendForItemSubset(some, 50).collect()] == [
        (4, 40)
    ]
    assert model.recommendForItemSubset(some.where("item = 99"), 5).isEmpty()


def test_unknown_ids_give_nan_or_are_dropped(spark, model):
    pairs = table(spark, [(0, 1, "kept"), (99, 1, "")], "user int, item int, id string")
    known, unknown = sorted(model.transform(pairs).collect())
    assert known.prediction == pytest.approx(TRUTH[0, 1], abs=0.1)
    assert np.isnan(unknown.prediction)
    assert model.copy().setColdStartStrategy("drop").transform(pairs).collect() == [known]


@pytest.mark.connect
def test_text_and_wide_ids_come_back_as_they_were(spark):
    wide = 1205640308657491975
    rows = [(f"{u:0{1 + u % 3}d}é", wide + i, r) for u, i, r in ROWS]
    given = table(spark, rows, "who string, what long, stars double")
    fitted = ALS(rank=2, regParam=0.01, userCol="who", itemCol="what", ratingCol="stars").fit(given)
    assert RegressionEvaluator(labelCol="stars").evaluate(fitted.transform(given)) < 0.05
    lists = {
        row.who: row.recommendations[0].what for row in fitted.recommendForAllUsers(1).collect()
    }
    assert lists.keys() == {row[0] for row in rows}
    assert lists["0é"] == wide + TRUTH[0].argmax()


@pytest.mark.parametrize(
    ("given", "row", "message"),
    [
        ({"rank": 0}, (0, 0, 1.0), "rank=0"),
        ({"userCol": "buyer"}, (0, 0, 1.0), "Set userCol"),
        ({"rnak": 3}, (0, 0, 1.0), "has no rnak"),
        ({}, (None, 0, 1.0), "1 rows have a null id"),
        ({}, (0, 0, float("nan")), "not finite"),
    ],
)
def test_wrong_arguments_name_their_cure(spark, given, row, message):
    with pytest.raises(InputError, match=message):
        ALS(**given).fit(table(spark, [row, (1, 1, 1.0)], SCHEMA))


@pytest.mark.connect
def test_it_works_in_a_cross_validated_pipeline_and_is_saved_without_pickle(ratings, tmp_path):
    als = ALS(rank=2, userCol="index", coldStartStrategy="drop")
    pipeline = Pipeline(stages=[StringIndexer(inputCol="user", outputCol="index"), als])
    grid = ParamGridBuilder().addGrid(als.regParam, [5.0, 0.01]).build()
    evaluator = RegressionEvaluator(labelCol="rating")
    search = CrossValidator(estimator=pipeline, estimatorParamMaps=grid, evaluator=evaluator)
    tuned = search.setNumFolds(2).setSeed(0).fit(ratings)
    assert tuned.avgMetrics[1] < tuned.avgMetrics[0]
    tuned.save(str(tmp_path / "saved"))
    loaded = CrossValidatorModel.load(str(tmp_path / "saved"))
    assert isinstance(loaded.bestModel, PipelineModel)
    assert isinstance(loaded.bestModel.stages[1], ALSModel)
    assert sorted(loaded.transform(ratings).collect()) == sorted(tuned.transform(ratings).collect())
    assert not [path for path in tmp_path.rglob("part-*") if path.read_bytes()[:1] == b"\x80"]


@pytest.mark.connect
def test_it_loads_what_mllib_saved_and_refuses_another_class(ratings, tmp_path):
    estimator = recommendation.ALS(rank=2, maxIter=1).setPredictionCol("p").setNumBlocks(1)
    theirs, folder = estimator.fit(ratings), str(tmp_path / "model")
    theirs.save(folder)
    estimator.save(str(tmp_path / "estimator"))
    ours = ALSModel.load(folder)
    expected, found = (sorted(each.transform(ratings).collect()) for each in (theirs, ours))
    assert [row.p for row in found] == pytest.approx([row.p for row in expected], abs=1e-5)
    assert ALS.load(str(tmp_path / "estimator")).getRank() == 2
    ours.write().overwrite().save(folder)
    assert ALSModel.load(folder).recommendForAllUsers(1).count() == len(TRUTH)
    with pytest.raises(InputError, match="Load it with that class"):
        ALS.load(folder)


def test_a_null_id_is_an_error_as_in_mllib(spark, model):
    with pytest.raises(Exception, match="user holds a null id"):
        model.transform(table(spark, [(None, 1)], "user int, item int")).collect()


def test_lists_pass_sparks_check_of_arrow_schemas(spark, model):
    spark.conf.set(check := "spark.sql.execution.arrow.pyspark.validateSchema.enabled", "true")
    try:
        assert len(model.recommendForAllUsers(1).collect()) == len(TRUTH)
    finally:
        spark.conf.unset(check)


def test_the_parameters_are_explained_as_they_work_here(model):
    for explained in (ALS(), model, Recommender()):
        assert "whole numbers or text" in explained.explainParam("userCol")
        assert "without effect" in explained.explainParam("blockSize")
    assert "an estimate" in Recommender().explainParam("coldStartStrategy")
    assert "integer value range" in recommendation.ALS.userCol.doc  # theirs are untouched


def test_sparks_own_example_runs_with_only_its_import_replaced(
    spark, tmp_path, monkeypatch, capsys
):
    home = Path(pyspark.__file__).parent
    code = (home / "examples/src/main/python/ml/als_example.py").read_text()
    script = tmp_path / "example.py"
    script.write_text(code.replace("pyspark.ml.recommendation", "trustrec_spark.ml"))
    read = pyspark.sql.DataFrameReader.text  # the shared JVM keeps its own working folder
    monkeypatch.setattr(
        pyspark.sql.DataFrameReader, "text", lambda r, path: read(r, str(home / path))
    )
    monkeypatch.setattr(SparkSession, "stop", lambda _: None)
    names = runpy.run_path(str(script), run_name="__main__")
    assert isinstance(names["model"], ALSModel)
    assert 0.5 < float(re.search(r"error = (.*)", capsys.readouterr().out)[1]) < 3
