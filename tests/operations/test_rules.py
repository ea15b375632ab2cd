"""The business's rules on a generated shop, in every table, on demand and in a server."""

import shutil

import numpy as np
import pandas as pd
import pytest
from runs import latest, lists, trustrec

from trustrec_spark import serving
from trustrec_spark.ml import Recommender

USERS, SHELVES, MODELS = 360, 6, 20
COUNTRIES = ("DE", "FR", None)
NOT_IN_FRANCE, ONLY_IN_GERMANY = "s0-m0-M", "s1-m0-M"
PROMOTED, BURIED = "s2-m19-M", "s3-m0-M"
NEW = [f"s{shelf}-new{n}" for shelf in range(SHELVES) for n in range(2)]


def product(item_ids):
    return item_ids.str.replace(r"-[SM]$", "", regex=True)


@pytest.fixture(scope="module")
def frames():
    """Each customer buys from one shelf, mostly its first models and mostly in size M."""
    random, orders = np.random.default_rng(0), []
    liking = 1 / np.arange(2, MODELS + 2)
    for order in range(2 * USERS):
        user = order % USERS
        for model in random.choice(MODELS, 3, replace=False, p=liking / liking.sum()):
            size = "S" if random.random() < 0.15 else "M"
            item = f"s{user // 3 % SHELVES}-m{model}-{size}"
            orders.append((f"u{user}", item, 1_700_000_000 + 3600 * order, order))
    ids = [f"s{s}-m{m}-{size}" for s in range(SHELVES) for m in range(MODELS) for size in "SM"]
    items = pd.DataFrame({"item_id": ids + NEW})
    items["category"] = items.item_id.str[:2]
    items["item_group_id"] = product(items.item_id).where(~items.item_id.isin(NEW))
    users = [(f"u{n}", COUNTRIES[n % 3]) for n in range(USERS)]
    allowed = [(item, "de " if item == ONLY_IN_GERMANY else None) for item in items.item_id]
    return {
        "purchases": pd.DataFrame(orders, columns=["user_id", "item_id", "timestamp", "order_id"]),
        "items": items,
        "users": pd.DataFrame(users, columns=["user_id", "country"]),
        "allow-items": pd.DataFrame(allowed, columns=["item_id", "Country"]),
        "deny-items": pd.DataFrame({"item_id": [NOT_IN_FRANCE], "country": ["FR"]}),
        "boost": pd.DataFrame({"item_id": [PROMOTED, BURIED], "weight": [30, 0.001]}),
    }


@pytest.fixture(scope="module")
def given(frames, tmp_path_factory):
    """Gives the options for the three inputs and for the named rules."""
    folder = tmp_path_factory.mktemp("files")
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    return lambda *rules: [
        f"--{name}={folder / name}.csv" for name in ("purchases", "items", "users", *rules)
    ]


@pytest.fixture(scope="module")
def plain(spark, given, tmp_path_factory):
    output = tmp_path_factory.mktemp("plain")
    trustrec("run", *given(), "--output", output, "--run-id", "night")
    return latest(output)


@pytest.fixture(scope="module")
def rerun(plain, tmp_path_factory):
    """Runs the night of `plain` again with other rules, in a copy of its folder."""

    def run(*options, status=0):
        output = shutil.copytree(plain.parents[1], tmp_path_factory.mktemp("ruled") / "out")
        said = trustrec("run", *options, "--output", output, "--run-id", "night", status=status)
        return said.stderr if status else (latest(output), said.stderr)

    return run


@pytest.fixture(scope="module")
def ruled(rerun, given):
    run, said = rerun(*given("allow-items", "deny-items", "boost"))
    assert "pmf was copied" in said
    return run


@pytest.fixture(scope="module")
def with_new(rerun, given):
    return rerun(*given(), "--set=recommend.new_item_places=1")[0]


def countries(rows, frames, item):
    listed = rows.query("item_id == @item").merge(frames["users"])
    return set(listed.country.fillna("unknown"))


