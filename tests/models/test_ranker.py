"""The learned ranker on generated shops, each with something planted that only it can find."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from tables import table

from trustrec_spark import ingest, pmf, recommend, schemas
from trustrec_spark.config import Settings
from trustrec_spark.data.dataset import Layout
from trustrec_spark.ranking import ranker, sample

USERS, ITEMS, DAY = 400, 120, 86_400


def shop(spark, rows, items=None, blocks=None, **settings):
    """The data, its trust and its model, from rows of (user, item, day[, kind])."""
    log = pd.DataFrame(rows).set_axis(
        ["user_id", "item_id", "day", "event_type"][: len(rows[0])], axis=1
    )
    log["timestamp"] = 1_600_000_000 + log.pop("day") * DAY
    settings = Settings(engine={"blocks": blocks, "mapped_files": blocks is None}, **settings)
    frames = {"purchases": spark.createDataFrame(log), "items": items}
    data, trust = ingest.prepare(settings, **frames), schemas.empty(spark, schemas.TRUST)
    return data, trust, pmf.fit(data, trust, settings), settings


def listed(fitted, lists=recommend.recommend, **given):
    data = fitted[0]
    named = lists(*fitted, **given).join(data.users, "user").join(data.items, "item")
    rows = named.select("user_id", "rank", "item_id", "score").toPandas()
    return rows.sort_values(["user_id", "rank"], ignore_index=True)


def hit_rate(lists, wanted, depth=1):
    first = lists[lists["rank"] <= depth]
    return (first.item_id == first.user_id.map(wanted)).sum() / len(wanted)


def series():
    """Each user reads on through a ring of volumes, from anywhere, and so wants the next one."""
    starts = np.random.default_rng(0).integers(ITEMS, size=USERS)
    rows = [(u, int(start + n) % ITEMS, n) for u, start in enumerate(starts) for n in range(8)]
    return rows, {u: (start + 8) % ITEMS for u, start in enumerate(starts)}


def test_it_learns_what_comes_next_on_any_number_of_blocks(spark):
    rows, wanted = series()
    one, three = (shop(spark, rows, blocks=blocks) for blocks in (1, 3))
    validation, lists = one[2].facts.validation, listed(one)
    assert validation["ndcg"] > 0.9 > 0.2 > validation["ndcg_popular"]
    assert hit_rate(lists, wanted) > 0.95
    pd.testing.assert_frame_equal(lists, listed(three), rtol=1e-3)


def test_it_learns_from_a_sample_of_large_data(spark, monkeypatch):
    monkeypatch.setattr(sample, "MOST_USERS", USERS // 2)
    rows, wanted = series()
    fitted = shop(spark, rows, blocks=2)
    assert fitted[2].facts.validation["users"] < 0.6 * 3 * USERS
    assert hit_rate(listed(fitted), wanted) > 0.9


def test_carts_foretell_purchases(spark):
    random, rows, wanted = np.random.default_rng(0), [], {}
    for user in range(USERS):
        bought, viewed = random.permutation(ITEMS)[:18].reshape(2, 9).tolist()
        days = np.sort(random.integers(100, size=9)).tolist()
        rows += [(user, item, day - 20, "cart") for item, day in zip(bought, days, strict=True)]
        rows += [(user, item, day - 20, "view") for item, day in zip(viewed, days, strict=True)]
        rows += [
            (user, item, day, "purchase")
            for item, day in zip(bought, days, strict=True)
            if day < 80
        ]
        wanted |= {user: bought[np.searchsorted(days, 80)]} if days[-1] >= 80 else {}
    with_kinds = listed(shop(spark, rows))
    alone = listed(shop(spark, [row for row in rows if row[3] == "purchase"]))
    assert hit_rate(with_kinds, wanted, 5) > 0.9
    assert hit_rate(alone, wanted, 5) < 0.15


def test_a_staple_is_bought_again(spark):
    random, rows = np.random.default_rng(0), []
    for user in range(USERS):
        rows += [(user, user % ITEMS, day) for day in range(user % 10, 100, 10)]
        rows += [(user, int(random.integers(ITEMS)), int(random.integers(100))) for _ in range(8)]
    fitted, staples = shop(spark, rows), {user: user % ITEMS for user in range(USERS)}
    assert hit_rate(listed(fitted, recommend.buy_again), staples) > 0.95
    assert hit_rate(listed(fitted), staples, 10) == 0
    again = (*fitted[:3], Settings(recommend={"include_seen": True}))
    assert hit_rate(listed(again), staples) > 0.95


@pytest.fixture(scope="module")
def shelves(spark):
    """Each user buys from one of ten shelves. The items from 100 on are new."""
    random = np.random.default_rng(0)
    rows = [
        (user, int(10 * n + user % 10), int(random.integers(100)))
        for user in range(USERS)
        for n in random.permutation(10)[:6]
    ]
    items = [(item, f"Thing {item}", f"shelf {item % 10}") for item in range(ITEMS)]
    return shop(
        spark, rows, spark.createDataFrame(items, "item_id long, title string, categories string")
    )


def test_new_items_are_listed_to_their_shelfs_buyers(shelves):
    lists = listed(shelves, eligible=shelves[0].items.where("item_id >= 100").select("item"))
    first = lists[lists["rank"] <= 2]
    assert len(first) == 2 * USERS
    assert (first.item_id % 10 == first.user_id % 10).all()


def test_new_items_get_neighbours_and_proven_ones_come_first(shelves):
    data, _, model, settings = shelves
    rows = recommend.similar_items(data, model, settings).toPandas()  # dense ids equal these ones
    assert set(rows.item) == set(range(ITEMS))
    assert (rows.item % 10 == rows.similar_item % 10)[rows["rank"] <= 9].all()
    assert (rows.similar_item[rows["rank"] <= 9] < 100).all()


def test_novelty_favours_the_less_known(spark):
    random = np.random.default_rng(0)
    rows = [(u, int(random.zipf(1.3) % ITEMS), 0) for u in range(USERS) for _ in range(8)]
    data, trust, model, _ = shop(spark, rows)
    plain, novel = (listed((data, trust, model, Settings(lists={"novelty": n}))) for n in (0, 1))
    assert novel.item_id.nunique() > 1.5 * plain.item_id.nunique()


def test_the_validation_figure_shows_no_skill_on_noise(spark, monkeypatch):
    """A ranker that can memorise its examples must still be judged on other users."""
    monkeypatch.setattr(ranker, "PENALTY", 0.0)
    random = np.random.default_rng(0)
    rows = [(u, int(i), 0) for u in range(USERS) for i in random.choice(ITEMS, 20, replace=False)]
    found = shop(spark, rows)[2].facts.validation
    assert found["users"] > 200
    assert found["ndcg"] < 1.3 * found["ndcg_popular"]


@pytest.mark.parametrize("blocks", [1, 3])
def test_purchases_get_no_rating_model_and_predict_gives_the_lists_score(spark, shelves, blocks):
    data, trust, model, settings = shelves
    data = replace(data, layout=Layout(blocks))
    assert not model.facts.convergence
    assert model.user_factors.where("bias IS NOT NULL OR factors IS NOT NULL").isEmpty()
    lists = recommend.recommend(data, trust, model, settings).where("user < 20").toPandas()
    assert lists.predicted_rating.isna().all()

    def scores(pairs):
        asked = table(spark, pairs, "user int, item int")
        rows = recommend.predict(data, trust, model, settings, asked, dense=True).collect()
        assert len(rows) == len(pairs)
        return {(row.user, row.item): row.prediction for row in rows}

    every = scores([(user, item) for user in [*range(20), None] for item in [*range(ITEMS), None]])
    listed = [every[pair] for pair in zip(lists.user, lists.item, strict=True)]
    assert listed == pytest.approx(list(lists.score), rel=1e-3)
    few = [(3, 7), (3, 7), (None, 5)]
    assert scores(few) == pytest.approx({pair: every[pair] for pair in few}, rel=1e-4)
    assert every[3, None] == 0 < every[None, 5] < 1
