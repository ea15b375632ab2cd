"""The trust stage on Spark and GraphFrames."""

from dataclasses import replace

import numpy as np
import pytest
from chispa import assert_approx_df_equality
from tables import dataset, table
from twins import as_dicts, random_ratings, trust_table

from trustrec_spark import schemas
from trustrec_spark.config.models import NetworkSettings
from trustrec_spark.data.dataset import Layout
from trustrec_spark.trust import compute_trust
from trustrec_spark.trust.paths import bounds
from trustrec_spark.trust.similarity import nearest, pair_similarity

LIFTED = {"beam": 10**6, "fan_out": 10**6, "keep": 100, "threshold": 0}


def trust_of(data, **settings):
    rows = compute_trust(data, NetworkSettings(**settings)).collect()
    found = {(row.truster, row.trustee): row for row in rows}
    assert len(found) == len(rows)
    return found


@pytest.mark.parametrize(("seed", "hops", "implicit", "blocks"), [(0, 6, 0, 1), (1, 4, 2, 3)])
def test_the_stage_equals_brute_force(spark, seed, hops, implicit, blocks):
    random, ratings = np.random.default_rng(seed), as_dicts(random_ratings(seed, 12, 15, 0.5))
    ratings[11] = {}
    ends = [(u, v) for u in range(12) for v in range(12) if u != v and random.random() < 0.2]
    links = {edge: random.choice([-1, 0.25, 0.5, 1, 1]) for edge in ends}
    attributes = {u: {"age": str(u % 3), "town": str(u % 2)} for u in range(9)} | {9: {"age": "0"}}
    events = [(u, i, r) for u, row in ratings.items() for i, r in row.items()]
    data = dataset(
        spark, events, [(*e, w) for e, w in links.items()], 12, attributes=attributes, blocks=blocks
    )
    settings = {"max_hops": hops, "implicit_neighbours": implicit, "ptrust_share": 1, **LIFTED}
    found = trust_of(data, paths="all", **settings)
    expected = trust_table(ratings, links, attributes, hops, implicit)
    assert found.keys() == expected.keys()
    for pair, row in found.items():
        parts = (row.direct, row.indirect, row.weight, row.hybrid)
        assert parts == pytest.approx(expected[pair], rel=1e-3, abs=1e-6), pair
        assert (row.path[0], row.path[-1], len(set(row.path))) == (*pair, row.hops + 1)
        assert row.declared == (links.get(pair, 0) > 0)
        assert row.social == (links.get(tuple(row.path[:2]), 0) > 0)
        assert (row.levels is None) == (row.hops > 1)


def test_direct_trust_hears_rare_item_neighbours(spark):
    # 0 and 1 rate alike, so 1 is 0's only neighbour. Both link to 2, who has rated nothing:
    # credibility 0.5, status 1, and a transaction factor of (weight + 1/2) / 2.
    events = [(u, i, r) for u in (0, 1) for i, r in enumerate([1, 5])]
    data = dataset(spark, events, [(0, 2, 1.0), (1, 2, 0.5)])
    own, theirs = ((0.125 + 0.15 + 0.45 * t) / 0.85 for t in (0.75, 0.5))
    found = trust_of(data, implicit_neighbours=0, max_hops=1)
    assert found[0, 2].direct == pytest.approx(0.7 * own + 0.3 * theirs)
    assert found[0, 2].weight == pytest.approx(0.6 * found[0, 2].direct)


def test_distrust_bars_every_route_and_does_not_propagate(spark):
    events = [(u, i, r) for u in (0, 2) for i, r in enumerate([1, 5, 4])]
    data = dataset(spark, events, [(0, 1), (1, 2), (2, 3), (0, 2, -1), (4, 0), (1, 5, -1)])
    found = trust_of(data, max_hops=6)
    assert {v for u, v in found if u == 0} == {1}
    assert {v for u, v in found if u == 4} == {0, 1, 2, 3}


def test_a_hub_is_bounded_and_the_bound_is_reported(spark, caplog):
    links = [(0, v) for v in range(1, 2001)] + [(u, 0) for u in range(1, 2001)]
    with caplog.at_level("INFO"):
        found = trust_of(dataset(spark, [(0, 0, 3)], links), beam=20, fan_out=5, keep=30)
    assert sum(u == 0 for u, _ in found) == 30
    assert sum(u == 1000 for u, _ in found) == 1 + 5
    assert "a beam of 20" in caplog.text


def test_a_shop_without_links_gets_trust_within_its_groups(spark):
    events = [(u, i, 1) for u in range(24) for i in range(13) if i % 2 == u % 2 and (u + i) % 5]
    data = dataset(spark, events + [(u, 13, 1) for u in range(24)], scale=(0, 1))
    items = [(i, f"i{i}", None, ["odd" if i % 2 else "even"], None) for i in range(14)]
    categorised = replace(data, items=table(spark, items, schemas.ITEMS.format(id="string")))
    for shop in (data, categorised):
        found = trust_of(shop, weight="implicit", keep=3, groups=2)
        assert len(found) == 24 * 3
        assert all(u % 2 == v % 2 and 0.9 < row.weight <= 1 for (u, v), row in found.items())


def test_similarity_joins_on_spark(spark):
    data = dataset(spark, [(0, 0, 5), (0, 1, 1), (1, 0, 4), (1, 1, 2), (1, 2, 3), (2, 2, 3)])
    schema, columns = "user int, other int, jaccard float", ("user", "other", "jaccard")
    given = table(spark, [(0, 1, 2 / 3), (0, 2, 0.0)], schema)
    best = table(spark, [(0, 1, 2 / 3), (1, 0, 2 / 3), (2, 1, 1 / 3)], schema)
    for found, expected in (
        (pair_similarity(data, given), given),
        (nearest(replace(data, layout=Layout(2)), k=1), best),
    ):
        assert_approx_df_equality(found.select(*columns), expected, 1e-6, ignore_row_order=True)


def test_the_beam_along_declared_links_narrows_on_large_data():
    beams = [bounds(NetworkSettings(), users)[0] for users in (100, 40_000, 80_000, 10**7)]
    assert beams == [10, 10, 5, 4]
