import json
import os
import shutil
from dataclasses import replace

import pytest
from pyspark.sql import functions as F
from runs import contents, latest, trustrec

from trustrec_spark import recommend
from trustrec_spark.blocks.frames import BlockedTable
from trustrec_spark.jvm import files
from trustrec_spark.runs import Output, Run, stages


def publish_by_hand(output, name, day):
    folder = output / "runs" / name
    (folder / "trust").mkdir(parents=True)
    (folder / "trust" / "part").write_text(name)
    record = {"format_version": 1, "versions": {"trustrec": "0"}, "published": f"2020-01-{day:02}"}
    record["run_id"] = name
    (folder / "manifest.json").write_text(json.dumps(record))
    (output / "LATEST").write_text(name)
    return folder


def test_a_shrunken_input_stops_the_run_until_it_is_accepted(planted, output, tmp_path):
    planted.tables["ratings"].head(500).to_csv(tmp_path / "few.csv", index=False)
    command = ["run", "--ratings", tmp_path / "few.csv", "--output", output, "--run-id", "few"]
    message = trustrec(*command, status=2).stderr.splitlines()[-1]
    assert "has 500 events" in message
    assert latest(output).name == "night"
    cure = message.removesuffix(".").split()[-2:]
    assert "ingest is done" in trustrec(*command, *cure, "--until", "ingest").stdout


def test_each_kind_of_broken_result_is_refused(spark, night):
    fitted = stages.fitted_model(Run.open(spark, str(night)))
    data, model, lists = fitted.data, fitted.stored.model, fitted.lists.frame().localCheckpoint()
    had = data.pairs.where("user = 2").first().item
    wrong = {
        "score": F.expr("if(user = 1, float('nan'), score)"),
        "item": F.expr(f"if(user = 2 AND rank = 1, {had}, item)"),
    }
    lists = lists.where("user NOT IN (3, 4)").withColumns(wrong)
    bias = F.expr("if(id < 4, float('-inf'), bias)")
    denied = lists.where("user = 5").first().item
    broken = recommend.FittedModel(
        data,
        fitted.settings,
        replace(
            fitted.stored,
            model=replace(model, item_factors=model.item_factors.withColumn("bias", bias)),
        ),
        recommend.CatalogueRules(
            data.items.where(f"item != {denied}"), lists.where("user = 6 AND rank <= 3")
        ),
    )
    broken.lists = BlockedTable.of_frame(data.blocks.grid, lists)
    with pytest.raises(RuntimeError) as error:
        stages.recommend_result(broken, "night")
    assert str(error.value).endswith(
        "scores that are not finite: 10; factors that are not finite: 4; "
        "listed items that the user has: 1; "
        f"listed items that are denied: {lists.where(f'item = {denied}').count()}; "
        "listed pairs that are excluded: 3; users without a list: 2."
    )


def test_rules_that_leave_no_item_are_refused(inputs, output, unpublished, tmp_path):
    unpublished("next")
    (tmp_path / "allow.txt").write_text("item_id\nunknown\n")
    command = ["run", *inputs, "--allow-items", tmp_path / "allow.txt", "--output", output]
    assert "no item is left" in trustrec(*command, "--run-id", "next", status=2).stderr


@pytest.mark.parametrize(
    ("theirs", "options", "message"),
    [
        ("out/LATEST", [], "does not name a published run"),
        ("out/runs/x/notes.txt", ["--run-id", "x"], "holds other files"),
        ("out/notes.txt", ["--run-id", "../x"], "letters, digits"),
        ("out/notes.txt", ["--trust", "out"], "lies in an input"),
        ("out/notes.txt", ["--trust", "missing.csv"], "no such file"),
        ("out/notes.txt", ["--trust", ""], "takes one path"),
        ("out/notes.txt", ["--ratings", "more.csv"], "takes one path"),
        ("out/notes.txt", ["--until", "ingest"], "needs --run-id"),
        ("out/notes.txt", ["--trust", "10:30.csv"], "colon"),
        ("out", [], "is a file"),
    ],
)
def test_a_refusal_touches_nothing(spark, inputs, tmp_path, theirs, options, message):
    (tmp_path / theirs).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / theirs).write_text("mine")
    before = contents(tmp_path)
    options = [tmp_path / word if word == "out" else word for word in options]
    result = trustrec("run", inputs[0], *options, "--output", tmp_path / "out", status=2)
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert contents(tmp_path) == before


