import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial

import pandas as pd
import pytest
from runs import (
    ENVIRONMENT,
    ROOT,
    SUBMIT,
    assert_same_lists,
    contents,
    latest,
    lists,
    manifest,
    trustrec,
)
from standalone import wait_for

from trustrec_spark import pipeline
from trustrec_spark.config.loader import load
from trustrec_spark.ingest import Inputs
from trustrec_spark.jvm import files
from trustrec_spark.runs import Draft
from trustrec_spark.runs.draft import StageResult


class Killed(BaseException):
    """Like a signal, it passes every `except Exception`."""


def request(inputs, *assignments):
    paths = dict(option.removeprefix("--").split("=", 1) for option in inputs)
    return pipeline.Request(Inputs(**paths), load(None, assignments))


def computed(log):
    return re.findall(r"(\w+) started", log)


def assert_night_is_served(output, night):
    assert latest(output).name == "night"
    assert contents(latest(output)) == contents(night)


def test_a_run_cut_short_at_each_commit_resumes_to_the_same_lists(
    inputs, output, night, monkeypatch, caplog
):
    stages = ["ingest", "shilling", "trust", "pmf", "recommend"]
    cuts = [*(f"/{stage}-.*done.json" for stage in stages), "manifest.json", "LATEST"]
    write = files.write_text

    def write_or_die(spark, path, text):
        if cuts and re.search(f"{cuts[0]}$", path):
            del cuts[0]
            raise Killed
        write(spark, path, text)

    monkeypatch.setattr(files, "write_text", write_or_die)
    command = ["run", *inputs, "--output", output, "--run-id", "next"]
    while cuts:
        with pytest.raises(Killed):
            trustrec(*command)
        assert_night_is_served(output, night)
    trustrec(*command)
    assert computed(caplog.text) == [stage for stage in [*stages, "publish"] for _ in range(2)]
    assert latest(output).name == "next"
    assert len(list((latest(output) / "stages").iterdir())) == len(stages)
    assert_same_lists(latest(output), night)


def test_a_stage_job_killed_by_signal_is_taken_up_by_the_next(inputs, output, night, unpublished):
    folder = unpublished("next")
    for stage in ("trust", "pmf", "recommend"):
        next(folder.glob(f"stages/{stage}-*/done.json")).unlink()
    arguments = [*inputs, "--output", output, "--run-id", "next"]
    command = [SUBMIT, ROOT / "jobs" / "pmf.py", *arguments]
    with subprocess.Popen(command, env=ENVIRONMENT, start_new_session=True) as job:
        try:
            wait_for(lambda: [*folder.glob("stages/trust-*/done.json")] or job.poll() is not None)
        finally:
            os.killpg(job.pid, signal.SIGKILL)
    assert job.returncode == -signal.SIGKILL
    assert_night_is_served(output, night)
    assert computed(trustrec("run", *arguments, "--until", "pmf").stderr) == ["pmf"]
    assert_night_is_served(output, night)
    assert computed(trustrec("run", *arguments).stderr) == ["recommend", "publish"]
    assert_same_lists(latest(output), night)


@pytest.mark.parametrize("until", ["trust", "publish"])
def test_a_published_id_again_changes_nothing_and_a_rollback_stands(inputs, output, night, until):
    earlier = shutil.copytree(night, output / "runs" / "earlier")
    record = manifest(night) | {"run_id": "earlier", "published": "2020-01-01"}
    (earlier / "manifest.json").write_text(json.dumps(record))
    (output / "LATEST").write_text("earlier\n")
    before = contents(output)
    result = trustrec("run", *inputs, "--output", output, "--run-id", "night", "--until", until)
    assert not computed(result.stderr)
    assert contents(output) == before


def test_a_published_id_with_catalogue_rules_is_redone_beside_itself(
    inputs, output, night, planted, tmp_path
):
    allowed = sorted(set(planted.tables["ratings"].item_id))[:6]
    (tmp_path / "allow.txt").write_text("\n".join([*allowed, "unknown"]))
    (tmp_path / "deny.txt").write_text(f"item_id\n{allowed[0]}\n")
    rules = ["--allow-items", tmp_path / "allow.txt", "--deny-items", tmp_path / "deny.txt"]
    (tmp_path / "never.csv").write_text(f"user_id,item_id\nu001,{allowed[1]}\n")
    rules += ["--exclude", tmp_path / "never.csv", "--set", "recommend.include_seen=true"]
    result = trustrec("run", *inputs, *rules, "--output", output, "--run-id", "night")
    assert computed(result.stderr) == ["recommend", "publish"]
    assert contents(output / "runs" / "night") == contents(night)
    assert latest(output).name == "night~2"
    offered = lists(latest(output)).groupby("user_id").item_id.agg(sorted).to_dict()
    assert offered == dict.fromkeys(lists(night).user_id, allowed[1:]) | {"u001": allowed[2:]}
    assert set(pd.read_parquet(latest(output) / "popular").item_id) == {*allowed[1:]}
    assert set(pd.read_parquet(latest(output) / "similar_items").similar_item_id) <= {*allowed[1:]}


