"""Each kernel against its plain twin, and against values worked out from the formulas."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from twins import as_dicts, dense_of, measures, random_ratings, rows_of

from trustrec_spark.data.activity import preferences
from trustrec_spark.kernels import ease, fuzzy, pairs, ranking, sparse, topk
from trustrec_spark.kernels.implicit_als import LeastSquares, solve_rows
from trustrec_spark.kernels.packing import narrow, pack
from trustrec_spark.kernels.paths import indirect_trust
from trustrec_spark.kernels.repeats import merge_repeats
from trustrec_spark.kernels.variational import moments_of, solve_ratings, variances_of
from trustrec_spark.similarity import items
from trustrec_spark.similarity.items import rater_limit
from trustrec_spark.trust.combined import hybrid

quick = settings(max_examples=25, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 10**6)
NAN = np.nan


def floats(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def all_measures(dense, rare):
    rows, n = rows_of(dense), len(dense)
    table = pairs.profiles(rows, np.zeros(dense.shape[1], np.float32), rare, 4.0)
    terms, everyone = pairs.Terms(4.0, 0.1, 2), rows_of(np.ones((n, n)))
    result = pairs.measure_pairs(everyone, rows, table, rows, table, rare, terms)
    return dict(zip(pairs.MEASURES, result.T.reshape(-1, n, n), strict=True))


@quick
@given(seeds, st.floats(0, 1))
def test_sparse_operations_equal_dense_ones(seed, density):
    a, b = random_ratings(seed, 7, 9, density), random_ratings(seed + 1, 9, 5, density)
    at, x, y = rows_of(random_ratings(seed + 2, 7, 5, 0.5)), np.nan_to_num(a), np.nan_to_num(b)
    assert_array_equal(dense_of(rows_of(a).transposed(9), 7), x.T)
    assert_array_equal(dense_of(rows_of(a).take(np.array([3, 3, 0])), 9), x[[3, 3, 0]])
    assert_array_equal(dense_of(sparse.concat_per_row([rows_of(a), at]), 9), x + dense_of(at, 9))
    assert_array_equal(dense_of(sparse.union([rows_of(a), at]), 9), x + dense_of(at, 9) > 0)
    assert_array_equal(sparse.lookup(rows_of(a), at), x[at.row_of_entry, at.columns])
    assert_allclose(sparse.weighted_sums(rows_of(a), y), x @ y)
    product = sparse.product_at(rows_of(a), rows_of(b), at)
    assert_allclose(product, (x @ y)[at.row_of_entry, at.columns])


def merged_plainly(rows):
    """One pair's (value, time, is_rating) rows as its rating, quantity, time, purchases, rated."""
    ratings = [(t, v) for v, t, is_rating in rows if is_rating and v is not None]
    bought = [(t, v or 0) for v, t, is_rating in rows if not is_rating]
    latest = max(ratings, key=lambda r: (r[0] is not None, r[0] or 0, r[1]), default=(None, None))
    times = [t for v, t, is_rating in rows if t is not None and (is_rating or (v or 0) > 0)]
    time = min(times, default=None) if latest[0] is None else latest[0]
    purchases = sum(v > 0 for _, v in bought)
    return latest[1], sum(v for _, v in bought), time, purchases, any(row[2] for row in rows)


@quick
@given(seeds)
def test_repeats_merge_as_the_manual_says(seed):
    random = np.random.default_rng(seed)
    users, items, is_rating = random.integers([3, 4, 2], size=(30, 3)).T
    values = random.choice([None, -1, 1, 2, 5], 30)
    values[(is_rating == 0) & (values == None)] = 0  # noqa: E711
    times = random.choice([None, -7, 10, 10.5, 20], 30)
    rows = np.column_stack([values, times, is_rating])
    expected = [
        (user, item, *merged_plainly(rows[(users == user) & (items == item)]))
        for user, item in sorted(set(zip(users, items, strict=True)))
    ]
    given = values.astype(float), times.astype(float), is_rating > 0
    found = merge_repeats(*sparse.numbered_entries(users, items, 3), *given)
    assert_array_equal(np.column_stack(found), np.array(expected, float))


