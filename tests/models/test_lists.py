"""Fitting, lists and predictions on Spark."""

from collections import defaultdict
from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from tables import dataset, table

from trustrec_spark import pmf, recommend, schemas
from trustrec_spark.blocks.spark import SparkGrid
from trustrec_spark.config import Settings
from trustrec_spark.config.presets import PRESETS
from trustrec_spark.data.dataset import Layout
from trustrec_spark.errors import InputError
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.recommend import shared_items as item_side
from trustrec_spark.trust import compute_trust

# Users 0 to 11 like items 0 to 5; users 12 to 19 like items 6 to 11. Each lacks one.
TWO_GROUPS = [
    (u, i + 6 * (u >= 12), 4 + (u + i) % 2) for u in range(20) for i in range(6) if i != u % 6
]
FOLLOWER, LONER, FAR_FOLLOWER, GO_BETWEEN, HAS_ALL, HATER = range(20, 26)


class Fitted:
    def __init__(self, data, trust=None, **settings):
        self.data, self.settings = data, Settings(**settings)
        trust = trust or compute_trust(data, self.settings.network).localCheckpoint()
        self.parts = data, trust, pmf.fit(data, trust, self.settings)

    def lists(self, eligible=None, excluded=None, **changes):
        changed = self.settings.recommend.model_copy(update=changes)
        settings = self.settings.model_copy(update={"recommend": changed})
        rows, lists = (
            recommend.recommend(*self.parts, settings, eligible, excluded),
            defaultdict(list),
        )
        for row in sorted(rows.collect()):
            lists[row.user].append(row)
        return lists

    def predict(self, pairs):
        given = table(self.data.events.sparkSession, pairs, "user int, item int")
        rows = recommend.predict(*self.parts, self.settings, given).collect()
        assert len(rows) == len(pairs)
        return {(row.user, row.item): row.prediction for row in rows}


def items_of(rows):
    return [row.item for row in rows]


def no_trust(spark):
    return table(spark, [], schemas.TRUST)


@pytest.fixture(scope="module")
def community(spark):
    events = TWO_GROUPS + [(HAS_ALL, i, 4) for i in range(12)]
    events += [(HATER, 0, 1), (HATER, 1, 1), (HATER, 2, 1), (HATER, 6, 5)]
    links = [(FOLLOWER, 12), (FAR_FOLLOWER, GO_BETWEEN), (GO_BETWEEN, 13), (0, 1)]
    return Fitted(dataset(spark, events, links))


@pytest.fixture(scope="module")
def lists(community):
    return community.lists(top_n=3)


def test_a_user_gets_their_groups_missing_item_first(lists):
    assert [lists[u][0].item for u in range(20)] == [u % 6 + 6 * (u >= 12) for u in range(20)]
    assert {lists[u][0].reason for u in range(20)} == {"taste"}


def test_a_newcomer_follows_whom_they_trust_and_otherwise_popularity(lists):
    assert set(items_of(lists[FOLLOWER])) <= {7, 8, 9, 10, 11}
    assert [(row.reason, row.via) for row in lists[FOLLOWER]] == [("trusted_users", [12])] * 3
    assert items_of(lists[LONER]) == [0, 1, 2]
    assert [(row.reason, row.via) for row in lists[LONER]] == [("popular", [])] * 3


def test_trust_reaches_through_a_user_without_ratings_but_names_nobody_undeclared(lists):
    assert set(items_of(lists[FAR_FOLLOWER])) <= {6, 8, 9, 10, 11}
    assert {row.reason for row in lists[FAR_FOLLOWER]} == {"trusted_users"}
    named = {(u, v) for u, rows in lists.items() for row in rows for v in row.via}
    assert named == {(FOLLOWER, 12), (GO_BETWEEN, 13), (0, 1)}


def test_low_ratings_do_not_ask_for_more(lists):
    assert min(items_of(lists[HATER])) > 6


