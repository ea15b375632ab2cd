"""The default rule's arithmetic, against values worked out from its formulas."""

import math

import numpy as np
import pytest
from communities import site

from trustrec_spark.kernels.sparse import from_entries
from trustrec_spark.shilling import scripts, signs, surges, verdict
from trustrec_spark.shilling.verdict import Verdict

SHORT = signs.WORDS.index("have few other items")


def rows(*profiles):
    users = np.repeat(np.arange(len(profiles)), list(map(len, profiles)))
    return from_entries(users, np.concatenate(profiles), np.ones(len(users)), len(profiles))


def test_an_edge_belongs_to_the_outer_band():
    facts = site().facts.model_copy(update={"scale": (0, 10)})
    ratings = rows(range(12)).with_values(np.append(np.arange(11.0), np.nan))
    bands = [1, 1, 2, 3, 3, 3, 3, 3, 4, 5, 5, surges.ANY]
    assert surges.banded(ratings, facts).values.tolist() == bands


def test_coherence_is_the_sum_over_pairs_of_items():
    vectors = np.random.default_rng(0).normal(size=(3, 48)).astype(np.float32)
    embedding = scripts.ItemEmbedding(np.array([0, 1, -1, 2], np.int32), vectors)
    a, b, c = vectors[:, :4]
    expected = 2 * (a @ b + a @ c + b @ c) / 4 / math.sqrt(2 * 4)
    found = embedding.coherence(rows([0, 1, 2, 3], [1]))[:, 0]
    assert found == pytest.approx([math.asinh(expected), 0], abs=1e-5)


def test_the_classifier_gives_log_likelihood_ratios_whatever_the_numbers_of_examples():
    random = np.random.default_rng(0)
    people, made = random.normal(-1, 1, (6000, 1)), random.normal(1, 1, (2000, 1))
    odds = scripts.Classifier.fit(people, made, 10).log_odds(np.array([[-1.0], [0], [1]]))
    assert odds == pytest.approx([-2, 0, 2], abs=0.25)


@pytest.mark.parametrize(("bearers", "found", "large"), [(14, 0, 0), (20, 1, 0), (40, 1, 1)])
def test_a_surge_is_measured_against_its_peers(bearers, found, large):
    """Peers have 5 bearers to 9 others, so E = 5. For 20 the surprise is 12.7; ln 100 is 4.6."""
    counts = np.zeros((100, surges.BANDS, len(signs.WORDS) + 1), int)
    counts[:100, 0, SHORT] = [bearers, *[5] * 99]
    counts[:100, 0, -1] = counts[:100, 0, SHORT] + 9
    listed = surges.find(counts, math.log(100))
    assert list(zip(listed.items, listed.large[:, SHORT], strict=True)) == [(0, large)] * found


def test_a_surge_shows_where_nearly_all_raters_of_large_items_bear_the_sign():
    """Those have 4 bearers for each other rater. Item 0 has 100 for each, and item 1 has 8."""
    counts = np.zeros((400, surges.BANDS, len(signs.WORDS) + 1), int)
    others = np.array([4, 50, *[99] * 30, *[20] * 368])
    counts[:, 0, SHORT] = [500, 408, *[400] * 30, *[2] * 368]
    counts[:, 0, -1] = counts[:, 0, SHORT] + others
    assert surges.find(counts, math.log(400)).items.tolist() == [0]


def test_a_sign_that_nearly_everybody_bears_marks_nothing():
    """Large items have about five other raters, so one in a hundred has none by chance."""
    counts = np.zeros((400, surges.BANDS, len(signs.WORDS) + 1), int)
    counts[:, 0, SHORT] = [*[200] * 100, *[3] * 300]
    counts[:, 0, -1] = counts[:, 0, SHORT] + [0, *[5] * 99, *[0] * 300]
    assert not len(surges.find(counts, math.log(400)).items)


@pytest.mark.parametrize(
    ("raters", "doubted", "attack", "share"),
    [
        ({0: 10_000}, False, False, None),  # a crowd of any size with even odds
        ({4: 5}, True, False, 0.95),  # gains 5 × (3.95 − 0.05): above 5, and below 5 + 20
        ({4: 30, -4: 10}, True, True, 0.75),
    ],
)
def test_the_verdict_follows_the_share_of_fakes(raters, doubted, attack, share):
    histograms = np.zeros((1, 2, len(verdict.ODDS)), int)
    histograms[0, 0] = [raters.get(odds, 0) for odds in verdict.ODDS]
    found = Verdict.fit(histograms, np.array([True]), 5)
    assert (found.doubted[0], found.attacks[0]) == (doubted, attack)
    assert share in (None, found.share[0])
    assert not Verdict.fit(histograms, np.array([False]), 5).doubted[0]