def test_a_list_holds_one_variant_of_a_product_that_is_new_to_its_reader(plain, frames):
    rows, bought = lists(plain), frames["purchases"]
    listed = set(zip(rows.user_id, product(rows.item_id), strict=True))
    assert len(listed) == 10 * USERS
    assert not listed & set(zip(bought.user_id, product(bought.item_id), strict=True))
    for name, other in (("similar_items", "similar_item_id"), ("bought_together", "other_item_id")):
        page = pd.read_parquet(plain / name)
        page["other"] = product(page[other])
        assert len(page) > 100 and not page.duplicated(["item_id", "other"]).any()
        assert (page.other != product(page.item_id)).all()
    popular = pd.read_parquet(plain / "popular")
    assert (
        not popular.assign(item_id=product(popular.item_id))
        .duplicated(["category", "item_id"])
        .any()
    )


def test_an_item_is_listed_only_where_it_is_open(plain, ruled, frames):
    for name in ("recommendations", "buy_again"):
        before, after = (pd.read_parquet(run / name) for run in (plain, ruled))
        for item in (NOT_IN_FRANCE, ONLY_IN_GERMANY):
            assert countries(before, frames, item) == {"DE", "FR", "unknown"}
            assert countries(after, frames, item) == {"DE"}
    assert len(lists(ruled)) == 10 * USERS
    for_anybody = {"popular": "item_id", "similar_items": "similar_item_id"}
    for name, column in (for_anybody | {"bought_together": "other_item_id"}).items():
        before, after = (set(pd.read_parquet(run / name)[column]) for run in (plain, ruled))
        assert NOT_IN_FRANCE in before and not after & {NOT_IN_FRANCE, ONLY_IN_GERMANY}


def test_an_audience_is_drawn_from_where_the_item_is_open(ruled, frames, tmp_path):
    (tmp_path / "launch.csv").write_text(f"item_id\n{ONLY_IN_GERMANY}\n")
    trustrec(
        "audience", "--run", ruled, "--items", tmp_path / "launch.csv", "--output", tmp_path / "a"
    )
    assert countries(pd.read_parquet(tmp_path / "a"), frames, ONLY_IN_GERMANY) == {"DE"}


def test_a_boost_multiplies_the_score(plain, ruled):
    before, after = (lists(run).set_index(["item_id", "user_id"]).score for run in (plain, ruled))
    both = pd.concat([before[PROMOTED], after[PROMOTED]], axis=1, join="inner").to_numpy()
    assert len(both) and both[:, 1] == pytest.approx(30 * both[:, 0], rel=1e-3)
    assert len(after[PROMOTED]) > len(before[PROMOTED])
    assert len(after.get(BURIED, ())) < len(before[BURIED]) / 5


def test_a_list_that_no_rule_touches_stays_as_it_was(plain, ruled):
    before, after = lists(plain), lists(ruled)
    named = [NOT_IN_FRANCE, ONLY_IN_GERMANY, PROMOTED, BURIED]
    both = pd.concat([before, after])
    touched = both.user_id[both.item_id.isin(named)]
    before, after = (
        rows.loc[~rows.user_id.isin(touched), ["user_id", "item_id", "score"]]
        for rows in (before, after)
    )
    assert len(before) > 3 * USERS
    pd.testing.assert_frame_equal(before, after, rtol=1e-4)


