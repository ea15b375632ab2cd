"""A generated shop on two nights in a row, and on broken ones."""

import re
import shutil
from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from runs import latest, lists, manifest, trustrec

from trustrec_spark.config import Settings
from trustrec_spark.errors import InputError
from trustrec_spark.runs import Run, nightly

PAIR = ["user_id", "item_id"]
CUSTOMER = "https://shop.example/u?id={}"


@pytest.fixture(scope="module")
def orders():
    """Each order takes four items from its customer's shelf. The last day is the 30th."""
    random, rows = np.random.default_rng(0), []
    for order in range(400):
        user, day = random.integers(120), 1 + order * 30 // 400
        for item in random.choice(15, 4, replace=False) + 15 * (user % 8):
            customer = CUSTOMER.format(user) if order % 5 else None
            rows.append((order, customer, f"p{item}", f"2024-01-{day:02}"))
    return pd.DataFrame(rows, columns=["order_id", *PAIR, "timestamp"])


def run_on(orders, folder, *options, status=0):
    orders.to_csv(folder / "orders.csv", index=False)
    inputs = ["--purchases", folder / "orders.csv", "--items", folder / "items.csv"]
    command = ["run", *inputs, "--output", folder / "out", "--warm-start", *options]
    return trustrec(*command, status=status)


@pytest.fixture(scope="module")
def shop(spark, orders, tmp_path_factory):
    """A folder whose `out` has the runs `first`, without the last five days, and `second`."""
    folder = tmp_path_factory.mktemp("nights")
    items = [(f"p{n}", f"Thing {n}\n 99. forged", f"shelf {n // 15}") for n in range(120)]
    pd.DataFrame(items, columns=["item_id", "title", "category"]).to_csv(
        folder / "items.csv", index=False
    )
    run_on(orders[orders.timestamp < "2024-01-26"], folder, "--run-id", "first")
    run_on(orders, folder, "--run-id", "second")
    return folder


def test_the_figures_are_what_the_published_tables_give(shop, orders):
    first, second = (shop / "out" / "runs" / name for name in ("first", "second"))
    then, now = lists(first), lists(second)
    taken = orders.dropna().drop_duplicates(PAIR)
    had, new = taken[taken.timestamp < "2024-01-26"], taken[taken.timestamp >= "2024-01-26"]
    active = set(new.user_id) & set(then.user_id)
    run = Run.open(None, str(first))
    best = pd.DataFrame({"item": run.facts("recommend")["bestsellers"]})
    best = best.merge(pd.DataFrame(run.items()), on="item")
    top = pd.read_parquet(first / "popular").query("category.isna()").sort_values("rank")
    assert list(best.item_id[:10]) == list(top.item_id)
    plain = [
        best.item_id[~best.item_id.isin(had.item_id[had.user_id == user])][:10]
        .isin(new.item_id[new.user_id == user])
        .any()
        for user in active
    ]
    assert manifest(second)["tonight"] == pytest.approx(
        {
            "run_id": "second",
            "compared_with": "first",
            "users": now.user_id.nunique(),
            "places": len(now),
            "items": now.item_id.nunique(),
            "top_item_share": now.item_id.value_counts().max() / now.user_id.nunique(),
            "lists_kept": len(then.merge(now, on=PAIR)) / len(then),
            "events_kept": 1,
            "active_users": len(active),
            "hit_rate": then.merge(new, on=PAIR).user_id.nunique() / len(active),
            "hit_rate_bestsellers": np.mean(plain),
        },
        abs=1e-4,
    )
    assert manifest(second)["earlier_nights"] == [manifest(first)["tonight"]]
    page = (second / "report.html").read_text()
    assert page.index("Tonight against last night") < page.index(">first<") < page.index("Quality")


def test_a_sample_of_users_still_holds_those_who_were_active(spark, shop, monkeypatch):
    monkeypatch.setattr(nightly, "SAMPLED_ROWS", 800)
    first, second = (Run.open(spark, f"{shop}/out/runs/{name}") for name in ("first", "second"))
    sampled, exact = nightly.compare(second, first), second.manifest["tonight"]
    assert all(sampled[key] == exact[key] for key in ("active_users", "hit_rate", "events_kept"))
    assert 0 < abs(sampled["lists_kept"] - exact["lists_kept"]) < 0.1