def test_a_user_with_every_item_gets_nothing_and_the_rest_get_full_lists(lists):
    assert {u: [row.rank for row in rows] for u, rows in lists.items() if rows} == {
        u: [1, 2, 3] for u in range(26) if u != HAS_ALL
    }


def test_lists_are_not_padded_and_can_include_seen_items(spark, community):
    eligible = table(spark, [(0,), (7,), (1,)], "item int")
    assert items_of(community.lists(eligible)[0]) == [0, 7]
    assert set(items_of(community.lists(eligible, include_seen=True)[0])) == {0, 1, 7}


def test_predictions_are_finite_for_unknown_ids_and_match_the_lists(community, lists):
    first = lists[0][0]
    found = community.predict([(0, first.item), (0, None), (None, 0), (None, None), (FOLLOWER, 1)])
    assert all(1 <= value <= 5 for value in found.values())
    assert found[0, first.item] == pytest.approx(first.predicted_rating, abs=1e-4)


def test_similar_items_come_from_the_same_group(community):
    data, _, model = community.parts
    rows = recommend.similar_items(data, model, Settings(recommend={"top_n": 3})).collect()
    assert len(rows) == 36
    assert all(r.item != r.similar_item and r.item // 6 == r.similar_item // 6 for r in rows)


def test_results_do_not_depend_on_partitions(community, lists):
    data, trust, _ = community.parts
    again = Fitted(replace(data, events=data.events.repartition(7)), trust=trust).lists(top_n=3)
    assert {u: rows for u, rows in lists.items() if rows} == again


def test_blocks_and_fetched_neighbours_change_scores_only_by_rounding(community, monkeypatch):
    whole = community.lists(top_n=12)
    monkeypatch.setattr(item_side, "SHARED_BYTES", 12 * 4 * 64)
    cut = replace(community.data, layout=Layout(2, mapped_files=False))
    again = Fitted(cut, community.parts[1]).lists(top_n=12)
    assert again.keys() == whole.keys()
    for user, rows in whole.items():
        scores = {row.item: row.score for row in rows}
        assert {row.item: row.score for row in again[user]} == pytest.approx(scores, abs=2e-4)


def test_a_flagged_user_adds_no_popularity_and_still_gets_unseen_items(spark):
    events = [(0, 0, 5), (0, 1, 5), (1, 1, 4), (1, 3, 4), (2, 4, 5), (2, 1, 5)]
    flagged = table(spark, [(2, True)], "user int, flagged boolean")
    found = Fitted(dataset(spark, events, users=4).without(flagged), trust=no_trust(spark)).lists()
    assert items_of(found[3]) == [1, 0, 3, 2, 4]
    assert items_of(found[2]) in ([0, 3, 2], [3, 0, 2])  # 0 and 3 each share one user with 1
    assert found[2][0].because == 1
    assert sorted(items_of(found[0])) == [2, 3, 4]


@pytest.mark.parametrize(
    ("events", "rank", "iterations"),
    [
        ([(n, n, 1) for n in range(10)], 15, 10),
        ([(u, i, 3) for u in range(4) for i in range(4) if u != i], 10, 10),
        ([(0, 0, 4)], 10, 10),
        ([(0, 0, 5), (0, 1, 1), (1, 1, 2), (1, 2, 4), (2, 0, 3), (2, 2, 3)], 10, 100),
    ],
    ids=["identity", "all equal", "one rating", "100 iterations"],
)
def test_degenerate_inputs_give_finite_output(spark, events, rank, iterations):
    section = {"rank": rank, "iterations": iterations}
    data = dataset(spark, events, users=5, items=5)
    fitted = Fitted(data, pmf=section, lists=section, network={"max_hops": 2})
    numbers = [
        (row.score, row.predicted_rating) for rows in fitted.lists().values() for row in rows
    ]
    assert numbers
    assert np.isfinite(numbers).all()
    assert len(fitted.parts[2].facts.convergence) == iterations


def test_neighbourhood_prediction_is_equation_19(spark):
    events = [
        (0, 0, 2),
        (0, 1, 4),
        (1, 0, 1),
        (1, 2, 5),
        (2, 1, 5),
        (2, 2, 3),
        (3, 3, 5),
        (3, 0, 5),
    ]
    rest = (0.0, 0.0, 1, 0.0, 0.0, 0.0, None, None)
    rows = [(0, 1, 0.6, True, True, *rest), (0, 2, 0.2, False, False, *rest)]
    fitted = Fitted(
        dataset(spark, events, [(0, 1)]), trust=table(spark, rows, schemas.TRUST), model="cf"
    )
    found, (first, second) = fitted.predict([(0, 2), (0, 3)]), fitted.lists()[0]
    assert found[0, 2] == pytest.approx(3 + (0.6 * 2 - 0.2 * 1) / 0.8)
    assert (first.item, first.reason, first.via) == (2, "trusted_users", [1])
    assert (second.item, second.reason) == (3, "popular")
    assert [first.predicted_rating, second.predicted_rating] == pytest.approx([4.25, found[0, 3]])


@pytest.mark.parametrize("model", sorted(PRESETS.keys() - {"trustrec"}))
def test_every_preset_learns_opposite_tastes(spark, model):
    likes = [(u, i, 5 if u % 2 == i % 2 else 1) for u in range(20) for i in range(12)]
    events = [(u, i, r) for u, i, r in likes if (i - u) % 12 > 1]
    data = dataset(spark, events, [(u, (u + 2) % 20) for u in range(20)], blocks=2)
    network = {"max_hops": 2, "implicit_neighbours": 3, "ptrust_share": 1}
    fitted = Fitted(data, model=model, network=network)
    found = fitted.lists(top_n=1)
    if model == "popular":
        assert items_of(found[0]) == [0]
    else:
        assert [found[u][0].item for u in range(20)] == [u % 12 for u in range(20)]
        assert min(found[u][0].predicted_rating for u in range(20)) > 4


def test_an_item_that_its_raters_dislike_is_in_no_list(spark):
    events = TWO_GROUPS + [(u, 12, 1) for u in range(1, 20)]
    found = Fitted(dataset(spark, events, users=21), trust=no_trust(spark)).lists(top_n=13)
    assert [len(found[u]) for u in (0, 20)] == [7, 12]
    assert 12 not in items_of(found[0]) + items_of(found[20])


def test_an_item_that_the_user_would_dislike_comes_last(spark):
    """Everybody tries item 12. The second group loves it, and the first does not."""
    events = TWO_GROUPS + [(u, 12, 1 if u < 12 else 5) for u in range(1, 19)]
    events += [(u, i, 1) for u in range(12, 20) for i in range(3)]
    found = Fitted(dataset(spark, events, users=21), trust=no_trust(spark)).lists(top_n=13)
    assert (found[0][-1].item, found[0][-1].predicted_rating < 2.8) == (12, True)
    assert 12 in items_of(found[19])[:2]
    (for_newcomer,) = (row for row in found[20] if row.item == 12)
    assert for_newcomer.predicted_rating < 2.8
    assert found[0][-1].score < 1e-5 < 0.01 < for_newcomer.score


def test_because_names_only_what_the_user_liked(lists):
    assert {row.because for row in lists[HATER]} == {6}
    assert all(lists[u][0].because // 6 == (u >= 12) for u in range(20))
    assert {row.because for row in lists[LONER]} == {None}


def test_rules_apply_before_the_cut(spark, community):
    items = [(i, f"i{i}", None, [f"shelf {i // 3}"], None) for i in range(12)]
    data, *rest = community.parts
    shelved = copy(community)
    shelved.parts = (
        replace(data, items=table(spark, items, schemas.ITEMS.format(id="string"))),
        *rest,
    )
    found = shelved.lists(
        None, table(spark, [(0, 0)], "user int, item int"), top_n=4, max_per_category=1
    )
    assert [sorted(item // 3 for item in items_of(found[u])) for u in (0, LONER)] == [
        [2, 3],
        [0, 1, 2, 3],
    ]
    assert items_of(found[6])[0] == 0


def fitted_model(community):
    data, trust, model = community.parts
    stored = recommend.StoredStages(clean=data, trust=trust, model=model)
    return recommend.FittedModel(data, community.settings, stored)


def folded_in(community):
    fitted = fitted_model(community)
    fitted.fold_in()
    return fitted


def test_folding_in_gives_nearly_the_fitted_lists(community, lists):
    folded = copy(community)
    folded.parts = *community.parts[:2], folded_in(community).model.tables()
    again = folded.lists(top_n=3)
    assert [again[u][0].item for u in range(20)] == [lists[u][0].item for u in range(20)]
    assert set(items_of(again[FOLLOWER])) <= {7, 8, 9, 10, 11}
    assert again[0][0].predicted_rating == pytest.approx(lists[0][0].predicted_rating, abs=0.2)


def test_an_audience_is_the_group_that_lacks_the_item(spark, community):
    asked = table(spark, [(0,), (7,)], "item int")
    rows = recommend.audience(*community.parts, community.settings, asked, 2).collect()
    assert {(row.item, row.user) for row in rows} == {(0, 0), (0, 6), (7, 13), (7, 19)}


def test_a_callers_integer_ids_are_not_taken_for_dense_ones(spark, community):
    data, *rest = community.parts
    data = replace(data, users=data.users.selectExpr("user", "25 - user AS user_id", "attributes"))
    data = replace(data, users=data.users.withColumn("user_id", data.users.user_id.cast("long")))

    def predicted(pairs, **named):
        return recommend.predict(data, *rest, community.settings, pairs, **named).first().prediction

    numbers = table(spark, [(HATER, 0)], "user int, item int")
    with pytest.raises(InputError, match="Name it user_id"):
        predicted(numbers)
    low = predicted(numbers, dense=True)
    assert low < 3
    assert predicted(table(spark, [(0, "i0")], "user_id int, item_id string")) == low
    assert predicted(data.events.where(f"user = {HATER} and item = 0")) == low


def test_a_warm_start_on_several_blocks_stays_near_its_start(community, lists):
    data, trust, model = community.parts
    warm, cut = copy(community), replace(data, layout=Layout(3, mapped_files=False))
    warm.parts = cut, trust, pmf.fit(cut, trust, community.settings, previous=model)
    assert len(warm.parts[2].facts.convergence) == 2
    again = warm.lists(top_n=1)
    for user in range(20):
        assert again[user][0].item == lists[user][0].item
        expected = pytest.approx(lists[user][0].predicted_rating, abs=0.1)
        assert again[user][0].predicted_rating == expected


def test_an_audience_keeps_those_whose_only_event_was_capped_and_drops_the_flagged(spark):
    data = dataset(spark, [*TWO_GROUPS, (20, 0, 5), (21, 0, 5)])
    rows = [(20, False, [0]), (21, True, [])]
    clean = data.without(table(spark, rows, "user int, flagged boolean, held_items array<int>"))
    fitted, item = Fitted(clean, trust=no_trust(spark)), table(spark, [(1,)], "item int")
    found = {row.user for row in recommend.audience(*fitted.parts, Settings(), item, 30).collect()}
    assert found & {20, 21} == {20}


def test_folding_in_brings_no_table_of_items_to_the_driver(community, monkeypatch):
    collected, collect = [], SparkGrid.collect

    def watched(grid, values):
        collected.extend(found := collect(grid, values))
        return found

    monkeypatch.setattr(SparkGrid, "collect", watched)
    assert folded_in(community).model.tables().user_factors.count() == community.data.facts.users
    arrays = [each for each in collected if not isinstance(each, Csr)]  # the attributes are one
    assert [np.shape(each) for each in arrays] == [(64, 64)]
