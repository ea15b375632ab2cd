import pandas as pd
from runs import latest, lists, manifest, trustrec

from trustrec_spark import ingest
from trustrec_spark.config import Settings
from trustrec_spark.runs import Run
from trustrec_spark.runs.warm_start import previous_model


def test_factors_follow_their_ids_when_users_and_items_come_and_go(spark, night):
    rows = [("a-new", "film010", 1.0), ("u005", "a-new", 5.0), ("u007", "film020", 3.0)]
    ratings = spark.createDataFrame(rows, "user_id string, item_id string, rating float")
    data, run = ingest.prepare(Settings(), ratings=ratings), Run.open(spark, str(night))
    model = previous_model(run, data, Settings())
    for name, ids in (("user_factors", ["u005", "u007"]), ("item_factors", ["film010", "film020"])):
        then = pd.read_parquet(night / name).set_index("id").list_factors
        now = {row.id: row.list_factors for row in getattr(model, name).collect()}
        assert now == {1: list(then[ids[0]]), 2: list(then[ids[1]])}
    assert previous_model(run, data, Settings(model="svd")) is None
    assert previous_model(None, data, Settings()) is None


def test_a_warm_run_keeps_the_rankers_and_most_of_the_lists(inputs, output, night, unpublished):
    unpublished("warm")
    result = trustrec("run", *inputs, "--output", output, "--run-id", "warm", "--warm-start")
    assert "factors of run night" in result.stderr
    warm, cold = (manifest(run)["stages"]["pmf"]["facts"] for run in (latest(output), night))
    assert (warm["chosen"], warm["rankers"]) == (cold["chosen"], cold["rankers"])
    assert cold["validation"]
    assert not warm["validation"]
    assert len(warm["convergence"]) < len(cold["convergence"])
    kept = lists(latest(output)).merge(lists(night), on=["user_id", "item_id"])
    assert len(kept) > 0.8 * len(lists(night))
