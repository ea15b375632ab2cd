"""A generated shop under its defaults: a promotion, bad reviews, returns, rules and a stranger."""

import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from runs import ROOT, latest, lists, manifest, trustrec

from trustrec_spark.config.presets import PRESETS

COLUMNS = ["user_id", "item_id", "quantity", "timestamp", "order_id"]
TODAY = "14/03/2024"
BESTSELLER, DEAL, FLOP, SECRET = "p0", "p119", "p118", "secret"
CUSTOMER, FRIEND, STRANGER, RETURNER = "1.0", "900.0", "901.0", "2.0"


def save(folder, name, rows, columns):
    pd.DataFrame(rows, columns=columns).to_csv(folder / f"{name}.csv", index=False)
    return f"--{name}={folder / name}.csv"


def table(run, name):
    return pd.read_parquet(run / name)


@pytest.fixture(scope="module")
def orders():
    """Customers buy from their own shelf. Most take the bestseller, and everybody pays postage."""
    random, rows = np.random.default_rng(0), []
    for order in range(900):
        user, day = order % 300, f"{1 + order // 70:02}/03/2024"
        items = [f"p{item}" for item in 1 + random.choice(14, 4, replace=False) + 14 * (user % 8)]
        items += [f"p{n}" for n in random.integers(1, 113, 3)]
        items += ["POST", *([BESTSELLER] if user > 9 and random.random() < 0.3 else [])]
        rows += [(f"{user}.0", item, 1, day, order) for item in items]
    rows += [(CUSTOMER, SECRET, 1, TODAY, 900), (RETURNER, BESTSELLER, 1, TODAY, 901)]
    rows += [(RETURNER, BESTSELLER, -1, TODAY, 902)]
    rows += [(f"{1000 + n}.0", DEAL, 1, TODAY, 1000 + n) for n in range(400)]
    return rows


