"""Splits, metrics and the evaluate command."""

import math

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from tables import dataset, table

from trustrec_spark import evaluation, ingest
from trustrec_spark.cli import main
from trustrec_spark.config import Settings
from trustrec_spark.errors import InputError
from trustrec_spark.evaluation import metrics


def pairs(frame):
    return {(row.user, row.item) for row in frame.collect()}


def test_metrics_on_a_worked_example(spark):
    # User 0 wants {1, 2, 3} and gets [2, 3]; newcomer 1 gets nothing; user 2 hits at rank 2.
    test = [
        (0, 1, 4.0, 4.0),
        (0, 2, 4.0, 3.0),
        (0, 3, None, 3.0),
        (1, 1, 1.0, 4.0),
        (2, 5, 2.0, 2.0),
    ]
    predicted = table(spark, test, "user int, item int, rating float, prediction double")
    lists = table(
        spark, [(0, 2, 1), (0, 3, 2), (2, 3, 1), (2, 5, 2)], "user int, item int, rank int"
    )
    history = table(spark, [(0, 9), (2, 4)], "user int, history long")
    found = list(metrics.scores(metrics.per_user(predicted, lists, 2), lists, history, 10))
    value = {(score.group, score.metric): score.value for score in found}
    rmse, second = math.sqrt(10 / 4), 1 / math.log2(3)
    expected = {
        "rmse": rmse,
        "mae": 1,
        "influence": 2 * rmse / (1 + rmse),
        "ndcg": (1 + second) / 3,
    }
    expected |= {"precision": 0.5, "recall": (2 / 3 + 1) / 3, "hit_rate": 2 / 3, "coverage": 0.3}
    assert {name: value["all", name] for name in expected} == pytest.approx(expected)
    assert value["with history", "ndcg"] == pytest.approx((1 + second) / 2)
    assert value["fewer than 5 ratings", "ndcg"] == pytest.approx(second)
    assert (value["newcomers", "ndcg"], value["newcomers", "rmse"]) == (0, 3)
    (precision,) = [s for s in found if (s.group, s.metric) == ("all", "precision")]
    assert precision.high == pytest.approx(0.5 + 1.96 * math.sqrt(0.5) / 3)


def test_the_random_split_is_repeatable_and_loses_nothing(spark):
    data = dataset(spark, [(u, i, 3) for u in range(100) for i in range(10)])
    split, test = (parts := evaluation.random_split(data)), pairs(parts.test)
    assert pairs(split.train.pairs) == pairs(data.pairs) - test
    assert 180 < len(test) < 300
    assert len({u for u, _ in pairs(split.train.pairs)}) < 100
    shuffled = dataset(spark, [(u, i, 3) for i in range(10) for u in range(100)])
    assert pairs(evaluation.random_split(shuffled).test) == test
    assert pairs(evaluation.random_split(data, seed=1).test) != test
    with pytest.raises(InputError, match="needs timestamps"):
        evaluation.time_split(data, None)


def test_a_later_repeat_purchase_does_not_reach_the_training_part(spark, tmp_path):
    rows = [f"u{n % 3},i{n},2,{1_600_000_000 + n * 86400}" for n in range(10)]
    lines = ["user_id,item_id,quantity,timestamp", *rows, "u0,i0,50,1700000000"]
    (tmp_path / "log.csv").write_text("\n".join(lines))
    inputs = ingest.Inputs(purchases=str(tmp_path / "log.csv"))
    data = ingest.read(spark, inputs, Settings())
    split = evaluation.time_split(data, lambda time: ingest.read(spark, inputs, Settings(), time))
    assert {(row.item, row.quantity) for row in split.train.pairs.collect()} == {
        (n, 2) for n in range(8)
    }
    assert {(row.item, row.rating) for row in split.test.collect()} == {(8, 1), (9, 1)}


def test_the_command_compares_models_under_attack(spark, tmp_path):
    random = np.random.default_rng(0)
    user, item = np.nonzero(random.random((150, 90)) < 0.6)
    rows = pd.DataFrame(
        {"user_id": user, "item_id": item, "rating": random.integers(2, 6, len(user))}
    )
    rows[user % 3 == item % 3].to_csv(tmp_path / "ratings.csv", index=False)
    arguments = ["evaluate", "--ratings", tmp_path / "ratings.csv", "--output", tmp_path / "out"]
    arguments += ["--attack", "average", "--attack-size", "0.3"]
    arguments += ["--set", "shilling.rule=none", "--set", "network.weight=none"]
    result = CliRunner().invoke(main, list(map(str, arguments)))
    assert result.exit_code == 0, result.output
    (folder,) = (tmp_path / "out" / "evaluations").iterdir()
    value = (
        pd.read_parquet(folder / "results").set_index(["model", "attack", "group", "metric"]).value
    )
    assert value["trustrec", "none", "all", "ndcg"] > 2 * value["popular", "none", "all", "ndcg"]
    pushed = value["popular"].xs("target_prediction", level="metric")
    assert pushed["average", "all"] > pushed["none", "all"] + 0.3
    cell = f"{value['trustrec', 'none', 'all', 'ndcg']:.4f}"
    assert cell in result.stdout
    assert cell in (folder / "report.html").read_text()