@quick
@given(seeds, st.integers(0, 12))
def test_top_k_is_a_sort_with_ties_by_id(seed, k):
    dense = random_ratings(seed, 6, 10, 0.7)
    best = topk.best(rows_of(dense), k)
    for u, row in as_dicts(dense).items():
        expected = sorted(row, key=lambda i, row=row: (-row[i], i))[:k]
        assert best.columns[best.starts[u] : best.starts[u + 1]].tolist() == expected


def test_pair_measures_on_a_worked_example():
    # Means 3 and 4, variances 2 and 2/3; on the common items the deviations are (2, -2) and (1, 0).
    found = all_measures(np.array([[5, 1, 3, 3, NAN], [5, 4, NAN, NAN, 3]]), np.ones(5, bool))
    expected = {
        "pearson": 2 / math.sqrt(8),
        "cotrust": 2 / 4 * 2 / math.sqrt(8),
        "ris": 2 / 5 * 2 / math.sqrt(8 * 2),
        "jmsd": 2 / 5 * (1 - (3 / 4) ** 2 / 2),
        "pre": math.exp(-4 / 3),
        "success": 1 / 2,
        "ptrust": 0.2875 * math.exp(-4 / 3) / 2,
        "implicit": 0.1 * 0.2875 * math.exp(-4 / 3) / 2,
    }
    assert {name: found[name][0, 1] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("other", "pre"), [([1, 5], math.exp(-3)), ([3, 5], math.exp(-1)), ([4, 2], 1)]
)
def test_preference_when_means_or_variances_are_equal(other, pre):
    found = all_measures(np.array([[2.0, 4], other]), np.ones(2, bool))
    assert found["pre"][0, 1] == pytest.approx(pre)


def test_equal_ratings_make_jmsd_jaccard_and_pearson_zero():
    found = all_measures(np.array([[0.1, 0.1, 0.1, NAN], [NAN, 0.1, 0.1, 0.1]]), np.ones(4, bool))
    assert [found[name][0, 1] for name in ("jmsd", "pearson", "ris", "success")] == [0.5, 0, 0, 1]


def test_in_group_membership_is_a_cosine_blended_with_ptrust():
    rows, rare = rows_of(np.array([[3.0], [3.0]])), np.ones(1, bool)
    groups = np.array([[0.6, 0.8], [1, 0]], np.float32)
    table = np.hstack([pairs.profiles(rows, np.zeros(1), rare, 4.0), groups])
    wanted, terms = rows_of(np.array([[NAN, 1], [NAN, NAN]])), pairs.Terms(4.0, 0.1, 2)
    found = pairs.measure_pairs(wanted, rows, table, rows, table, rare, terms)[0]
    assert found[-3:] == pytest.approx([1, 0.6, 0.1 * 1 + 0.9 * 0.6])


@quick
@given(seeds, st.floats(0.05, 1))
def test_pair_measures_equal_their_twin(seed, density):
    dense, rare = random_ratings(seed, 5, 12, density), np.arange(12) > 2
    found, users = all_measures(dense, rare), as_dicts(dense)
    for u, v in np.ndindex(5, 5):
        expected = measures(users[u], users[v], set(range(3, 12)))
        assert {name: found[name][u, v] for name in expected} == pytest.approx(expected, abs=1e-5)


def test_the_rater_limit_keeps_a_search_linear(monkeypatch):
    monkeypatch.setattr(items, "MEETINGS", 0)
    counts = np.array([100_000] + [10] * 10_000)
    limit = rater_limit(counts)
    work = [(counts * np.minimum(counts, most)).sum() for most in (limit, limit + 1)]
    assert work[0] <= items.MEETINGS_PER_RATING * counts.sum() < work[1]
    assert rater_limit(np.array([3, 30])) == 30