def test_each_change_affects_its_own_stage_and_those_after_it(spark, tmp_path):
    ratings = tmp_path / "ratings.csv"
    ratings.write_text("a,b,1\n")

    def prints(*assignments):
        return pipeline._fingerprints(spark, request([f"--ratings={ratings}"], *assignments))

    def changed(*assignments):
        return [stage for stage, value in prints(*assignments).items() if value != before[stage]]

    before = prints()
    assert changed("publish.keep_runs=2") == []
    assert changed("recommend.top_n=3") == ["recommend"]
    assert changed("shilling.rule=none") == ["shilling", "trust", "pmf", "recommend"]
    assert changed("ratings.scale=[1,5]") == list(before)
    ratings.write_text("a,b,2\n")
    os.utime(ratings, (1, 1))
    assert changed() == list(before)


def test_a_stage_done_anew_withdraws_the_record_of_the_table_that_it_replaces(spark, tmp_path):
    for fingerprint, first in (("one", 0), ("other", 10)):
        result = StageResult({}, {}, {"trust": spark.range(first, first + 3)})
        Draft(spark, str(tmp_path)).save("trust", fingerprint, partial(copy, result))
    draft = Draft(spark, str(tmp_path))
    assert not draft.offers("trust", "one")
    assert draft.offers("trust", "other")
    assert sorted(pd.read_parquet(tmp_path / "trust").id) == [10, 11, 12]


def test_a_dataframe_never_resumes_a_stale_stage(spark, tmp_path):
    for users in (2, 3):
        ratings = spark.range(users).selectExpr("id AS user_id", "7 AS item_id", "4 AS rating")
        given = pipeline.Request(Inputs(ratings=ratings))
        run = pipeline.run(spark, given, str(tmp_path), "same", until="ingest")
        assert run.table("ingest", "users").count() == users


def test_an_object_store_is_written_in_place_and_by_one_process_only(
    inputs, output, night, unpublished, monkeypatch
):
    first = unpublished("next")
    (first / "stages" / "in_place").write_text(
        "gone"
    )  # it began to write a table, and may be alive
    monkeypatch.setattr(files, "OBJECT_STORES", ("file",))
    monkeypatch.delattr(files, "move")
    monkeypatch.setattr(files, "local_path", lambda *_: None)
    result = trustrec("run", *inputs, "--output", output, "--run-id", "next")
    assert computed(result.stderr) == ["publish"]
    assert latest(output).name == "next~2"
    assert not (latest(output) / "stages" / "in_place").exists()
    assert_same_lists(latest(output), night)


def test_a_small_file_is_renamed_into_place_on_an_unknown_store(spark, tmp_path, monkeypatch):
    class Azure:
        """The local disk under another name, which records the files that are created."""

        def __getattr__(self, name):
            return getattr(disk, name)

        def getUri(self):
            return spark._jvm.java.net.URI("abfss://box/")

        def create(self, path, overwrite):
            created.append(path.getName())
            return disk.create(path, overwrite)

    locate, created = files.locate, []
    disk = locate(spark, str(tmp_path))[0].getRawFileSystem()
    monkeypatch.setattr(files, "locate", lambda _, path: (Azure(), locate(spark, path)[1]))
    for name in ("first", "second"):
        files.write_text(spark, str(tmp_path / "LATEST"), name)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"LATEST": "second"}
    assert "LATEST" not in created


def test_two_runs_at_once_each_publish_their_own_result(spark, inputs, output, night, unpublished):
    folders = {top_n: unpublished(f"top{top_n}") for top_n in (2, 3)}

    def run(top_n):
        pipeline.run(spark, request(inputs, f"recommend.top_n={top_n}"), str(output), f"top{top_n}")

    with ThreadPoolExecutor() as pool:
        list(pool.map(run, folders))
    assert latest(output) in folders.values()
    for top_n, folder in folders.items():
        assert manifest(folder)["settings"]["recommend"]["top_n"] == top_n
        assert list(lists(folder).item_id) == list(lists(night).query("rank <= @top_n").item_id)


def test_of_two_processes_with_one_id_the_earlier_commits_nothing(spark, tmp_path):
    first, second = Draft(spark, str(tmp_path)), Draft(spark, str(tmp_path))
    tables = {"recommendations": spark.range(3)}
    for commit in (
        lambda: first.save("trust", "same", lambda: StageResult({}, tables, {})),
        lambda: first.save("recommend", "same", lambda: StageResult({}, {}, tables)),
        lambda: first.seal({}, "page"),
    ):
        with pytest.raises(RuntimeError, match="took over"):
            commit()
    assert [path.name for path in contents(tmp_path)] == ["_owner"]
    second.save("trust", "same", lambda: StageResult({}, tables, {}))
    assert second.table("trust", "recommendations").count() == 3


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limits")
@pytest.mark.parametrize("room", [0, 2000])
def test_a_full_disk_leaves_the_last_run_whole(spark, inputs, output, night, unpublished, room):
    folder = unpublished("next")
    before = contents(folder / "stages")
    jvm = spark._jvm.ProcessHandle.current().pid()
    limits = resource.prlimit(jvm, resource.RLIMIT_FSIZE)
    resource.prlimit(jvm, resource.RLIMIT_FSIZE, (room, limits[1]))  # writes past that size fail
    try:
        result = trustrec("run", *inputs, "--output", output, "--run-id", "next", status=1)
    finally:
        resource.prlimit(jvm, resource.RLIMIT_FSIZE, limits)
    assert "File too large" in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
    assert_night_is_served(output, night)
    assert contents(folder / "stages") == before
    assert not (folder / "manifest.json").exists()