def test_a_lead_has_the_interval_of_the_paired_differences(spark):
    random = np.random.default_rng(0)
    ndcg, squared = random.random((2, 40)), random.random((2, 40)) * [[2], [3]]
    rated = random.integers(1, 4, 40)
    schema = "user int, ndcg double, squared double, rated long, one int"
    first, other = (
        table(
            spark,
            zip(range(40), n.tolist(), s.tolist(), rated.tolist(), [1] * 40, strict=True),
            schema,
        )
        for n, s in zip(ndcg, squared, strict=True)
    )
    history = table(spark, [(0, 9)], "user int, history long")
    found = {s.metric: s for s in metrics.leads(first, other, history) if s.group == "all"}
    gaps = ndcg[0] - ndcg[1]
    assert found["ndcg_lead"].value == pytest.approx(gaps.mean())
    assert found["ndcg_lead"].high == pytest.approx(gaps.mean() + 1.96 * gaps.std() / 40**0.5)

    def lead(users):
        return np.diff(np.sqrt(squared[:, users].sum(axis=1) / rated[users].sum()))[0]

    resampled = np.std([lead(random.integers(40, size=40)) for _ in range(2000)])
    assert found["rmse_lead"].value == pytest.approx(lead(np.arange(40)))
    assert found["rmse_lead"].high - lead(np.arange(40)) == pytest.approx(1.96 * resampled, rel=0.1)


@pytest.fixture(scope="module")
def shop(spark):
    """Each user buys an item a day, views the last one beforehand, and then the first one again."""
    rows = [(u, i, "purchase", 1_600_000_000 + i * 86400) for u in range(20) for i in range(5)]
    rows += [(u, 4, "view", 1_600_000_001) for u in range(20)]
    rows += [(u, 0, "purchase", 1_600_500_000) for u in range(20)]
    log = table(spark, rows, "user int, item int, event_type string, timestamp long")
    return lambda before=None: ingest.read(spark, ingest.Inputs(purchases=log), Settings(), before)


def test_held_out_pairs_do_not_leak_through_the_history(shop):
    data = shop()
    split = evaluation.random_split(data)
    assert pairs(split.train.events) == pairs(data.pairs) - pairs(split.test)

    for split in (
        evaluation.last_split(data),
        evaluation.time_split(data, shop, cut=1_600_300_000),
    ):
        assert pairs(split.test) == {(u, 4) for u in range(20)}
        assert {tuple(row) for row in split.train.pairs.select("rating", "quantity").collect()} == {
            (1, 1)
        }
        facts = split.train.facts
        assert (facts.kinds, facts.repeats) == ({"purchase": 80, "view": 20}, 0)
        assert facts.time_range == (1_600_000_000, 1_600_000_000 + 3 * 86400)
        assert split.train.events.count() == 100
    with pytest.raises(InputError, match="they run from 2020-09-13"):
        evaluation.time_split(data, shop, cut=5)


def test_the_command_scores_mllib_and_given_lists_on_a_given_test_set(spark, tmp_path):
    """Users like the items of their own third. Each is tested on one, and so is a stranger."""
    liked = [(u, i, 2 + u % 4) for u in range(30) for i in range(18) if u % 3 == i % 3]
    rows = pd.DataFrame(liked, columns=["user_id", "item_id", "rating"])
    held = rows.item_id // 3 == rows.user_id // 3 % 6
    rows[~held].to_parquet(tmp_path / "train")
    stranger = pd.DataFrame([("new", "rare", 3), (0, 3, 2)], columns=rows.columns)
    pd.concat([rows[held], stranger]).to_csv(tmp_path / "test", index=False)
    theirs = [
        (u, [{"item_id": 99, "rating": 0.9}, {"item_id": i, "rating": 0.2}])
        for u, i, _ in rows[held].to_numpy()
    ]
    pd.DataFrame(theirs, columns=["user_id", "recommendations"]).to_parquet(tmp_path / "theirs")
    arguments = ["evaluate", "--ratings", tmp_path / "train", "--output", tmp_path / "out"]
    arguments += ["--lists", f"old={tmp_path / 'theirs'}", "--models", "mllib"]
    arguments += ["--mllib", "rank=3", "--mllib", "maxIter=12"]
    assert "needs --test" in CliRunner().invoke(main, list(map(str, arguments))).output
    result = CliRunner().invoke(main, list(map(str, [*arguments, "--test", tmp_path / "test"])))
    assert result.exit_code == 0, result.output
    (folder,) = (tmp_path / "out" / "evaluations").iterdir()
    value = pd.read_parquet(folder / "results").set_index(["model", "group", "metric"]).value
    second = 1 / math.log2(3)
    assert value["old", "with history", "ndcg"] == pytest.approx(second)
    assert value["old", "all", "ndcg"] == pytest.approx(second * 30 / 31)
    assert value["mllib", "with history", "ndcg"] == pytest.approx(1)
    assert value["old", "with history", "ndcg_lead"] == pytest.approx(1 - second)
    assert value["mllib", "newcomers", "rmse"] == pytest.approx(
        rows[~held].rating.mean() - 3, rel=1e-4
    )
    for shown in (result.stdout, (folder / "report.html").read_text()):
        assert shown.index("In short") < shown.index("The lead of mllib") < shown.index("All: 31")
        assert "Only 30 test users" in shown
