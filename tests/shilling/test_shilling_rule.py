"""The default rule without Spark: planted attacks, innocent crowds, and odd data."""

import numpy as np
import pandas as pd
import pytest
from communities import ITEMS, USERS, site
from crowds import CROWDS
from hypothesis import given, settings
from hypothesis import strategies as st
from sites import f1, flagged, held

from trustrec_spark.evaluation.community import community

SITE = site()
BARE = site(explicit=False, dated=False, linked=False)  # who has what, and nothing else
TEXTBOOK = ["random", "average", "bandwagon", "segment", "love-hate", "mixed"]


def links(pairs):
    return pd.DataFrame(list(pairs), columns=["truster", "trustee"], dtype=int)


@pytest.mark.parametrize("seed", range(3))
def test_a_clean_site_has_no_suspects_and_nothing_held_back(seed):
    found = site(seed).judged()
    assert not flagged(found) and not found.held_items.map(len).any()


@pytest.mark.parametrize("nuke", [False, True])
@pytest.mark.parametrize("kind", TEXTBOOK)
def test_textbook_attacks_are_found_with_their_target(kind, nuke):
    attacked, fakes, targets = SITE.attacked(kind=kind, nuke=nuke)
    found = attacked.judged()
    assert f1(flagged(found), fakes) >= 0.95
    assert set(found.target_item.dropna()) == targets
    assert ("bottom" if nuke else "top") in found.reason.mode()[0]


@pytest.mark.parametrize("clean", [SITE, BARE], ids=["ratings", "purchases"])
@pytest.mark.parametrize(
    ("plan", "words"),
    [
        ({"kind": "popularity-sampled"}, "drawn by a script"),
        ({"kind": "popularity-sampled", "targets": 6}, "drawn by a script"),
        ({"kind": "popularity-sampled", "ring": 6}, "drawn by a script"),
        ({"kind": "average", "pool": 100}, "drawn by a script"),
        ({"kind": "cloned", "dropped": 0.2}, "copied from"),
    ],
)
def test_stealthy_attacks_with_a_middling_rating_are_found(clean, plan, words):
    attacked, fakes, targets = clean.attacked(size=0.03, rating=3, **plan)
    found = attacked.judged()
    assert f1(flagged(found), fakes) >= 0.9
    assert words in found.reason.mode()[0]
    assert set(found.target_item.dropna()) <= targets


@pytest.mark.parametrize("kind", ["popularity-sampled", "cloned"])
def test_an_attack_too_small_to_accuse_anybody_of_is_held_back(kind):
    attacked, fakes, targets = SITE.attacked(kind=kind, size=0.008, rating=3, dropped=0.2)
    found = attacked.judged()
    assert flagged(found) <= fakes
    assert len(held(found, targets) & fakes) >= 0.75 * len(fakes)


def test_real_fans_are_not_held_back_beside_an_attack():
    """In the demo's community, one genre's fans look scripted once they are all left out."""
    planted = community()
    ratings, trust = planted.tables["ratings"], planted.tables["trust"]
    numbers = {"user": ratings.user_id.str[1:], "item": ratings.item_id.str[4:]}
    events = pd.DataFrame(numbers).astype(int).assign(rating=ratings.rating)
    facts = BARE.facts.model_copy(
        update={"users": 1, "items": 1, "explicit": True, "scale": (1, 5)}
    )
    found = (
        type(SITE)(events, trust.map(lambda user: int(user[1:])), facts).holding(events).judged()
    )
    assert set(found.held_items.explode().dropna()) == {int(planted.target[4:])}


def test_clones_are_found_though_their_ratings_were_changed():
    attacked, fakes, targets = SITE.attacked(kind="cloned", dropped=0.2)
    events = attacked.events
    cover = events.user.isin(fakes) & ~events.item.isin(targets)
    events.loc[cover, "rating"] = np.random.default_rng(0).integers(1, 6, cover.sum())
    assert f1(flagged(attacked.judged()), fakes) >= 0.9


def test_an_even_attack_is_found_though_no_target_stands_out():
    plan = {"kind": "average", "targets": 50, "spread": True, "filler": 0.04, "size": 0.1}
    attacked, fakes, _ = SITE.attacked(**plan)
    found = attacked.judged()
    assert f1(flagged(found), fakes) >= 0.95
    assert "drawn evenly" in found.reason.mode()[0]


