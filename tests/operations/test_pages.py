"""Bestsellers and bought together, with values worked out from their formulas."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from tables import dataset, table

from trustrec_spark import schemas
from trustrec_spark.config.models import RecommendSettings
from trustrec_spark.data.dataset import Layout
from trustrec_spark.items import baskets, bestsellers
from trustrec_spark.items.rules import Rules
from trustrec_spark.kernels.baskets import LARGEST_BASKET, from_rows

ROUNDING = 1e-4  # scores lose their last bits, so that ties break alike on any number of blocks
WEEK = 7 * 24 * 3600
PURCHASE, VIEW, REFUND = map(schemas.KINDS.index, ("purchase", "view", "refund"))


def shop(spark, orders, more=()):
    """`orders` are (user, items, time), and `more` are further events."""
    rows = [
        (user, item, PURCHASE, 1.0, float(time), basket)
        for basket, (user, items, time) in enumerate(orders, 1000)
        for item in items
    ]
    customers = [(user, item, 1) for user, item, *_ in rows if user is not None]
    data = dataset(spark, customers, items=1 + max(row[1] for row in rows))
    facts = data.facts.model_copy(update={"explicit": False, "kinds": {"purchase": len(rows)}})
    return replace(data, facts=facts).with_events(table(spark, [*rows, *more], schemas.EVENTS))


def no_rules(data, length=10):
    items = pa.table({"item": np.arange(data.facts.items)})
    return Rules.of(RecommendSettings(top_n=length), items, {})


def all_but(data, item=None):
    return np.arange(data.facts.items) != item


def bought_together(data, length, denied=None):
    rules = data.blocks.grid.broadcast(no_rules(data, length))
    return baskets.bought_together(data, all_but(data, denied), rules).frame().collect()


def test_a_dislike_is_no_popularity_and_each_category_has_its_own_ranks(spark):
    ratings = [(u, 0, 1) for u in range(5)] + [(u, 1, 3) for u in range(5)]
    ratings += [(0, 2, 4), (1, 2, 5), (0, 3, 5), (2, 4, 5), *((u, 5, 5) for u in range(4))]
    data = dataset(spark, ratings)
    shelves = "CASE item WHEN 2 THEN array('a') WHEN 4 THEN array('a', 'b') END AS categories"
    data = replace(data, items=data.items.selectExpr("item", "item_id", "title", shelves))
    found = bestsellers.popular(data, 2, all_but(data, 5), no_rules(data)).to_pylist()
    assert {(r["category"], r["rank"], r["item"], r["score"]) for r in found} == {
        *((None, 1, 2, 2.0), (None, 2, 3, 1.0)),
        *(("a", 1, 2, 2.0), ("a", 2, 4, 1.0), ("b", 1, 4, 1.0)),
    }


def test_a_buyer_counts_once_and_fades_and_guests_count_but_not_views_returns_or_fakes(spark):
    orders = [(0, [0], 0), (0, [0, 0], WEEK), (1, [0], 0), (None, [1], 2 * WEEK)]
    orders += [(2, [2], WEEK), (None, [2], WEEK), (3, [3], WEEK)]
    more = [
        (1, 1, VIEW, 1.0, 1.0 * WEEK, 1),
        (2, 2, REFUND, -1.0, 1.0 * WEEK, 2),
        (None, 2, REFUND, -1.0, 1.0 * WEEK, 1005),
    ]
    data = shop(spark, orders, more)
    data = data.without(table(spark, [(3, True)], "user int, flagged boolean"))
    found = bestsellers.popular(data, 9, all_but(data), no_rules(data)).to_pylist()
    assert {r["item"]: r["score"] for r in found} == {1: 1, 0: 0.5 + 0.25}


def test_a_pair_needs_three_baskets_two_buyers_and_more_than_chance(spark):
    postage = 9
    orders = [(user, [0, 1], 0) for user in (0, None, None)] + [(1, [0, 2, 8], 0), (2, [0, 2], 0)]
    orders += [(3, [3, 4], 0)] * 4 + [(user, [5, 6], 0) for user in range(3)]
    data = shop(spark, [(user, [*items, postage], time) for user, items, time in orders])
    found = bought_together(data, 5, denied=6)
    assert {(r.item, r.other_item): (r.rank, r.baskets, r.score) for r in found} == {
        (0, 1): (1, 3, pytest.approx((3 / 3) / (4 / 3 + 1 / 4), rel=ROUNDING)),
        (1, 0): (1, 3, 1),
        (6, 5): (1, 3, 1),
    }


def test_a_huge_basket_makes_pairs_in_proportion_to_its_size():
    same = np.ones(1234, np.int64)
    parts = from_rows(same, np.arange(1234), same, same * 1.0)
    assert sorted(parts.items.columns) == [*range(1234)]
    assert parts.items.sizes.max() == LARGEST_BASKET
    assert parts.weights == pytest.approx([1 / 1234] * 25)


def random_orders(count):
    random = np.random.default_rng(0)
    firsts, sizes, weeks = (random.integers(n, size=count).tolist() for n in (20, 6, 30))
    return [
        (n % 40, [*(first + random.integers(6, size=size)).tolist(), first], week * WEEK)
        for n, (first, size, week) in enumerate(zip(firsts, sizes, weeks, strict=True))
    ]


@pytest.mark.parametrize("blocks", [1, 3])
def test_bought_together_matches_plain_counting(spark, blocks):
    orders, expected = random_orders(300), {}
    sets = [(user, set(items), 0.5 ** (-time / 12 / WEEK)) for user, items, time in orders]
    for item in range(25):
        own, scored = [each for each in sets if item in each[1]], []
        for other in set(range(25)) - {item}:
            both = [each for each in own if other in each[1]]
            chance = len(own) * sum(other in items for _, items, _ in sets) / len(sets)
            if len(both) >= 3 and len({each[0] for each in both}) > 1 and len(both) > chance:
                part, whole = (sum(w / len(items) for _, items, w in some) for some in (both, own))
                scored.append((-part / whole, other, len(both)))
        for rank, (score, other, count) in enumerate(sorted(scored)[:4], 1):
            expected[item, rank] = (other, pytest.approx(-score, rel=ROUNDING), count)
    data = replace(shop(spark, orders), layout=Layout(blocks))
    found = bought_together(data, 4)
    assert len(expected) > 80
    assert {(r.item, r.rank): (r.other_item, r.score, r.baskets) for r in found} == expected


def test_an_item_in_very_many_baskets_is_judged_on_a_draw_of_them(spark, monkeypatch):
    def table_on(blocks):
        data = replace(shop(spark, orders), layout=Layout(blocks))
        rows = bought_together(data, 25)
        return {(r.item, r.other_item): r.baskets for r in rows}

    orders = random_orders(4000)
    exact = table_on(1)
    monkeypatch.setattr(baskets, "MOST_BASKETS", 200)
    drawn = table_on(3)
    assert drawn == table_on(1) != exact
    common = [pair for pair, count in exact.items() if count > 150]
    assert len(common) > 20
    assert np.mean([drawn[pair] / exact[pair] for pair in common]) == pytest.approx(1, abs=0.05)
