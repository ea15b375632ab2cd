"""Stored tables that lose rows, and failures of the machine."""

import os
import shutil

import pyarrow.parquet as pq
import pytest
from runs import assert_same_lists, latest, manifest, trustrec

from trustrec_spark import pipeline
from trustrec_spark.config import Settings
from trustrec_spark.data.dataset import Layout
from trustrec_spark.runs import Draft, Output, Run, stages
from trustrec_spark.runs.draft import StageResult
from trustrec_spark.runs.warm_start import previous_model


def largest_part(run, table):
    return max(run.glob(f"**/{table}/*.parquet"), key=lambda part: part.stat().st_size)


def halve(part):
    """A sound file with half its rows, which is how a table looks when another part has gone."""
    rows = pq.read_table(part)
    pq.write_table(rows[: len(rows) // 2], part.with_name("part-half.parquet"))
    part.unlink()


def garble(part):
    whole = part.read_bytes()
    part.write_bytes(whole[:10] + bytes(200) + whole[210:])


DAMAGE = {
    "halved": halve,
    "gone": lambda part: shutil.rmtree(part.parent),
    "cut short": lambda part: part.write_bytes(part.read_bytes()[:100]),
}


def test_a_stage_that_lost_rows_is_done_anew(inputs, output, night, unpublished):
    halve(largest_part(unpublished("next"), "events"))
    log = trustrec("run", *inputs, "--output", output, "--run-id", "next").stderr
    assert "The ingest stage is done anew" in log
    assert "pmf was already done" in log
    assert_same_lists(latest(output), night)


def test_rows_lost_during_the_run_stop_it(inputs, output, unpublished, monkeypatch):
    folder, publish = unpublished("next"), pipeline.publish

    def after_a_loss(*arguments):
        halve(largest_part(folder, "recommendations"))
        return publish(*arguments)

    monkeypatch.setattr(pipeline, "publish", after_a_loss)
    result = trustrec("run", *inputs, "--output", output, "--run-id", "next", status=2)
    assert "is damaged" in result.stderr
    assert latest(output).name == "night"


def test_rows_that_never_reach_the_drivers_storage_stop_the_stage(spark, tmp_path, monkeypatch):
    table = spark.range(0, 10, 1, 2)
    write = type(table.write).parquet

    def on_two_disks(writer, folder):
        write(writer, folder)
        next(tmp_path.rglob("part-*.parquet")).unlink()

    monkeypatch.setattr(type(table.write), "parquet", on_two_disks)
    with pytest.raises(RuntimeError, match=r"10 rows were written .* 5 are there"):
        Draft(spark, str(tmp_path)).save(
            "trust", "any", lambda: StageResult({}, {"trust": table}, {})
        )


@pytest.mark.parametrize("damage", DAMAGE)
def test_explain_names_the_damaged_table(output, damage):
    DAMAGE[damage](largest_part(latest(output), "recommendations"))
    (line,) = trustrec("explain", "--run", output, "--user", "u001", status=2).stderr.splitlines()
    assert "is damaged" in line
    assert "/recommendations " in line


@pytest.mark.parametrize("damage", [*DAMAGE.values(), garble], ids=[*DAMAGE, "garbled"])
def test_a_damaged_model_means_a_cold_start(spark, output, night, caplog, damage):
    caplog.set_level("INFO", "trustrec_spark")
    damage(largest_part(latest(output), "user_factors"))
    data = stages.dataset(Run.open(spark, str(night)), Layout())
    assert previous_model(Run.open(spark, str(output)), data, Settings()) is None
    assert "So this run starts cold" in caplog.text


def test_a_damaged_latest_run_does_not_stop_the_next(spark, inputs, output, unpublished):
    unpublished("next")
    shutil.rmtree(latest(output) / "stages")
    trustrec("run", *inputs, "--output", output, "--run-id", "next")
    assert manifest(latest(output))["tonight"]["compared_with"] is None
    (latest(output) / "manifest.json").write_text("")
    folder = Output(spark, str(output))
    assert folder.last_night().name == "night"
    assert [draft.name for draft in folder.drafts("next")] == ["next~2"]


def test_a_killed_worker_and_a_lost_race_take_one_line(spark, inputs, tmp_path, monkeypatch):
    def killed(*_):
        spark.sparkContext.parallelize([0], 1).foreach(lambda _: os.kill(os.getpid(), 9))

    def overtaken(*_):
        Draft(spark, str(tmp_path / "runs" / "x"))
        return StageResult({}, {}, {})

    for stage, cause in ((killed, "Python worker was killed"), (overtaken, "took over run x")):
        monkeypatch.setattr(pipeline._Stages, "_compute", stage)
        log = trustrec("run", *inputs, "--output", tmp_path, "--run-id", "x", status=1).stderr
        assert "Traceback" not in log
        assert cause in log.splitlines()[-1]