def test_trust_vector_and_centroid():
    factors = {"credibility": [0.5], "identity": [NAN], "status": [1.0], "transaction": [0.625]}
    vector = fuzzy.trust_vectors({name: np.array(value) for name, value in factors.items()})
    assert vector[0] == pytest.approx(np.array([0, 0, 0.25 + 0.225, 0.225, 0.15]) / 0.85)
    assert fuzzy.centroids(vector) == pytest.approx((0.125 + 0.15 + 0.45 * 0.625) / 0.85)


def test_fuzzy_memberships_and_centres():
    points, centres = np.array([[1.0]]), np.array([[0.0], [3.0]])
    shares = np.array([256, 1]) / 257  # distances 1 and 2, to the power -2 / (1.25 - 1)
    assert fuzzy.memberships(points, centres)[0] == pytest.approx(shares)
    near, far = shares**1.25  # a second point at 2 has the same shares the other way round
    expected = np.array([[near + 2 * far], [far + 2 * near]]) / (near + far)
    assert_allclose(fuzzy.next_centres(np.array([[1.0], [2.0]]), centres), expected)


def test_indirect_trust_favours_the_path_with_the_smaller_difference():
    # Items 0 and 1 have mean 3. The ends add 1 + 0.5 and 0 + 0; user 1 adds 4, user 2 adds 1 + 1.
    ratings = rows_of(np.array([[4, NAN], [5, 1], [NAN, 4], [NAN, 3]]))
    paths = sparse.Csr(np.array([0, 3, 6]), np.int32([0, 1, 3, 0, 2, 3]), np.zeros(6, np.float32))
    biases, means = np.float32([0.5, 0, 1, 0]), np.float32([3, 3])
    trust, best = indirect_trust(
        np.array([0, 2]), paths, np.float32([0.2, 0.4]), ratings, biases, means
    )
    assert trust[0] == pytest.approx((0.2 / 5.5 + 0.4 / 3.5) / (1 / 5.5 + 1 / 3.5))
    assert best[0] == 1


def test_hybrid_weight():
    assert hybrid(np.array([0.2, 0, -0.2]), np.full(3, 0.6)) == pytest.approx([0.3, 0.6, 0])


def test_a_low_rating_is_a_weak_wish():
    rows = sparse.Csr(np.array([0, 5]), np.arange(5), np.float32([1, 2, 3, 5, NAN]))
    assert preferences(rows.values, (1, 5)) == pytest.approx([0.05, 0.525, 1, 1, 1])


@pytest.mark.parametrize("value", [4.5, 0.3, -1, 128, NAN])
@pytest.mark.parametrize("column", [2**16 - 1, 2**16])
def test_narrow_ratings_are_exact(column, value):
    rows = sparse.Csr(np.array([0, 2]), np.int32([0, column]), np.float32([1, value]))
    for ours, theirs in zip(narrow(rows).widened(), rows, strict=True):
        assert_array_equal(ours, theirs, strict=True)


@quick
@given(seeds, st.floats(1e-15, 1e15))
def test_packed_rows_keep_fifteen_bits(seed, size):
    rows = floats(seed, 5, 9) * np.float32(size) * np.arange(5, dtype=np.float32)[:, None]
    error = np.abs(pack(rows).unpacked() - rows)
    assert (error <= np.abs(rows).max(axis=1, keepdims=True) / 64_000).all()


@quick
@given(seeds, st.floats(0, 1))
def test_conjugate_gradients_reach_the_exact_solution(seed, density):
    s = random_ratings(seed, 6, 20, density) / 5
    y, start, pull, ridge = floats(seed, 20, 4), floats(1, 6, 4), floats(2, 6, 4), np.arange(1, 7)
    problem = LeastSquares(rows_of(5 * s), 6 * rows_of(s).values, y, y.T @ y, ridge)
    solved = solve_rows(problem, start, pull, 8)
    for u, row in enumerate(np.nan_to_num(s)):
        system = y.T @ np.diag(1 + 5 * row) @ y + ridge[u] * np.eye(4)
        assert_allclose(solved[u], np.linalg.solve(system, 6 * row @ y + pull[u]), atol=1e-4)


