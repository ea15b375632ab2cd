"""What a call leaves in the caller's session, and saving a model over itself."""

import gc
import time
import weakref
from pathlib import Path

import pytest
from pyspark.ml import Pipeline, PipelineModel
from tables import dataset, table

from trustrec_spark import pmf, recommend, schemas
from trustrec_spark.blocks.spark import SparkGrid
from trustrec_spark.config import Settings
from trustrec_spark.errors import InputError
from trustrec_spark.ml import ALS, Recommender

ROWS = [(u, i, 1.0 + (u + i) % 5) for u in range(30) for i in range(20) if (u + i) % 3]


@pytest.fixture(scope="module")
def ratings(spark):
    return table(spark, ROWS, "user int, item int, rating double")


def broadcast_files(spark):
    return set(Path(spark.sparkContext._temp_dir).iterdir())


def cached(spark):
    return set(spark.sparkContext._jsc.getPersistentRDDs())


def test_calls_for_lists_share_one_broadcast_which_goes_with_the_model(spark, ratings):
    model, before = ALS(maxIter=1).fit(ratings), broadcast_files(spark)
    for _ in range(3):
        model.recommendForAllUsers(2).count()
    (made,) = broadcast_files(spark) - before
    del model
    for _ in range(60):
        gc.collect()
        spark._jvm.System.gc()
        if not made.exists():
            return
        time.sleep(0.5)
    pytest.fail("The broadcast's file is still there.")


def test_the_recommender_caches_nothing_and_serves_unknown_users(spark, ratings):
    before = cached(spark)
    model = Recommender().fit(ratings)
    asked = table(spark, [(1,), (777,), (778,)], "user int")
    found = {
        row.user: row.recommendations for row in model.recommendForUserSubset(asked, 3).collect()
    }
    assert found.keys() == {1, 777, 778} and found[777] == found[778] and len(found[777]) == 3
    assert cached(spark) - before == {asked._jdf.queryExecution().logical().rdd().id()}
    dropping = model.copy({model.coldStartStrategy: "drop"})
    assert dropping.recommendForUserSubset(asked, 3).count() == 1


def test_a_call_for_lists_frees_all_but_the_datas_own_blocks(spark, monkeypatch):
    before = cached(spark)
    data, trust, made = dataset(spark, ROWS), schemas.empty(spark, schemas.TRUST), []
    given = cached(spark)
    model, broadcast = pmf.fit(data, trust, Settings()), SparkGrid.broadcast
    own = cached(spark) - given

    def watched(grid, value):
        made.append(weakref.ref(shared := broadcast(grid, value)))
        return shared

    monkeypatch.setattr(SparkGrid, "broadcast", watched)
    eligible = data.items.where("item >= 2").select("item")
    assert recommend.recommend(data, trust, model, Settings(), eligible).count()
    gc.collect()
    assert made and not any(each() for each in made)
    assert cached(spark) - given == own != set()
    data.blocks.release(everything=True)
    assert not cached(spark) - given - before


@pytest.mark.parametrize("in_pipeline", [False, True])
def test_a_model_can_be_saved_over_the_folder_that_it_came_from(ratings, tmp_path, in_pipeline):
    estimator, path = ALS(maxIter=1), str(tmp_path / "model")
    model = (Pipeline(stages=[estimator]) if in_pipeline else estimator).fit(ratings)
    kind, expected = (
        PipelineModel if in_pipeline else type(model),
        model.transform(ratings).collect(),
    )
    model.save(path)
    loaded = kind.load(path)
    loaded.write().overwrite().save(path)
    for each in (loaded, kind.load(path)):
        assert sorted(each.transform(ratings).collect()) == sorted(expected)
    assert [each.name for each in tmp_path.iterdir()] == ["model"]


def test_a_rank_that_numba_cannot_take_is_refused(ratings):
    with pytest.raises(InputError, match="from 1 to 1000"):
        ALS(rank=1001).fit(ratings)
