"""The blockwise programs on in-process grids of several sizes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from twins import as_dicts, blocked, measures, random_ratings, rows_of

from trustrec_spark.als import loop as als
from trustrec_spark.als.embedding import embed
from trustrec_spark.als.implicit import ImplicitObjective
from trustrec_spark.als.loop import alternate, cut_sides, cut_trust
from trustrec_spark.als.variational import RatingObjective
from trustrec_spark.blocks.exchange import interleave, share
from trustrec_spark.blocks.values import Grid, zip_map
from trustrec_spark.config.models import NetworkSettings, PmfSettings
from trustrec_spark.kernels import pairs
from trustrec_spark.kernels.dense import unit_rows
from trustrec_spark.kernels.nearest import Others, search_raters
from trustrec_spark.kernels.sparse import diagonal
from trustrec_spark.schemas import DataFacts
from trustrec_spark.similarity.items import item_stats
from trustrec_spark.similarity.users import Similarity
from trustrec_spark.trust import groups


def facts_of(ratings):
    (users, items), events = ratings.shape, int((~np.isnan(ratings)).sum())
    return DataFacts(
        users=users,
        items=items,
        events=events,
        links=0,
        explicit=True,
        scale=(1, 5),
        time_range=None,
    )


def fit(objective, ratings, trust=None, blocks=1, iterations=10):
    grid = Grid(blocks)
    pull = None if trust is None else cut_trust(blocked(grid, trust))
    fits = alternate(objective, cut_sides(blocked(grid, ratings), *ratings.shape), iterations, pull)
    return [interleave([own[side] for own in fits.collect()]) for side in (0, 1)]


def planted(seed=0, users=240, items=60, tastes=4):
    """Each user has mostly their own group's items."""
    random = np.random.default_rng(seed)
    same = np.arange(users)[:, None] % tastes == np.arange(items) % tastes
    return np.where(random.random(same.shape) < np.where(same, 0.5, 0.02), 5.0, np.nan)


@pytest.mark.parametrize(
    "objective",
    [
        ImplicitObjective((1, 5), 4, 5, 3, 0.5),
        RatingObjective(PmfSettings(rank=3), 3, 1.4),
        RatingObjective(PmfSettings(rank=3), 3, 1.4, brief_users=True),
    ],
)
def test_factors_do_not_depend_on_the_number_of_blocks(objective, monkeypatch):
    ratings, trust = random_ratings(0, 40, 25, 0.3), random_ratings(1, 40, 40, 0.05)
    ratings[:3] = np.nan
    one = fit(objective, ratings, trust)
    for blocks, shared_items in ((3, 25), (5, 25), (5, 24), (50, 25)):
        monkeypatch.setattr(als, "SHARED_ITEMS", shared_items)
        for ours, theirs in zip(fit(objective, ratings, trust, blocks), one, strict=True):
            assert_allclose(ours, theirs, atol=2e-4)


def test_each_half_step_of_the_list_model_minimises_its_objective():
    ratings, trust = planted(), random_ratings(1, 240, 240, 0.01)
    objective = ImplicitObjective(None, 3, 5, 3, trust_pull=2)
    (last_p, last_q), (p, q) = (fit(objective, ratings, trust, 2, iterations=n) for n in (2, 3))
    has, w = ~np.isnan(ratings), np.nan_to_num(trust)
    total = w.sum(axis=1, keepdims=True)
    pull = (total > 0) * (w @ last_p / np.maximum(total, 1) - p)
    ridge = 3 * ((has.sum(axis=1, keepdims=True) + 5) / (has.sum() / 240 + 5)) ** 0.3
    residual = (1 + 5 * has) * (has - p @ last_q.T)
    assert_allclose(residual @ last_q - ridge * p + 6 * pull, 0, atol=1e-3)
    assert_allclose(((1 + 5 * has) * (has - p @ q.T)).T @ p - 3 * q, 0, atol=1e-3)


@pytest.mark.parametrize("brief_users", [False, True])
def test_the_rating_model_finds_planted_factors_down_to_the_noise(brief_users):
    random = np.random.default_rng(0)
    truth = 3 + random.normal(size=(300, 2)) @ random.normal(size=(2, 100)) * 0.5
    noisy, seen = (
        truth + random.normal(scale=0.3, size=truth.shape),
        random.random(truth.shape) < 0.3,
    )
    objective = RatingObjective(PmfSettings(), 3, noisy.std(), brief_users=brief_users)
    p, q = fit(objective, np.where(seen, noisy, np.nan), blocks=2)
    p, q = objective.published(True, p), objective.published(False, q)
    error = p[:, :1] + q[:, 0] + p[:, 1:] @ q[:, 1:].T - truth
    assert np.sqrt(np.mean(error[~seen] ** 2)) < 0.2


