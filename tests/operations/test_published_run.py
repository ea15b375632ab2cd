import re
import subprocess
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from pyspark.sql import functions as F
from runs import ROOT, TRUSTREC, contents, lists, manifest, trustrec
from tables import dataset, table

from trustrec_spark.blocks.frames import BlockedTable
from trustrec_spark.data.ids import with_ids
from trustrec_spark.recommend import fitted

TABLES = {"recommendations", "similar_items", "popular", "trust", "suspects", "rejected"}
TABLES |= {"held_back", "user_factors", "item_factors"}


def stage_table(run, stage, name):
    return pd.read_parquet(run / "stages" / manifest(run)["stages"][stage]["folder"] / name)


def test_every_user_gets_ten_items_that_they_do_not_have(night, planted):
    ratings, trust = planted.tables["ratings"], planted.tables["trust"]
    listed = lists(night)
    assert list(listed)[:8] == [
        *("user_id", "rank", "item_id", "title", "score", "predicted_rating", "reason", "via_users")
    ]
    assert len(listed.merge(planted.tables["items"], on=["item_id", "title"])) == len(listed)
    ranks = listed.groupby("user_id")["rank"].agg(list).to_dict()
    assert ranks == {user: [*range(1, 11)] for user in {*ratings.user_id, *trust.truster}}
    assert listed.merge(ratings).empty


def test_via_users_are_only_declared_links(night, planted):
    via = lists(night).explode("via_users").dropna(subset="via_users")
    declared = set(planted.tables["trust"].itertuples(index=False, name=None))
    assert set() < set(zip(via.user_id, via.via_users, strict=True)) <= declared


@pytest.mark.parametrize("blocks", [1, 3])
def test_ids_come_back_in_lists_of_them_and_where_they_are_null(spark, blocks):
    data = dataset(spark, [(4, 2, 5)], blocks=blocks)
    rows = [(0, [4, 1, 2], 2), (1, [], None), (3, None, 0)]
    dense = table(spark, rows, "user int, via array<int>, because int")
    named = with_ids(data, BlockedTable.of_frame(data.blocks.grid, dense))
    assert named.columns == ["user_id", "via_users", "because_item_id"]
    assert sorted(map(tuple, named.collect())) == [
        ("u0", ["u4", "u1", "u2"], "i2"),
        ("u1", [], None),
        ("u3", None, "i0"),
    ]


def test_a_path_leads_from_truster_to_trustee_along_declared_links(night, planted):
    trust = pd.read_parquet(night / "trust").query("hops > 1")
    declared = set(planted.tables["trust"].itertuples(index=False, name=None))
    assert [(path[0], path[-1]) for path in trust.path] == list(
        zip(trust.truster, trust.trustee, strict=True)
    )
    assert set() < {step for path in trust.path for step in pairwise(path)} <= declared


def test_the_planted_attack_is_published(night, planted):
    flagged = pd.read_parquet(night / "suspects").query("flagged")
    assert len(set(flagged.user_id) & set(planted.fakes)) >= 27
    assert set(flagged.target_item_id) == {planted.target}
    assert not any(name.startswith("held") for name in flagged)


def test_what_was_held_back_is_published_reported_and_no_popularity(
    spark, inputs, night, output, unpublished, monkeypatch
):
    item_id = pd.read_parquet(night / "popular").query("rank == 1").item_id.iloc[0]
    item = stage_table(night, "ingest", "items").set_index("item_id").item[item_id]
    users, found = len(pd.read_parquet(night / "suspects")), fitted.suspects_of
    held = dict.fromkeys(["held_items", "surge_items"], F.array(F.lit(int(item))))
    held |= {"counted_items": F.array().cast("array<int>"), "surge_reasons": F.lit(["A surge."])}

    def all_in_a_surge(data, settings):
        suspects = found(data, settings).frame().withColumns(held)
        return BlockedTable.of_frame(data.blocks.grid, suspects)

    monkeypatch.setattr(fitted, "suspects_of", all_in_a_surge)
    folder = unpublished("held")
    for stage in ("shilling", "recommend"):
        next(folder.glob(f"stages/{stage}-*/done.json")).unlink()
    printed = trustrec("run", *inputs, "--output", output, "--run-id", "held").stdout
    assert f"[{item_id}]: a surge is capped, and 0 of its {users}" in printed
    (row,) = pd.read_parquet(folder / "held_back").query("action != 'disliked'").to_dict("records")
    assert row == {
        "item_id": item_id,
        "accounts": users,
        "reason": "A surge.",
        "action": "capped",
        "counted": 0,
    }
    assert item_id not in set(pd.read_parquet(folder / "popular").item_id)
    assert re.search(
        rf"Held back.*\[{item_id}\]<small>A surge", (folder / "report.html").read_text(), re.DOTALL
    )


