"""The signals' kernels against dense arithmetic and worked values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from twins import dense_of, random_ratings, rows_of

from trustrec_spark.als.implicit import ImplicitObjective
from trustrec_spark.blocks.exchange import interleave, take
from trustrec_spark.blocks.values import Grid
from trustrec_spark.data.activity import DAY, OWN, Clock, activity_of
from trustrec_spark.data.log import History, as_log
from trustrec_spark.items import neighbours
from trustrec_spark.items.attributes import tf_idf
from trustrec_spark.kernels import signals, softmax
from trustrec_spark.kernels.ranking import full_lists
from trustrec_spark.kernels.sparse import Csr, empty, from_entries
from trustrec_spark.kernels.timeline import in_order
from trustrec_spark.ranking import ranker
from trustrec_spark.ranking.parameters import ListParameters, item_signals

quick = settings(max_examples=20, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 10**6)


@quick
@given(seeds, st.floats(0, 1))
def test_products_equal_dense_ones(seed, density):
    weights, table = random_ratings(seed, 6, 9, density), random_ratings(seed + 1, 9, 9, density)
    rows, at = rows_of(weights), rows_of(random_ratings(seed + 2, 6, 9, 0.5))
    w, t, where = np.nan_to_num(weights), np.nan_to_num(table), (at.row_of_entry, at.columns)
    lanes = np.outer(rows.values, [1, 2, 0, 0]).astype(np.float32)
    for kernel, expected in (
        (signals.weighted_products, w @ t),
        (signals.profile_products, w @ t @ t.T),
    ):
        assert_allclose(
            kernel(rows, lanes, rows_of(table), at, 9), np.outer(expected[where], [1, 2, 0, 0])
        )
    allowed = np.arange(9) != 4
    best = dense_of(signals.best_products(rows, rows_of(table), allowed, at, 3), 9)
    scores = (w @ t) * allowed * (dense_of(at, 9) == 0)
    assert_array_equal(np.sort(best)[:, -3:], np.sort(scores)[:, -3:])
    assert_array_equal(best[best > 0], scores[best > 0])
    terms, found = (
        (w[:, :, None] * t).swapaxes(1, 2)[where],
        signals.largest_terms(rows, rows_of(table), at, 9),
    )
    assert_array_equal(found, np.where(terms.any(axis=1), terms.argmax(axis=1), -1))


@quick
@given(seeds)
def test_events_are_put_in_order_and_ties_share_their_place(seed):
    rows = rows_of(random_ratings(seed, 5, 40, 0.6))
    order, earlier, later = in_order(rows._replace(values=rows.values.astype(np.int64)))
    assert_array_equal(order, np.lexsort((rows.values, rows.row_of_entry)))
    same_row = rows.row_of_entry[:, None] == rows.row_of_entry
    assert_array_equal(earlier, (same_row & (rows.values < rows.values[:, None])).sum(axis=1))
    assert_array_equal(later, (same_row & (rows.values > rows.values[:, None])).sum(axis=1))


@pytest.mark.parametrize("blocks", [1, 3])
def test_item_tables_equal_their_formulas(blocks):
    has = ~np.isnan(random_ratings(0, 30, 8, 0.6))
    times = np.argsort(np.random.default_rng(0).random(has.shape), axis=1)
    log = as_log(rows_of(np.where(has, 1.0, np.nan)), times[has])
    parameters = ListParameters(Clock(8, 4), None, False, 20, ImplicitObjective(None, 1, 1, 1))
    parts = Grid(blocks).of([take(log, np.arange(b, 30, blocks)) for b in range(blocks)])
    known, near = interleave(item_signals(parameters, parts, 8).collect())
    x, n, others = has.astype(float), has.sum(axis=0), 1 - np.eye(8)
    shared, roots = x.T @ x, np.sqrt(np.outer(n, n))
    assert_allclose(
        dense_of(near.together, 8), others * (x.T / np.sqrt(x.sum(axis=1)) @ x) / roots, 1e-5
    )
    alike = others * (shared >= 3) * shared / roots * shared / (shared + 10)
    assert_allclose(dense_of(near.alike, 8), alike, 1e-5)
    place = (has[:, None, :] & (times[:, None, :] < times[:, :, None])).sum(axis=2)
    gaps = (place[:, None, :] - place[:, :, None]) * has[:, None, :] * has[:, :, None]
    follows = np.where(gaps > 0, 1 / np.maximum(gaps, 1), 0).sum(axis=0)
    assert_allclose(dense_of(near.after, 8), follows / np.outer(n**0.5, n**0.25), 1e-5)
    assert_allclose(dense_of(near.before, 8), follows.T / np.outer(n**0.5, n**0.25), 1e-5)
    assert_allclose(known.lasting, (has * 0.5 ** ((8 - times) / 4 * 3)).sum(axis=0), 1e-5)


def test_items_outside_the_head_keep_only_their_best_neighbours(monkeypatch):
    has = np.random.default_rng(0).random((60, 8)) < np.linspace(0.3, 0.9, 8)
    log = Grid().of([as_log(rows_of(np.where(has, 1.0, np.nan)), np.zeros(0))])
    parameters = ListParameters(Clock(), None, False, 20, ImplicitObjective(None, 1, 1, 1))

    def together():
        return dense_of(item_signals(parameters, log, 8).collect()[0].neighbours.together, 8)

    whole, in_head = together(), has.sum(axis=0) > np.sort(has.sum(axis=0))[-4]
    monkeypatch.setattr(neighbours, "HEAD_ITEMS", 3)
    monkeypatch.setattr(neighbours, "FEWEST_KEPT", 2)
    assert in_head.sum() == 3
    assert_array_equal(together(), whole * (in_head[:, None] | (whole >= np.sort(whole)[:, [-2]])))


@pytest.mark.parametrize(
    ("age", "expected"), [(15, [1, 2.5, 5]), (150, [7, 21, 50]), (1500, [15, 75, 500])]
)
def test_half_lives_are_a_week_and_three_unless_the_log_is_short_or_long(age, expected):
    assert_allclose(np.multiply(Clock(0, age * DAY).half_lives, age), expected)


def test_a_users_history_is_weighted_and_their_repeats_are_counted():
    # Item 0 was bought on two days, twice on the first. Item 1 was bought once, item 2 only viewed.
    days = np.array([0, 0.1, 2, 1, 3]) * DAY
    kinds = Csr(np.array([0, 5]), np.int32([0, 0, 0, 1, 2]), np.float32([0, 0, 0, 0, 1]))
    history = History(kinds, kinds._replace(values=days.astype(np.int64)))
    log = as_log(rows_of(np.ones((1, 2))), np.array([0, DAY]), history)
    activity = activity_of(log, Clock(3 * DAY, 3 * DAY), None, with_history=True)
    own = dict(zip(OWN, activity.own.T, strict=True))
    assert_allclose(
        [own["days_bought"], own["bought"], own["view"]],
        [[2, 1, 0], [1 / 8 + 1 / 2, 1 / 4, 0], [0, 0, 1]],
        atol=1e-6,
    )
    recent = np.array([2**-0.7, 3**-0.7, 0])
    expected = [[0.5, 0.5, 0], recent / recent.sum(), [1 / 1.4, 0.4 / 1.4, 0], [0, 0, 1]]
    assert_allclose(activity.weights(dated=True)[0].T, expected, rtol=1e-6)


def test_a_rare_term_weighs_more_and_a_unique_one_only_lengthens():
    terms = from_entries(np.array([0, 0, 1, 1, 2, 2]), np.array([0, 1, 0, 1, 0, 2]), np.ones(6), 3)
    common, rare, unique = np.log([4 / 3, 2, 4])
    first, last = np.hypot(common, rare), np.hypot(common, unique)
    assert_allclose(
        dense_of(tf_idf(terms), 3)[1:],
        [[common / first, rare / first, 0], [common / last, 0, 0]],
        1e-6,
    )


def test_a_short_list_is_filled_within_its_caps():
    ranked = Csr(np.array([0, 3]), np.int32([4, 2, 0]), np.float32([3, 2, 1]))
    parity = from_entries(np.arange(6), np.arange(6) % 2, np.ones(6), 6)
    barred = rows_of(np.array([[np.nan, 1]]))
    assert full_lists(
        ranked, np.arange(6), barred, parity, np.int32([2, 2]), 4
    ).columns.tolist() == [4, 2, 3, 5]
    assert full_lists(ranked, np.arange(6), barred, empty(6), np.int32([]), 4).columns.tolist() == [
        4,
        2,
        0,
        3,
    ]


def test_squashing_is_a_signed_logarithm():
    values, squashed = np.float32([0, 2, 6, -14, 4]), np.zeros(5, np.float32)
    softmax.squash(values, 2.0, squashed)
    assert squashed.tolist() == [0, 1, 2, -3, 1.5]


def test_the_rankers_gradient_is_the_slope_of_its_loss():
    random = np.random.default_rng(0)
    weights, inputs, fixed = (
        random.normal(size=(4, 4)),
        random.normal(size=(9, 3)),
        random.random(9),
    )
    starts, labels = np.array([0, 4, 9]), np.array([0, 1, 0, 0, 0.5, 0, 0, 0.5, 0])

    def loss(w):
        x = inputs @ w[1:, :-1].T
        scores = fixed + inputs @ w[0, :-1] + (x + np.sqrt(x**2 + 0.1)) / 2 @ w[1:, -1]
        return -sum(
            y @ (s - np.log(np.exp(s).sum()))
            for s, y in ((scores[a:b], labels[a:b]) for a, b in ((0, 4), (4, 9)))
        )

    steps = np.eye(16).reshape(16, 4, 4) * 1e-6
    slopes = [(loss(weights + step) - loss(weights - step)) / 2e-6 for step in steps]
    assert_allclose(
        ranker._gradient(weights, inputs, fixed, starts, labels).ravel(), slopes, atol=1e-6
    )


def test_learning_does_not_magnify_rounding():
    random = np.random.default_rng(0)
    values = random.exponential(size=(6, 300, 40)).astype(np.float32)
    liked = values[0] * values[1] + random.exponential(size=(300, 40))
    labels = rows_of(1.0 * (liked == liked.max(axis=1, keepdims=True)))

    def scores(noise):
        moved = values * (1 + noise * random.normal(size=values.shape)).astype(np.float32)
        found = dict(zip(["factors", *"abcde"], moved.reshape(6, -1), strict=True))
        return ranker.learn(ranker.Examples(labels, found)).scores(found)

    assert_allclose(scores(0), scores(1e-6), atol=1e-3)
