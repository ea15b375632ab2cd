"""The default rule: its arithmetic against plain twins, planted attacks, and innocent crowds."""

import math
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from communities import COLUMNS, DAY, ITEMS, USERS, accused, attacked, site
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import dirichlet_multinomial, multinomial

from trustrec_spark.kernels.sparse import from_entries
from trustrec_spark.shilling import cells, pools, signs, targets

EVENTS, LINKS = site()
TEXTBOOK = ["random", "average", "bandwagon", "segment", "love-hate", "mixed"]


def banded(events):
    user, item, rating = (events[name].to_numpy() for name in COLUMNS[:3])
    rows = from_entries(user, item, rating, user.max() + 1)
    return rows._replace(values=cells.bands(rows.values, (1, 5)))


def f1(flagged, fakes):
    return 2 * len(fakes & set(flagged)) / (len(fakes) + len(flagged))


def test_a_cut_belongs_to_the_outer_band():
    assert cells.bands(np.arange(11.0), (0, 10)).tolist() == [0, 0, 1, 2, 2, 2, 2, 2, 3, 4, 4]
    assert cells.bands(np.arange(1.0, 6), (1, 5)).tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("cell", "stars"), [(0, [5]), (5, [1, 2])])
def test_pool_scores_equal_their_plain_twin(cell, stars):
    events = EVENTS[EVENTS.user < 60]
    raters = Counter(events.item)

    def histogram(counts):
        tiers = [math.floor(2 * math.log2(count) + 1e-9) for count in counts]
        return np.bincount(tiers, minlength=int(2 * math.log2(max(raters.values()) + 1)) + 1)

    outside = events[~events.rating.isin(stars)].groupby("user").item
    users = {user: histogram(raters[item] for item in items) for user, items in outside}
    people = 1e-6 + sum(counts / counts.sum() for counts in users.values())
    ranked = sorted((count + 1 for count in raters.values()), reverse=True)
    drawn = [histogram(ranked[: math.ceil(len(ranked) * 2 ** (-j / 4))]) for j in range(17)]
    drawn = [0.95 * pool / pool.sum() + 0.05 / len(pool) for pool in drawn]
    expected = [
        math.log(np.mean([multinomial.pmf(counts, counts.sum(), pool) for pool in drawn]))
        - dirichlet_multinomial.logpmf(counts, 50 * people / people.sum(), counts.sum())
        for counts in users.values()
    ]

    rows, counts = banded(events), np.bincount(events.item)
    found = pools.scores(rows, counts, pools.votes(rows, counts))
    np.testing.assert_allclose(found[cell, list(users)], expected, atol=1e-4)


def test_the_target_test_equals_its_plain_twin():
    events, _, fakes, aimed_at = attacked(EVENTS, [], kind="average", targets=2)
    levels = np.random.default_rng(0).integers(-9, 2, USERS + len(fakes))
    levels[USERS:] += 8
    members = signs.members(signs.POOL, np.arange(len(levels)), 0, score=levels).query("level > -4")
    item_bands = pd.crosstab(events.item.values, events.rating.values)
    item_bands = item_bands.reindex(range(ITEMS), fill_value=0).to_numpy()
    found = targets.candidates(*targets.tally(banded(events), members), item_bands)

    assert set(found.item[found.clear]) == aimed_at
    items, top = events.item.nunique(), events.rating.values == 5
    for row in found.itertuples():
        group, here = levels[events.user] >= row.level, events.item.values == row.item
        parts = [group & top, group & ~top, ~group & top, ~group & ~top]
        k, o, other_k, other_o = ((part & here).sum() for part in parts)
        all_k, all_o, all_other_k, all_other_o = (part.sum() for part in parts)
        usual = (all_other_k + 1) / (all_other_k + all_other_o + 2)
        expected = max(
            all_k / items,
            all_k * (other_k + 1) / max(all_other_k, items),
            (o + 1) * (all_k + 1) / (all_o + 1),
            (o + 1) * (all_other_k + 1) / (all_other_o + 1),
            (o + 1) * (other_k + 2 * usual) / (other_o + 2 - 2 * usual),
        )
        assert (row.hits, row.misses, row.expected) == (k, o, pytest.approx(expected))
        assert row.surprise == pytest.approx(k * math.log(max(k, 1) / expected) - k + expected)


@pytest.mark.parametrize("seed", range(3))
def test_a_clean_site_has_no_suspects(seed):
    assert accused(*site(seed)).empty