@quick
@given(seeds, st.floats(0, 1))
def test_variational_half_step_equals_its_twin(seed, density):
    ratings, noise = random_ratings(seed, 4, 700, density), 0.6
    points, means, precision = floats(seed, 700, 3), floats(1, 4, 3), np.eye(3) * 2 + 0.5
    spread = np.diag([0, 0.2, 0.3, 0.1])  # of y = [1, factors, bias]
    spread[1, 3] = spread[3, 1] = 0.05
    moments = moments_of(points) + spread[np.triu_indices(4)].astype(np.float32)
    solved, sent, _, expected, _ = solve_ratings(rows_of(ratings), moments, noise, precision, means)
    total = 0
    for u, row in enumerate(ratings):
        has = ~np.isnan(row)
        y, target = np.column_stack([np.ones(700), points[:, 1:]])[has], (row - points[:, 0])[has]
        gram, right = y.T @ y + has.sum() * spread[:3, :3], y.T @ target - has.sum() * spread[:3, 3]
        covariance = np.linalg.inv(gram / noise + precision)
        x = covariance @ (right / noise + precision @ means[u])
        assert_allclose(solved[u], x, atol=1e-4)
        second = np.outer(*[np.r_[1, x[[1, 2, 0]]]] * 2)
        second[1:, 1:] += covariance[np.ix_([1, 2, 0], [1, 2, 0])]
        assert_allclose(sent[u], second[np.triu_indices(4)], atol=1e-3)
        total += target @ target + has.sum() * 0.1 - 2 * x @ right + x @ gram @ x
        total += (gram * covariance).sum()
    assert expected == pytest.approx(total, rel=1e-4)


@quick
@given(seeds)
def test_moments_hold_each_rows_share_of_a_covariance(seed):
    points, scales, root = floats(seed, 5, 3), floats(seed + 1, 5, 1)[:, 0], floats(seed + 2, 3, 3)
    moments = moments_of(points, scales, root @ root.T)
    for x, scale, found in zip(points, scales, moments, strict=True):
        y = np.r_[1, x[[1, 2, 0]]]
        second = np.outer(y, y)
        second[1:, 1:] += scale**2 * (root @ root.T)[np.ix_([1, 2, 0], [1, 2, 0])]
        assert_allclose(found, second[np.triu_indices(4)], atol=1e-4)
    assert_allclose(variances_of(points, moments), scales**2 * (root**2).sum(), atol=1e-4)


def test_related_items_are_a_ridge_regression_on_the_other_items():
    x = np.nan_to_num(random_ratings(0, 30, 6, 0.5)) / 5
    rows = rows_of(np.where(x > 0, x, NAN))
    weights = dense_of(ease.item_weights(ease.cooccurrence(rows.transposed(6), rows), 3, 6), 6)
    for j in range(6):
        others = np.delete(x, j, axis=1)
        fit = np.linalg.solve(others.T @ others + 3 * np.eye(5), others.T @ x[:, j])
        assert_allclose(weights[:, j], np.insert(fit, j, 0), atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_pruned_search_equals_scoring_everything(seed):
    random = np.random.default_rng(seed)
    users, vectors = floats(seed, 300, 6), floats(seed + 1, 3000, 6) * random.pareto(2, (3000, 1))
    seen, ids = random_ratings(seed, 300, 3000, 0.1), np.arange(0, 3000, 2)
    scores = np.where(np.isnan(seen) & (np.arange(3000) % 2 == 0), users @ vectors.T, -np.inf)
    best = ranking.best_dot_products(
        users, ranking.searchable(ids, vectors[ids]), rows_of(seen), 10
    )
    expected = -np.sort(-scores, axis=1)[:, :10].ravel()
    assert_allclose(scores[best.row_of_entry, best.columns], expected, rtol=1e-4)
    assert_allclose(best.values, expected, rtol=1e-4)
