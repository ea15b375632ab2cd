import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from runs import latest, lists, manifest, trustrec

from trustrec_spark.store import Run

STORED = Path(__file__).with_name("stored_run") / "format-1"


@pytest.mark.parametrize("stored", sorted(STORED.parent.iterdir()), ids=lambda p: p.name)
def test_a_stored_run_still_predicts_and_explains(spark, tmp_path, stored):
    trustrec("predict", "--run", stored, "--pairs", stored / "pairs.csv", "--output", tmp_path)
    now, then = pd.read_parquet(tmp_path), pd.read_csv(stored / "predictions.csv")
    now, then = (table.set_index(["user_id", "item_id"]).prediction for table in (now, then))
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
        pd.DataFrame(run.rows("ingest", n)) for n in ("events", "users", "items")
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
