"""How much of a surge counts: worked values, and that success never costs an item anything."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from communities import ITEMS, USERS, site
from hypothesis import given, settings
from hypothesis import strategies as st
from sites import flagged, held

from trustrec_spark.shilling import caps, signs
from trustrec_spark.shilling.caps import DAY

SITE, SHOP = site(), site(explicit=False, linked=False)
NOW = SITE.facts.time_range[1]
BY_AUDIENCE = SITE.events.item.value_counts().index
SIZES = SITE.events.user.value_counts().sort_index()


def joined(clean, item, sign_ups, regulars=0, rating=5.0):
    """The site after people took an item. They come a minute apart, whatever their number."""
    others = SIZES.index[
        (SIZES > 20) & ~SIZES.index.isin(clean.events.user[clean.events.item == item])
    ]
    groups = (USERS + np.arange(sign_ups), others[:regulars])
    rows = [
        (user, item, rating, NOW - 2 * DAY + 60 * n) for g in groups for n, user in enumerate(g)
    ]
    added = pd.DataFrame(rows, columns=clean.events.columns)
    return clean.holding(
        pd.concat([clean.events, added], ignore_index=True) if rows else clean.events
    )


def weight(crowded, item):
    return crowded.without(crowded.judged()).weight(item)


def decided(times, regulars=(), unnoticed=4, doubted=False, paid=False):
    """For a group's events on one item, whether each is capped and whether it counts."""
    size, in_surge = len(times) + len(regulars), np.arange(len(times) + len(regulars)) < len(times)
    events = caps.ItemEvents(
        user=np.arange(size),
        item=np.zeros(size, int),
        time=DAY * np.array([*times, *regulars]),
        dislike=np.zeros(size, bool),
        paid=in_surge & paid,
        signs=np.outer(in_surge, np.arange(len(signs.WORDS)) == signs.FEW_ITEMS),
        doubted=in_surge & doubted,
        established=~in_surge,
        flagged=np.zeros(size, bool),
    )
    found = caps.decide(events, np.full((1, len(signs.WORDS)), unnoticed), 7.0)
    return sorted(found.user), sorted(found.user[found.counted])


def test_a_surge_counts_three_times_its_periods_regulars_or_as_much_as_goes_unnoticed():
    burst = 1000 + np.arange(20) / 100
    everybody = list(range(20))
    assert decided(burst) == (everybody, [0, 1, 2, 3])
    assert decided(burst, regulars=[10, 500, 995, 1001]) == (everybody, [*range(6)])
    assert decided(burst, regulars=[1000] * 7) == ([], [])
    assert decided(burst, regulars=[1000], doubted=True) == (everybody, [0, 1, 2])


def test_events_before_the_rate_rose_are_no_part_of_a_surge():
    times = [100, 400, 900, *(1000 + np.arange(20) / 100)]
    assert decided(times, unnoticed=5) == ([*range(3, 23)], [3, 4])
    assert decided(np.arange(1, 21) * 50)[0] == [*range(20)]  # a steady rate has no "before"


@pytest.mark.parametrize("second", [0, 28])
def test_a_crowd_is_capped_whole_even_if_only_some_of_it_bears_a_second_sign(second):
    has_sign, unnoticed = np.zeros((49, len(signs.WORDS)), bool), np.full(len(signs.WORDS), 700)
    has_sign[:, signs.UNTRUSTED], has_sign[:second, signs.MADE] = True, True
    unnoticed[[signs.UNTRUSTED, signs.MADE]] = 32, 25
    zeros, no = np.zeros(49, int), np.zeros(49, bool)
    events = caps.ItemEvents(np.arange(49), zeros, zeros, no, no, has_sign, no, no, no)
    found = caps.decide(events, unnoticed[None], 7.0)
    assert (len(found.user), found.counted.sum()) == (49, 32)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    item=st.sampled_from([ITEMS, *BY_AUDIENCE[[0, 30, 100, 300, 600, 1000]]]),
    steps=st.lists(
        st.tuples(st.sampled_from([0, 1, 3, 10, 60, 500]), st.sampled_from([0, 0, 1, 2, 15])),
        min_size=4,
        max_size=4,
    ),
)
def test_more_real_takers_never_lower_an_item(item, steps):
    crowds = np.cumsum([(0, 0), *steps], axis=0)
    weights = [weight(joined(SITE, item, *crowd), item) for crowd in crowds]
    assert weights == sorted(weights)


def test_a_launch_rises_with_its_regulars_and_a_push_alone_counts_for_little():
    assert weight(joined(SITE, ITEMS, 300), ITEMS) <= 6
    assert weight(joined(SITE, ITEMS, 300, regulars=10), ITEMS) == 10 + 3 * 10
    assert weight(joined(SITE, ITEMS, 300, regulars=100), ITEMS) == 400


def test_earlier_raters_who_look_like_the_crowd_are_untouched():
    item = BY_AUDIENCE[100]
    earlier = [(USERS + 500 + n, item, 5.0, NOW // 5 * n) for n in range(1, 4)]
    crowded = joined(SITE, item, 500)
    events = pd.concat([crowded.events, pd.DataFrame(earlier, columns=crowded.events.columns)])
    assert held(crowded.holding(events).judged(), {item}) == set(range(USERS, USERS + 500))


def test_a_surge_of_dislikes_is_capped_too():
    item = BY_AUDIENCE[30]
    added = weight(joined(SITE, item, 300, rating=1.0), item) - weight(SITE, item)
    assert 0 < added <= 15


@pytest.mark.parametrize("item", [ITEMS, BY_AUDIENCE[30]])
def test_a_surge_of_purchases_is_reported_and_left_alone(item):
    found = joined(SHOP, item, 1500).judged()
    assert not held(found, {item})
    assert list(found.surge_items[USERS]) == [item]
    assert "trusted" not in found.surge_reasons[USERS][0]  # the shop has no links


def test_idle_accounts_do_not_hide_a_push():
    pushed = joined(SITE, ITEMS, 40)
    idle = replace(pushed, facts=pushed.facts.model_copy(update={"users": 31_000}))
    assert weight(idle, ITEMS) == weight(pushed, ITEMS) < 10


def test_a_user_who_is_labelled_fake_vouches_for_nobody():
    attacked, fakes, targets = SITE.attacked(kind="average")
    bystanders = ~SIZES.index.isin(attacked.events.user[attacked.events.item.isin(targets)])
    voucher = SIZES[bystanders].idxmax()
    link = pd.DataFrame({"truster": [voucher], "trustee": [USERS]})
    vouched = attacked.holding(attacked.events, pd.concat([attacked.links, link]))
    assert fakes - flagged(vouched.judged()) == {USERS}
    assert fakes <= flagged(vouched.judged(labelled_fake=[voucher]))