@pytest.mark.parametrize("nuke", [False, True])
@pytest.mark.parametrize("kind", TEXTBOOK)
def test_textbook_attacks_are_found_with_their_target(kind, nuke):
    events, links, fakes, aimed_at = attacked(EVENTS, LINKS, kind=kind, nuke=nuke)
    found = accused(events, links)
    # In a mixed nuke, the five best-sellers hide the short cover of some bandwagon profiles.
    assert f1(found.index, fakes) >= (0.9 if nuke and kind == "mixed" else 0.95)
    assert set(found.target_item) == aimed_at
    assert ("bottom" if nuke else "top") in found.reason.mode()[0]


@pytest.mark.parametrize(("odd", "spared"), [(1, True), (8, False)])
def test_a_few_profiles_unlike_the_rest_of_a_group_are_spared(odd, spared):
    events, _, fakes, (target,) = attacked(EVENTS, [], kind="average", filler=0.1, size=0.1)
    short = set(sorted(fakes)[:odd])
    cut = events.user.isin(short) & (events.groupby("user").cumcount() >= 25)
    found = accused(events[~cut | (events.item == target)])
    assert set(found.index) == (fakes - short if spared else fakes)


@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ({"kind": "cloned"}, "exact copies"),
        ({"kind": "popularity-sampled", "burst_hours": 48}, "within one week"),
        ({"kind": "popularity-sampled", "ring": 6}, "trusted only by"),
        ({"kind": "average", "targets": 12, "spread": True, "size": 0.1}, "unusual pick"),
    ],
)
def test_stealthy_attacks_are_found_alike_on_any_number_of_blocks(plan, words):
    events, links, fakes, _ = attacked(EVENTS, LINKS, **plan)
    found = accused(events, links)
    assert f1(found.index, fakes) >= 0.85
    assert words in found.reason.mode()[0]
    pd.testing.assert_frame_equal(accused(events, links, blocks=3), found)


def test_a_clone_has_its_donors_print_wherever_the_target_lies():
    cover = pd.DataFrame({"item": np.arange(0, 400, 2), "rating": np.arange(200) % 3 + 2.0})
    events = pd.concat(
        pd.concat([cover, pd.DataFrame({"item": [2 * user + 1], "rating": 5.0})]).assign(user=user)
        for user in range(100)
    )
    rows = from_entries(*(events[name].to_numpy() for name in COLUMNS[:3]), 100)
    prints = signs.prints(rows, banded(events).values, np.arange(100))
    assert prints.groupby("cell")["print"].nunique().tolist() == [1, 100]


def crowd(rated, others, seed):
    """80 newcomers on one day, with `rated(random)` and up to a few ratings like anybody's."""
    random, rows = np.random.default_rng(seed), []
    for user in range(USERS, USERS + 80):
        usual = EVENTS.sample(random.integers(others + 1), random_state=random)
        pairs = dict(zip(usual.item, usual.rating, strict=True)) | rated(random)
        rows += [(user, *pair, 900 * DAY) for pair in pairs.items()]
    return pd.concat([EVENTS, pd.DataFrame(rows, columns=COLUMNS)])


def stars(random, top_share):
    return 5.0 if random.random() < top_share else float(random.integers(2, 5))


CROWDS = {
    "release day": (lambda random: {ITEMS: stars(random, 0.95)}, 5),
    "fan club": (lambda r: {ITEMS + n: stars(r, 0.95 - n / 15) for n in range(10)}, 3),
    "top marks only": (lambda random: dict.fromkeys(random.integers(ITEMS, size=20), 5.0), 0),
    "imported history": (lambda random: {}, 60),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", CROWDS)
def test_innocent_crowds_are_left_alone(name, seed):
    assert accused(crowd(*CROWDS[name], seed), LINKS).empty


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.dictionaries(
        st.tuples(st.integers(0, 4), st.integers(0, 4)),
        st.sampled_from([1.0, 3.0, 5.0, np.nan]),
        min_size=1,
    ),
    st.integers(1, 7),
)
def test_a_handful_of_users_is_never_accused(ratings, blocks):
    events = pd.DataFrame([(*pair, rating, 0) for pair, rating in ratings.items()], columns=COLUMNS)
    links = [(a, b) for a in set(events.user) for b in set(events.user) if a != b]
    assert accused(events, links, blocks).empty