def test_new_items_share_their_places_by_how_well_they_suit(with_new):
    rows = lists(with_new)
    new = rows.query("reason == 'new'")
    assert len(rows) == 10 * USERS and new.user_id.nunique() == len(new) == USERS
    shelves = "s" + (new.user_id.str[1:].astype(int) // 3 % SHELVES).astype(str)
    assert (new.item_id.str[:2] == shelves).mean() > 0.9
    assert set(NEW) <= set(new.item_id)
    assert new.item_id.value_counts().max() < USERS / SHELVES


def test_a_list_is_the_top_of_the_scores_of_all_items(ruled, frames, tmp_path):
    pairs = frames["users"].head(36).merge(frames["items"], how="cross")[["user_id", "item_id"]]
    pairs.to_csv(tmp_path / "pairs.csv", index=False)
    trustrec(
        "predict", "--run", ruled, "--pairs", tmp_path / "pairs.csv", "--output", tmp_path / "s"
    )
    scored = pd.read_parquet(tmp_path / "s").sort_values("score", ascending=False)
    assert len(scored) == len(pairs) and scored.score.between(0, 30).all()
    assert countries(scored.query("score > 0"), frames, ONLY_IN_GERMANY) == {"DE"}
    top = scored.groupby("user_id").head(10).merge(lists(ruled), on=["user_id", "item_id"])
    assert len(top) == 360 and top.score_x.to_numpy() == pytest.approx(top.score_y, rel=1e-3)


@pytest.mark.parametrize("which", ["ruled", "with_new"])
def test_a_server_applies_the_same_rules(request, which):
    run = request.getfixturevalue(which)
    model, rows = serving.load(run), lists(run)
    served = [
        (r.item_id, r.reason) for user in rows.user_id.unique() for r in model.recommend(user)
    ]
    assert (np.array(served) == rows[["item_id", "reason"]].to_numpy()).mean() > 0.995


def test_a_visitor_gets_only_what_is_open_to_everybody(plain, ruled):
    events = [{"item_id": f"s0-m{model}-M"} for model in (1, 2)]
    before, after = (
        {r.item_id for r in serving.load(run).recommend(events=events)} for run in (plain, ruled)
    )
    assert NOT_IN_FRANCE in before - after and len(after) == 10


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        ("--deny-items", "item_id,country\ns0-m0-M,France", "no user has any of the values"),
        ("--deny-items", "item_id,city\ns0-m0-M,Lyon\ns0-m0-M,Bonn", "differ in 'city'"),
        ("--boost", "item_id,weight\ns0-m0-M,0", "must be above 0"),
        ("--boost", "item_id,weight\ns0-m0-M,2\ns0-m0-M,3", "has the weights 2 and 3"),
        ("--boost", "item_id,weight\ns0-m0-M,2\ns0-m1-M,high", "high"),
    ],
)
def test_a_rule_that_cannot_apply_stops_the_run(rerun, given, tmp_path, option, text, cause):
    (tmp_path / "rule.csv").write_text(text)
    assert cause in rerun(*given(), option, tmp_path / "rule.csv", status=2)


def test_evaluate_shows_what_the_rules_cost(spark, given, tmp_path):
    first_models = [f"s{shelf}-m{model}-M" for shelf in range(SHELVES) for model in range(5)]
    (tmp_path / "deny.csv").write_text("\n".join(["item_id", *first_models]))
    trustrec(
        "evaluate",
        *given(),
        "--deny-items",
        tmp_path / "deny.csv",
        "--models=trustrec",
        "--output",
        tmp_path / "e",
    )
    (results,) = (tmp_path / "e").rglob("results")
    ndcg = (
        pd.read_parquet(results)
        .query("metric == 'ndcg' and group == 'all'")
        .set_index("model")
        .value
    )
    assert ndcg["trustrec with rules"] < 0.7 * ndcg["trustrec"]


def test_the_estimator_takes_the_rules_and_keeps_them_when_saved(spark, frames, tmp_path):
    made = {
        name.replace("-", "_"): spark.createDataFrame(
            frame.astype(object).where(frame.notna(), None)
        )
        for name, frame in frames.items()
    }
    purchases, columns = made.pop("purchases"), {"userCol": "user_id", "itemCol": "item_id"}
    model = Recommender(**columns, **made, implicitPrefs=True, scoreCol="score").fit(purchases)
    model.save(str(tmp_path / "saved"))
    model = type(model).load(str(tmp_path / "saved"))
    rows = model.recommendForAllUsers(10).selectExpr("user_id", "inline(recommendations)")
    scored = model.transform(rows).toPandas()
    assert countries(scored, frames, ONLY_IN_GERMANY) == {"DE"}
    assert scored.score.to_numpy() == pytest.approx(scored.rating, rel=1e-3)