def test_old_runs_go_only_when_asked_and_only_our_files(spark, tmp_path):
    runs = {name: publish_by_hand(tmp_path, name, day) for day, name in enumerate("fedcba", 1)}
    (tmp_path / "LATEST").write_text("f")  # rolled back by hand
    (runs["e"] / "notes.txt").write_text("mine")
    (tmp_path / "runs" / "theirs" / "trust").mkdir(parents=True)
    output = Output(spark, str(tmp_path), inputs=[str(runs["d"] / "trust")])
    before = contents(tmp_path)
    output.tidy(None)
    assert contents(tmp_path) == before
    output.tidy(2)
    assert {path.name for path in (tmp_path / "runs").iterdir()} == {*"abdef", "theirs"}
    assert [path.name for path in runs["e"].iterdir()] == ["notes.txt"]
    assert all((runs[name] / "trust" / "part").exists() for name in "abdf")


@pytest.mark.parametrize("served", ["d2", "current"])
def test_nothing_is_pruned_through_a_link_and_a_copy_is_not_a_run(spark, tmp_path, served):
    out = tmp_path / "out"
    old, new = publish_by_hand(out, "d1", 2), publish_by_hand(out, "d2", 3)
    archived = publish_by_hand(tmp_path / "archive", "d0", 1)
    (out / "runs" / "d0").symlink_to(archived)
    (out / "runs" / "current").symlink_to(old if served == "current" else new)
    backup = shutil.copytree(old, out / "runs" / "backup")
    (out / "LATEST").write_text(served)
    Output(spark, str(out)).tidy(1)
    assert all((run / "trust" / "part").exists() for run in (new, archived, backup, latest(out)))
    assert old.exists() == (served == "current")


def test_an_unfinished_run_is_kept_for_a_week_by_the_times_of_files(spark, output, unpublished):
    recent, old = unpublished("recent"), unpublished("old")
    os.utime(old / "_owner", (1, 1))
    os.utime(old / "stages")  # as an object store reports a folder
    Output(spark, str(output)).tidy(1)
    assert (recent.exists(), old.exists()) == (True, False)


def test_latest_never_moves_back_to_an_earlier_run(spark, tmp_path):
    earlier = publish_by_hand(tmp_path, "earlier", 1)
    publish_by_hand(tmp_path, "later", 2)
    (earlier / "_owner").write_text("slow")
    Output(spark, str(tmp_path)).finish(Run.open(spark, str(earlier)), None)
    assert latest(tmp_path).name == "later"


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("at s3a://KEY:se/c+r@t@bucket/a.csv: gone", "at s3a://***@bucket/a.csv: gone"),
        ("s3a://KEY:123/abc@host/a", "s3a://***@host/a"),
        ("https://TOKEN@host/a and s3a://bucket/a@b", "https://***@host/a and s3a://bucket/a@b"),
        ('"https://host/a?sig=secret&x=1", next', '"https://host/a?***", next'),
        ("abfss://box@account/day=?/a@b", "abfss://box@account/day=?/a@b"),
        ("hdfs://node:8020/ann@example/a?.csv", "hdfs://node:8020/ann@example/a?.csv"),
    ],
)
def test_credentials_are_redacted_and_nothing_else(text, shown):
    assert files.redact(text) == shown


def test_an_output_that_cannot_be_written_is_refused_at_once(spark, inputs):
    folder = "nosuchstore://bucket/out"
    assert "cannot be written" in trustrec("run", *inputs, "--output", folder, status=2).stderr