def test_the_shops_pages_are_published_with_titles(shop, orders):
    run, bought = latest(shop / "out"), orders[PAIR].drop_duplicates()
    again, because = pd.read_parquet(run / "buy_again"), lists(run).dropna(subset="because_item_id")
    assert list(again) == ["user_id", "rank", "item_id", "title", "score"]
    assert len(again.merge(bought)) == len(again) > 0
    because = because[["user_id", "because_item_id"]].set_axis(PAIR, axis=1)
    assert len(because.merge(bought)) == len(because) > 0
    together, popular = (pd.read_parquet(run / name) for name in ("bought_together", "popular"))
    assert list(together) == ["item_id", "rank", "other_item_id", "title", "score", "baskets"]
    item, other = (together[name].str[1:].astype(int) for name in ("item_id", "other_item_id"))
    assert set(item // 15 == other // 15) == {True}
    assert list(together.title.str.split().str[1].astype(int)) == list(other)
    assert list(popular) == ["category", "rank", "item_id", "title", "score"]
    assert list(popular.groupby("category", dropna=False).size()) == [10] * 9


def test_explain_keeps_ids_and_titles_as_text_and_shows_paths_on_request(shop):
    command = ["explain", "--run", shop / "out", "--user", CUSTOMER.format(1)]
    text = trustrec(*command).stdout
    assert text.startswith(f"User {CUSTOMER.format(1)} in run second")
    assert re.findall(r"^ +(\d+)\. ", text, re.MULTILINE) == [*map(str, range(1, 11))]
    assert "inferred from taste" not in text
    assert "inferred from taste" in trustrec(*command, "--paths").stdout


def test_a_purchase_after_the_run_leaves_the_customers_list(shop, tmp_path):
    before = lists(latest(shop / "out")).query(f"user_id == '{CUSTOMER.format(1)}'")
    before[PAIR][:1].assign(timestamp="2024-01-31").to_csv(tmp_path / "p.csv", index=False)
    options = ["--purchases", tmp_path / "p.csv", "--set", "recommend.top_n=5"]
    trustrec("recommend", "--run", shop / "out", *options, "--output", tmp_path / "new")
    found = pd.read_parquet(tmp_path / "new")
    assert (set(found.user_id), len(found)) == ({CUSTOMER.format(1)}, 5)
    assert before.item_id.iloc[0] not in set(found.item_id)
    assert len(found.merge(before, on=PAIR)) >= 3


def test_a_night_with_shuffled_codes_is_stopped_until_it_is_accepted(shop, orders, tmp_path):
    folder = shutil.copytree(shop, tmp_path / "shop")
    broken = orders.assign(item_id=orders.item_id.sample(frac=1, random_state=0).to_numpy())
    message = run_on(broken, folder, "--run-id", "third", status=2).stderr.splitlines()[-1]
    assert "ids or ratings in the input have changed" in message
    assert latest(folder / "out").name == "second"
    inputs = ["--purchases", folder / "orders.csv", "--items", folder / "items.csv"]
    cure = message.removesuffix(".").split()[-2:]
    trustrec("run", *inputs, "--output", folder / "out", "--warm-start", "--run-id", "third", *cure)
    assert latest(folder / "out").name == "third"


def test_shuffled_codes_are_stopped_though_every_row_has_the_time_of_loading(
    shop, orders, tmp_path
):
    folder = shutil.copytree(shop, tmp_path / "shop")
    codes = orders.item_id.sample(frac=1, random_state=0).to_numpy()
    broken = orders.assign(item_id=codes, timestamp="2024-02-01")
    assert "ids or ratings in the input have changed" in run_on(broken, folder, status=2).stderr


def test_events_that_left_a_moving_window_are_not_missed(spark, shop):
    first, second = (Run.open(spark, f"{shop}/out/runs/{name}") for name in ("first", "second"))
    table, start = second.table, 1705708800  # 20 January
    second.table = lambda stage, name: (
        table(stage, name).where(f"time >= {start}") if name == "events" else table(stage, name)
    )
    assert nightly.compare(second, first)["events_kept"] < 0.5
    second.facts("ingest")["time_range"][0] = start
    assert nightly.compare(second, first)["events_kept"] == 1


@pytest.mark.parametrize(
    ("fell", "top_n", "message"),
    [
        ({"users": 0, "places": 0, "items": 0}, 10, "serve 0 users"),
        ({"users": 0}, 3, "serve 0 users"),
        ({"places": 300}, 10, "fill 300 places"),
        ({"items": 12}, 10, "hold 12 items"),
        ({"places": 300, "items": 12}, 3, None),
        ({"hit_rate": 0, "lists_kept": 0.1, "items": 50, "events_kept": None}, 10, None),
    ],
)
def test_lists_that_serve_far_less_are_stopped(shop, fell, top_n, message):
    last = Run.open(None, str(shop / "out"))
    tonight, settings = last.manifest["tonight"] | fell, Settings(recommend={"top_n": top_n})
    with pytest.raises(InputError, match=message) if message else nullcontext():
        nightly.check_night(tonight, last, settings, last.manifest["inputs"])