def test_the_manifest_describes_the_folder_and_no_scratch_is_left(night):
    record = manifest(night)
    assert record["format_version"] == 3
    assert record["rows"] == {name: len(pd.read_parquet(night / name)) for name in TABLES}
    assert list(record["seconds"]) == ["ingest", "shilling", "trust", "pmf", "recommend", "publish"]
    assert {p.name for p in night.iterdir()} == {*TABLES, "stages", "manifest.json", "report.html"}
    folders = {stage["folder"] for stage in record["stages"].values()}
    assert {path.name for path in (night / "stages").iterdir()} == folders
    assert {path.name for path in night.parents[1].iterdir()} == {"LATEST", "runs"}


def test_the_report_is_self_contained_and_keeps_titles_as_text(night, planted):
    page = (night / "report.html").read_text()
    assert f"[{planted.target}]" in page
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|src=|href=|url\(", page)


def test_explain_needs_no_java_and_names_the_people_behind_a_list(night, planted):
    command = [TRUSTREC, "explain", "--run", night.parents[1], "--user", planted.newcomer]
    text = subprocess.check_output(command, env={"PATH": ""}, text=True)
    listed = lists(night).query("user_id == @planted.newcomer")
    assert re.findall(r"^ +\d+\. .*\[(\w+)\]", text, re.MULTILINE) == list(listed.item_id)
    first = listed.explode("via_users").dropna(subset="via_users").iloc[0]
    friend, item = first.via_users, first.item_id
    rating = planted.tables["ratings"].set_index(["user_id", "item_id"]).rating[friend, item]
    assert f"user {friend} rated it {rating}: trust" in text
    assert f"{planted.newcomer} -> " in text
    assert "\x1b" not in text


def test_explain_says_who_is_suspected_and_who_is_unknown(night, planted):
    fake = pd.read_parquet(night / "suspects").query("flagged").user_id.iloc[0]
    text = trustrec("explain", "--run", night, "--user", fake).stdout
    assert re.search(f"Flagged as fake.*{planted.target}", text)
    assert "no user 'u1'" in trustrec("explain", "--run", night, "--user", "u1", status=2).stderr


def test_explain_cites_only_what_people_liked(night, planted):
    text = trustrec("explain", "--run", night, "--user", "u001").stdout
    cited = [float(rating) for rating in re.findall(r"rated it ([\d.]+)", text)]
    assert min(cited) >= 4
    own = planted.tables["ratings"].query("user_id == 'u001'").set_index("item_id").rating
    assert (own[re.findall(r"(?:you liked|like their) .*?\[(\w+)\]", text)] >= 4).all()


def test_predict_gives_one_finite_row_per_pair_and_overwrites_nothing(night, tmp_path):
    first = lists(night).iloc[0]
    pairs = [(first.user_id, first.item_id)] * 2 + [("new", first.item_id), ("007", "new")]
    pd.DataFrame(pairs, columns=["user_id", "item_id"]).to_csv(tmp_path / "p.csv", index=False)
    command = ["predict", "--run", night, "--pairs", tmp_path / "p.csv", "--output"]
    trustrec(*command, tmp_path / "scored")
    scored = pd.read_parquet(tmp_path / "scored")
    assert sorted(zip(scored.user_id, scored.item_id, strict=True)) == sorted(pairs)
    assert np.isfinite(scored.prediction).all()
    known = scored.query("user_id == @first.user_id").prediction
    assert list(known) == pytest.approx([first.predicted_rating] * 2, abs=1e-4)
    before = contents(tmp_path)
    for taken in ("scored", "p.csv"):
        assert "exists" in trustrec(*command, tmp_path / taken, status=2).stderr
    assert contents(tmp_path) == before


def test_the_manuals_lines_put_the_lists_in_a_table(spark, output, night, tmp_path):
    _, code = re.findall(r"```python\n(.*?)```", (ROOT / "docs/outputs.md").read_text(), re.DOTALL)
    own = spark.newSession()
    own.sql(f"CREATE DATABASE shop LOCATION '{tmp_path}/shop'")
    own.catalog.setCurrentDatabase("shop")
    exec(code.replace('"out/', f'"{output}/'), {"spark": own})
    assert own.table("recommendations").count() == len(lists(night))
    own.sql("DROP DATABASE shop CASCADE")


def test_a_run_with_links_on_two_blocks_takes_few_jobs(spark, inputs, tmp_path):
    context = spark.sparkContext
    context.setJobGroup("counted", "")
    try:
        trustrec("run", *inputs, "--output", tmp_path, "--set=engine.blocks=2")
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    assert 50 < len(context.statusTracker().getJobIdsForGroup("counted")) <= 110