def test_a_site_where_everybody_draws_evenly_has_no_suspects():
    random = np.random.default_rng(0)
    pairs = np.argwhere(random.random((USERS, ITEMS)) < 0.02)
    events = pd.DataFrame(pairs, columns=["user", "item"]).assign(rating=3.0)
    assert not flagged(BARE.holding(events).judged())


@pytest.mark.parametrize("nuke", [False, True])
def test_accounts_with_nothing_but_the_target_are_held_back_and_not_flagged(nuke):
    attacked, fakes, targets = SITE.attacked(kind="average", filler=0, size=0.02, nuke=nuke)
    found = attacked.judged()
    assert not flagged(found)
    assert fakes <= held(found, targets)
    assert "have few other items" in found.surge_reasons[USERS][0]


def test_a_launch_is_held_back_until_established_users_join_it():
    crowded, members = SITE.crowded("launch", 0)
    assert held(crowded.judged(), {ITEMS}) >= set(
        crowded.events.query("item == @ITEMS and rating == 5").user
    )
    regulars = sorted(set(crowded.events.user) - members)[:350]
    joined = pd.DataFrame({"user": regulars, "item": ITEMS, "rating": 5.0, "time": 10**8})
    assert not held(crowded.holding(pd.concat([crowded.events, joined])).judged(), {ITEMS})


def test_a_released_item_holds_back_and_flags_nobody():
    attacked, _, targets = SITE.attacked(kind="popularity-sampled")
    assert not held(attacked.judged(released=tuple(targets)), targets)


def test_an_established_users_trust_spares_an_account_but_not_its_event():
    attacked, fakes, targets = SITE.attacked(kind="average")
    events = attacked.events
    sizes = events[~events.user.isin(events.user[events.item.isin(targets)])].user.value_counts()
    trust = links([(sizes.idxmax(), USERS), (USERS + 1, USERS + 2)])
    found = attacked.holding(events, pd.concat([attacked.links, trust])).judged()
    assert fakes - flagged(found) == {USERS}
    assert USERS in held(found, targets)


@pytest.mark.parametrize("histories", [False, True])
@pytest.mark.parametrize("name", [*CROWDS, "migrated"])
def test_ordinary_crowds_are_not_accused(name, histories):
    assert not flagged(SITE.crowded(name, 0, histories)[0].judged())


@pytest.mark.parametrize("kind", ["popularity-sampled", "cloned"])
def test_blocks_and_row_order_change_nothing(kind):
    attacked, fakes, _ = SITE.crowded("fans", 0)[0].attacked(kind=kind, dropped=0.2, ring=2)
    found = attacked.judged()
    assert f1(flagged(found), fakes) >= 0.9
    shuffled = attacked.holding(attacked.events.sample(frac=1, random_state=0))
    pd.testing.assert_frame_equal(shuffled.judged(blocks=7), found)


ODD = {
    "one item": lambda user, random: [0],
    "an item each": lambda user, random: [user],
    "everybody has everything": lambda user, random: range(30),
    "two tastes": lambda user, random: range(user % 2, 20, 2),
    "three items in all": lambda user, random: random.choice(3, 2, False),
    "one user has everything": lambda user, random: [user % 7] if user else range(2000),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ODD)
def test_odd_sites_give_finite_scores_and_no_suspects(name):
    random = np.random.default_rng(0)
    rows = [(user, item, 5.0, 0) for user in range(400) for item in ODD[name](user, random)]
    events = pd.DataFrame(rows, columns=SITE.events.columns)
    found = SITE.holding(events, links([(0, 1)])).judged(blocks=2)
    assert np.isfinite(found.suspicion).all()
    assert not flagged(found) and not found.held_items.map(len).any()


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
    rows = [(*pair, rating, 0) for pair, rating in ratings.items()]
    events = pd.DataFrame(rows, columns=SITE.events.columns)
    everyone = links((a, b) for a in set(events.user) for b in set(events.user) if a != b)
    tiny = type(SITE)(events, everyone, SITE.facts.model_copy(update={"users": 1, "items": 1}))
    assert not held(tiny.holding(events).judged(blocks), {0})
