import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from runs import latest, lists, manifest, trustrec
from tables import dataset, table

from trustrec_spark import schemas
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.ingest.earlier import upgraded
from trustrec_spark.runs import Run

STORED = Path(__file__).with_name("stored_run") / "format-1"


@pytest.mark.parametrize("stored", sorted(STORED.parent.iterdir()), ids=lambda p: p.name)
def test_a_stored_run_still_predicts_and_explains(spark, tmp_path, stored):
    trustrec("predict", "--run", stored, "--pairs", stored / "pairs.csv", "--output", tmp_path)
    now, then = pd.read_parquet(tmp_path), pd.read_csv(stored / "predictions.csv")
    now, then = (rows.set_index(["user_id", "item_id"]).prediction for rows in (now, then))
    assert now.to_dict() == pytest.approx(then.to_dict(), abs=1e-5)
    text = trustrec("explain", "--run", stored, "--user", "u001").stdout
    assert re.findall(r"\d\. .*\[(\w+)\]", text) == list(
        lists(stored).query("user_id == 'u001'").item_id
    )


def test_settings_that_are_gone_do_not_keep_a_run_from_opening():
    run = Run.open(None, str(STORED))
    run.manifest["settings"] |= {"gone": {"a": 1}}
    run.manifest["settings"]["pmf"] |= {"rank_gone": 1}
    assert (run.settings().pmf.rank, run.settings().recommend.top_n) == (2, 3)


def test_a_run_follows_one_in_format_1_and_takes_its_id(spark, tmp_path):
    shutil.copytree(STORED, tmp_path / "out" / "runs" / "stored")
    (tmp_path / "out" / "LATEST").write_text("stored")
    run = Run.open(None, str(STORED))
    events, users, items = (
        pd.DataFrame(run.rows(run.stored("ingest", n))) for n in ("events", "users", "items")
    )
    ratings = events.merge(users).merge(items)[["user_id", "item_id", "rating"]]
    ratings.to_csv(tmp_path / "ratings.csv", index=False)
    command = ["run", "--ratings", tmp_path / "ratings.csv", "--output", tmp_path / "out"]
    result = trustrec(*command, "--run-id", "stored", "--warm-start")
    assert "earlier release's model, so this one starts cold" in result.stderr
    tonight = manifest(latest(tmp_path / "out"))["tonight"]
    assert (tonight["run_id"], tonight["events_kept"]) == ("stored~2", 1)


def test_a_newer_format_and_a_folder_without_a_run_are_refused(spark, tmp_path):
    newer = shutil.copytree(STORED, tmp_path / "newer")
    (newer / "manifest.json").write_text(json.dumps(manifest(STORED) | {"format_version": 4}))
    predict = ["predict", "--pairs", STORED / "pairs.csv", "--output", tmp_path / "scored"]
    for command in (predict, ["explain", "--user", "u001"]):
        assert "Upgrade trustrec" in trustrec(*command, "--run", newer, status=2).stderr
        assert "no published run" in trustrec(*command, "--run", tmp_path, status=2).stderr


@pytest.mark.parametrize("with_history", [True, False], ids=["format 2", "format 1"])
def test_an_earlier_formats_purchases_merge_into_the_pairs_that_it_stored(spark, with_history):
    """User 0 bought four of item 0 in two orders. The status of the second is "refunded"."""
    pairs = [(0, 0, 1.0, 3.0, 100), (1, 1, 0.5, 1.0, 300)]
    history = [(0, 0, 100, 0, 3.0, 7), (0, 0, 200, 0, 1.0, 8), (0, 0, 250, 5, 9.0, 8)]
    history += [(1, 1, 300, 0, 1.0, 9), (1, 0, 300, 1, 1.0, 9), (None, 1, 400, 0, 1.0, 10)]
    data = dataset(spark, [(1, 1, 1)])
    tables = data.tables() | {"events": table(spark, pairs, schemas.PAIRS)}
    facts = {"explicit": False, "sources": {"purchases": {"understood": {"columns": {}}}}}
    if with_history:
        columns = "user int, item int, time long, kind byte, quantity float, basket long"
        tables["history"] = table(spark, history, columns)
        facts["sources"]["purchases"]["understood"]["columns"]["event_type"] = "status"
        facts["kinds"] = {"purchase": 4, "view": 1, "refund": 1}
    now = Dataset.of_tables(*upgraded(tables, data.facts.model_copy(update=facts), "log"))
    assert sorted(map(tuple, now.pairs.collect())) == pairs
    assert now.events.count() == len(history if with_history else pairs)