@pytest.fixture(scope="module")
def options(orders, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    titles = [(f"p{n}", f"Thing {n}") for n in range(120)]
    links = [(STRANGER, CUSTOMER), (FRIEND, CUSTOMER), (CUSTOMER, FRIEND)]
    return [
        save(folder, "purchases", orders, COLUMNS),
        save(folder, "items", titles, ["item_id", "title"]),
        save(folder, "trust", links, ["truster", "trustee"]),
        save(folder, "deny-items", ["POST"], ["item_id"]),
        "--set=recommend.top_n=20",
    ]


@pytest.fixture(scope="module")
def shop(spark, options, tmp_path_factory):
    output = tmp_path_factory.mktemp("out")
    printed = trustrec("run", *options, "--output", output).stdout
    assert re.search(r"Thing 119 \[p119\]: a surge of purchases is reported; 400 of 400", printed)
    return latest(output)


@pytest.fixture(scope="module")
def reviews(tmp_path_factory):
    """Five strangers give the bestseller one star, and eight customers the flop."""
    rows = [(f"{800 + n}.0", BESTSELLER, 1) for n in range(5)]
    rows += [(f"{n}.0", FLOP, 1) for n in range(10, 18)] + [(CUSTOMER, "p116", 5)]
    rows += [(f"{n}.0", f"p{1 + 14 * (n % 8)}", 4 + n % 2) for n in range(20, 60)]
    folder = tmp_path_factory.mktemp("reviews")
    return save(folder, "ratings", rows, ["user_id", "item_id", "rating"])


@pytest.fixture(scope="module")
def reviewed(spark, orders, options, reviews, tmp_path_factory):
    output = tmp_path_factory.mktemp("reviewed")
    flops = [("10.0", FLOP, 1, TODAY, 903)]
    purchases = save(output.parent, "purchases", orders + flops, COLUMNS)
    printed = trustrec("run", purchases, *options[1:], reviews, "--output", output).stdout
    assert "Thing 118 [p118]: in no list" in printed
    return latest(output)


def listed(run, user):
    return lists(run).query("user_id == @user")


def test_a_promotion_is_reported_and_tops_the_bestsellers(shop):
    (row,) = table(shop, "held_back").to_dict("records")
    assert (row["item_id"], row["action"], row["counted"]) == (DEAL, "reported", 400)
    assert table(shop, "popular").query("rank == 1").item_id.tolist() == [DEAL]
    assert re.search(r"Thing 119.*reported", (shop / "report.html").read_text())


def test_purchases_pass_only_along_links_that_are_declared_both_ways(shop):
    friends, strangers = listed(shop, FRIEND), listed(shop, STRANGER)
    assert CUSTOMER in set(friends.via_users.explode())
    assert set(strangers.reason) == {"popular"} and not strangers.via_users.map(len).any()
    assert SECRET not in set(strangers.item_id)
    assert not np.any(table(shop, "user_factors").set_index("id").list_factors[STRANGER])


def test_beside_ratings_a_one_way_link_carries_those_alone(reviewed):
    named = listed(reviewed, STRANGER).explode("via_users").dropna(subset="via_users")
    assert named.item_id.tolist() == ["p116"]
    assert SECRET not in set(listed(reviewed, STRANGER).item_id)
    assert listed(reviewed, FRIEND).via_users.map(len).sum() > 5


def test_a_site_may_say_that_purchases_are_public(options, tmp_path):
    public = ["--set=network.public_purchases=true", "--run-id=x", "--until=trust"]
    trustrec("run", *options, *public, "--output", tmp_path)
    trust = pd.read_parquet(next(tmp_path.glob("runs/x/trust")))
    assert trust.declared.sum() == 3


def test_dislike_is_weighed_against_buyers_and_told(reviewed):
    held = table(reviewed, "held_back").query("action == 'disliked'")
    assert held[["item_id", "accounts"]].values.tolist() == [[FLOP, 8]]
    assert BESTSELLER in set(table(reviewed, "popular").item_id)
    assert (lists(reviewed).item_id == BESTSELLER).sum() > 80
    assert FLOP not in {*lists(reviewed).item_id, *table(reviewed, "similar_items").similar_item_id}
    again = table(reviewed, "buy_again").query("item_id == @FLOP")
    assert again.user_id.tolist() == ["10.0"]  # who bought it, and not those who only rated it


def test_what_was_returned_or_denied_is_no_recommendation_and_no_reason(shop, tmp_path):
    assert BESTSELLER in set(listed(shop, "4.0").item_id) - set(listed(shop, RETURNER).item_id)
    assert "POST" not in set(lists(shop).because_item_id)
    asked = [save(tmp_path, "items", ["POST"], ["item_id"]), "--output", tmp_path / "people"]
    assert "keep out every item" in trustrec("audience", "--run", shop, *asked, status=2).stderr


def test_todays_rows_count_as_in_a_run_on_all_rows(shop, tmp_path):
    """The ids lack the run's `.0`, and the date alone does not show that the day comes first."""
    had = table(shop, "buy_again").query("user_id == '3.0' and rank == 1").item_id.item()
    rows = [("3", had, -3, "04/03/2024", 5000), ("5", "p30", 0, "04/03/2024", 5001)]
    again = "--set=recommend.include_seen=true"
    for name, today in (("both", rows), ("views", rows[1:])):
        purchases = save(tmp_path, "purchases", today, COLUMNS)
        trustrec("recommend", "--run", shop, purchases, again, "--output", tmp_path / name)
    found = table(tmp_path, "both").groupby("user_id").item_id.agg(set)
    assert had not in found["3"]
    assert len(found["3"] & {f"p{n}" for n in range(43, 57)}) >= 8  # their shelf
    assert set(table(tmp_path, "views").item_id) == found["5"]


def test_a_new_link_shows_no_purchases_either(shop, tmp_path):
    today = [
        save(tmp_path, "purchases", [("7000", "p119", 1, TODAY, 1)], COLUMNS),
        save(tmp_path, "trust", [("7001", "1")], ["truster", "trustee"]),
    ]
    trustrec("recommend", "--run", shop, *today, "--output", tmp_path / "lists")
    found = table(tmp_path, "lists").query("user_id == '7001'")
    assert set(found.reason) == {"popular"} and SECRET not in set(found.item_id)


def test_a_cap_on_categories_needs_categories(options, tmp_path):
    command = ["run", *options, "--set=recommend.max_per_category=2", "--output", tmp_path]
    assert "no item has a category" in trustrec(*command, status=2).stderr


@pytest.mark.parametrize("model", PRESETS)
def test_every_preset_publishes_beside_a_disliked_item(spark, tmp_path, model):
    """User 0 has every item but the disliked one, so nothing is left for them."""
    rows = [(u, i, 3 + (u + i) % 3) for u in range(9) for i in range(6) if u == 0 or (u + i) % 4]
    rows += [(u, 6, 1) for u in range(1, 7)]
    ratings = save(tmp_path, "ratings", rows, ["user_id", "item_id", "rating"])
    settings = [f"--set=model={model}", "--set=network.max_hops=2", "--set=pmf.iterations=2"]
    trustrec("run", ratings, *settings, "--output", tmp_path / "out")
    run = latest(tmp_path / "out")
    assert table(run, "held_back").item_id.tolist() == ["6"]
    assert "6" not in {*lists(run).item_id, *table(run, "popular").item_id}
    if model == "svd":
        released = "--set=shilling.released_items=[6]"
        trustrec("run", ratings, *settings, released, "--output", tmp_path / "out")
        assert listed(latest(tmp_path / "out"), "0").item_id.tolist() == ["6"]
        assert not manifest(latest(tmp_path / "out"))["rows"]["held_back"]


def test_the_recipe_for_erasing_a_user_leaves_no_trace(planted, output, unpublished, tmp_path):
    def traces():
        tables = [pd.read_parquet(path).to_csv() for path in output.rglob("*.parquet")]
        texts = [
            path.read_text() for kind in ("json", "html") for path in output.rglob(f"*.{kind}")
        ]
        return sum("u001" in text for text in tables + texts)

    unpublished("left-over")
    assert traces()
    options = [
        save(tmp_path, name, rows[~(rows == "u001").any(axis=1)], rows.columns)
        for name, rows in planted.tables.items()
    ]
    page = (ROOT / "docs" / "operations.md").read_text().partition("## Erasing a user")[2]
    run, clear = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines()
    assert run.startswith("trustrec run ... --output out")
    trustrec("run", *options, "--output", output, *run.split()[5:])
    subprocess.run(clear, shell=True, check=True, cwd=output.parent)
    assert not traces()
    assert len(lists(latest(output)))