def test_trust_strength_is_learned_only_where_links_carry_taste():
    random, group = np.random.default_rng(0), np.arange(300) % 2
    truth = 3 + np.where(group, 1, -1)[:, None] + random.normal(scale=0.5, size=(300, 40))
    ratings = np.where(random.random(truth.shape) < 0.2, truth, np.nan)
    ratings[:20] = np.nan
    drawn, objective = random.random((300, 300)) < 0.04, RatingObjective(PmfSettings(rank=2), 3, 1)
    np.fill_diagonal(drawn, False)
    alike, _ = fit(objective, ratings, np.where(drawn & (group[:, None] == group), 1, np.nan))
    blind, _ = fit(objective, ratings, np.where(drawn, 1, np.nan))
    assert alike[1:20:2, 0].mean() - alike[0:20:2, 0].mean() > 1.5
    assert blind[:20, 0].std() < 0.1


def test_it_pmf_gives_a_newcomer_one_minus_alpha_of_their_neighbour():
    ratings, trust = np.nan_to_num(planted(), nan=1), np.full((240, 240), np.nan)
    ratings[0], trust[0, 1], trust[0, 2] = np.nan, 0.6, 0.2
    settings = PmfSettings(alpha=0.9, biases=False, features=False)
    p, q = fit(RatingObjective(settings, 3, 1.4), ratings, trust, iterations=60)
    assert_allclose(p[0], 0.1 * (0.75 * p[1] + 0.25 * p[2]), atol=1e-3)
    assert np.abs(p[0]).max() > 0.005
    assert np.abs(np.r_[p[:, 0], q[:, 0]]).max() < 1e-6


@pytest.mark.parametrize("blocks", [1, 3])
def test_fuzzy_c_means_brings_planted_groups_back(blocks):
    ratings, grid = planted(), Grid(blocks)
    embedding = embed(cut_sides(blocked(grid, ratings), *ratings.shape), 12, 3.0)
    shares = unit_rows(share(groups.cluster(embedding.map(lambda both: both[0]), 240, 4)).value)
    same = np.arange(240)[:, None] % 4 == np.arange(240) % 4
    assert (shares @ shares.T)[same].mean() > 0.9
    assert (shares @ shares.T)[~same].mean() < 0.3


def searched(ratings, measure, blocks, **settings):
    grid, join = Grid(blocks), Similarity(facts_of(ratings), NetworkSettings(**settings))
    matrix = blocked(grid, ratings)
    stats = item_stats(matrix, ratings.shape[1])
    candidates = join.search(zip_map(join.describe, matrix, stats), stats, [measure], 4)
    found = share(candidates.map(lambda by_measure: by_measure[0])).value
    both = list(zip(found.columns, found.values, strict=True))
    return [dict(both[a:b]) for a, b in zip(found.starts, found.starts[1:], strict=False)]


@pytest.mark.parametrize("measure", ["pearson", "cotrust", "ris", "jmsd", "ptrust"])
def test_the_search_is_exact_on_small_data(measure):
    ratings = random_ratings(3, 25, 30, 0.3)
    users = as_dicts(ratings)
    for u, found in enumerate(searched(ratings, measure, blocks=3)):
        exact = {v: measures(users[u], users[v], set(range(30)))[measure] for v in users if v != u}
        best = sorted((score for score in exact.values() if score > 1e-7), reverse=True)[:4]
        assert [exact[v] for v in found] == pytest.approx(best, abs=1e-6)
        assert list(found.values()) == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("measure", pairs.MEASURES)
def test_the_search_agrees_with_measuring_every_fellow_rater(measure):
    dense, rare = random_ratings(4, 60, 40, 0.2), np.arange(40) > 3
    rows, terms, ids = rows_of(dense), pairs.Terms(4.0, 0.3, 2), np.arange(60, dtype=np.int32)
    shares = unit_rows(np.random.default_rng(0).random((60, 3)).astype(np.float32))
    table = np.hstack([pairs.profiles(rows, np.zeros(40, np.float32), rare, 4.0), shares])
    every = pairs.measure_pairs(rows_of(np.ones((60, 60))), rows, table, rows, table, rare, terms)
    scores = every[:, pairs.MEASURES.index(measure)] * (every[:, 0] > 0)
    scores = scores.reshape(60, 60) * (1 - np.eye(60))
    others = Others(ids, table, rows.transposed(40), diagonal(ids))
    found = search_raters(measure, 5, rows, table, others, rare, terms)
    best = -np.sort(-scores, axis=1)[:, :5]
    assert_allclose(found.values, best[best > 0], atol=1e-6)
    assert_allclose(scores[found.row_of_entry, found.columns], found.values, atol=1e-6)


def test_an_item_that_everyone_has_brings_a_bounded_set_of_candidates():
    ratings = np.full((200, 1), 4.0)
    one, three = (searched(ratings, "jaccard", blocks, max_raters=3) for blocks in (1, 3))
    assert len(set().union(*one)) == 3
    assert list(one) == list(three)
