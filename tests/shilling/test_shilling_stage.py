"""The stage and the simulator on Spark."""

import logging
import math
from dataclasses import replace

import pandas as pd
import pytest
from communities import USERS, site
from pyspark.sql import functions as F
from sites import f1
from tables import anonymous_events, dataset, table

from trustrec_spark import schemas
from trustrec_spark.config.shilling import ShillingSettings
from trustrec_spark.data.dataset import Layout
from trustrec_spark.errors import InputError
from trustrec_spark.shilling import Attack, attack, checked, find_suspects, held_back

SITE = site()
EVENTS, LINKS, FAKES = SITE.events, SITE.links.values, set(range(USERS, USERS + 50))


def suspects(data, **settings):
    found = find_suspects(data, ShillingSettings(**settings))
    assert ", ".join(" ".join(column) for column in found.dtypes) == schemas.SUSPECTS
    found = found.toPandas().set_index("user").sort_index()
    assert found.index.tolist() == list(range(data.facts.users))
    assert found[["score", "dtc", "ptp", "ts", "dgc"]].notna().all(axis=None)
    assert found.score.between(0, 1).all() and (found.flagged == (found.score >= 0.5)).all()
    return found


def flagged(found):
    return set(found.index[found.flagged])


def labelled(spark, data, labels):
    return replace(data, labels=table(spark, labels.items(), schemas.LABELS))


@pytest.fixture(scope="module")
def clean(spark):
    return dataset(spark, EVENTS.values, LINKS)


@pytest.fixture(scope="module")
def pushed(clean):
    return attack(clean, Attack(kind="mixed", ring=3, burst_hours=24))


def test_the_papers_features_follow_their_formulas(spark):
    events = [(0, 0, 5), (0, 1, 3), (1, 0, 4), (1, 1, 3), (2, 1, 3), (2, 2, 4)]
    links = [(0, 1), (0, 2), (0, 3), (1, 2), (3, 0), (2, 1, -1)]
    found = suspects(dataset(spark, events, links))
    cosines = 29 / (math.sqrt(34) * 5) + 9 / (math.sqrt(34) * 5)
    assert found.dtc.tolist() == pytest.approx([1 / 3, 0, 0, 0])
    assert found.ptp.tolist() == pytest.approx([(2 / 2 + 1 / 2) / 2, (1 / 2) / 2, 0, 0])
    assert found.ts.tolist() == pytest.approx([cosines / 2, 9 / 25 / 2, 0, 0])
    assert found.dgc.tolist() == pytest.approx([0.25, -0.25, 0, 0])


def test_the_papers_rule_flags_a_ring_and_then_loners_like_it(spark):
    ring, chain = range(3), range(3, 15)
    events = [(user, 0, 5) for user in [*ring, 15]] + [(user, 0, 1) for user in [16, 17]]
    events += [(user, user, 3) for user in chain]
    links = [(a, b) for a in ring for b in ring if a != b] + [(user, user + 1) for user in chain]
    assert flagged(suspects(dataset(spark, events, links), rule="paper")) == {0, 1, 2, 15}


def test_an_attack_appends_users_ratings_and_links(clean, pushed):
    data, (target,) = pushed
    added = data.pairs.where(F.col("user") >= USERS).toPandas()
    assert (data.facts.users, data.facts.links) == (USERS + 50, len(LINKS) + 150)
    assert data.facts.events == len(EVENTS) + len(added)
    assert data.links.where("truster != trustee").distinct().count() == data.facts.links
    assert data.users.orderBy("user").toPandas().user_id.is_unique
    assert data.events.dtypes == clean.events.dtypes
    assert not added.duplicated(["user", "item"]).any()
    assert added.rating[added.item == target].tolist() == [5] * 50
    assert added.time.max() - added.time.min() <= 24 * 3600


def test_clones_copy_real_users_even_with_too_few_to_go_round(spark):
    events = [(user, item, user + 2) for user in range(2) for item in range(4)]
    data, (target,) = attack(dataset(spark, events, users=5), Attack(kind="cloned", size=1))
    covers = data.pairs.where(f"user >= 5 AND item != {target}").toPandas().groupby("user").rating
    assert len(covers) == 5
    assert {tuple(ratings) for _, ratings in covers} == {(2, 2, 2), (3, 3, 3)}
    with pytest.raises(InputError, match="9 targets"):
        attack(data, Attack(targets=9))


def test_an_attack_is_found_whatever_the_partitions(pushed):
    data, (target,) = pushed
    found = suspects(data)
    assert flagged(found) == FAKES
    assert set(found.target_item.dropna()) == {target}
    shuffled = replace(
        data,
        events=data.events.repartition(7),
        links=data.links.repartition(3),
        layout=Layout(3, mapped_files=False),
    )
    pd.testing.assert_frame_equal(suspects(shuffled), found, atol=1e-6)


def test_labels_have_the_last_word(spark, pushed):
    data = labelled(spark, pushed[0], {0: True, USERS: False})
    found = suspects(data)
    assert flagged(found) == {0} | FAKES - {USERS}
    assert found.reason[[0, USERS]].tolist() == ["Labelled fake.", "Labelled genuine."]
    assert found.held_items[[USERS, USERS + 1]].map(list).tolist() == [[], pushed[1]]
    assert flagged(suspects(data, rule="none")) == {0}


def test_a_surge_is_held_back_until_its_item_is_released(clean, caplog):
    data, (target,) = attack(clean, Attack(filler=0, kind="average"))
    found = find_suspects(data, ShillingSettings())
    table = held_back(found)
    assert ", ".join(" ".join(column) for column in table.dtypes) == schemas.HELD_BACK
    ((item, accounts, reason, action, counted),) = table.collect()
    clean = data.without(found)
    ignored = data.pairs.subtract(clean.pairs).toPandas()
    assert found.where("flagged").isEmpty()
    assert (item, accounts, set(ignored.item)) == (target, len(ignored), {target})
    assert action == "capped" and counted == anonymous_events(clean) < accounts / 2
    assert set(ignored.user) >= FAKES and "gave it the top rating" in reason

    released = suspects(data, released_items=[f"i{target}", 404])
    assert not released.held_items.map(len).any()
    assert "the data has no item 404" in caplog.text


def test_the_classifier_finds_what_the_rule_misses(spark):
    """Paid reviewers are people, with a person's items, who give everything top marks."""
    paid = set(range(USERS - 80, USERS))
    events = EVENTS.assign(rating=EVENTS.rating.mask(EVENTS.user.isin(paid), 5))
    data = dataset(spark, events.values)
    # Half of the labels are fakes, against one in twenty of the other users.
    labels = {user: user in paid for user in range(USERS - 120, USERS - 40)}
    assert flagged(suspects(data)) == set()
    found = flagged(suspects(labelled(spark, data, labels)))
    assert len(paid - found) <= 4 and len(found - paid) <= 4


def test_fake_purchases_are_found_and_leave_the_events(clean):
    bought = {"kind": F.lit(0).cast("byte"), "value": F.lit(1.0), "basket": F.expr("bigint(user)")}
    facts = clean.facts.model_copy(update={"explicit": False, "kinds": {"purchase": len(EVENTS)}})
    shop = replace(clean, events=clean.events.withColumns(bought), facts=facts)
    data, _ = attack(shop, Attack(kind="popularity-sampled"))
    assert data.facts.kinds == {"purchase": data.facts.events}
    found = find_suspects(data, ShillingSettings())
    caught = {row.user for row in found.where("flagged").collect()}
    assert f1(caught, FAKES) >= 0.9
    assert data.without(found).events.where(F.col("user").isin(caught)).isEmpty()


def test_the_report_is_told_what_was_checked():
    assert "(with ratings, times, trust links)" in checked(SITE.facts, ShillingSettings())
    bare = SITE.facts.model_copy(update={"explicit": False, "time_range": None, "links": 0})
    assert checked(bare, ShillingSettings()).startswith("Who has what was checked")
    for rule in ("none", "paper"):
        assert checked(bare, ShillingSettings(rule=rule)).startswith("Nothing was checked")


@pytest.mark.parametrize(
    ("events", "rating"),
    [
        ([(0, 0, 3)], "value"),
        (EVENTS.values[:500], "float(5)"),
        (EVENTS.values[:500], "if(item % 2 = 0, NULL, value)"),
    ],
    ids=["one rating", "all equal", "interest without ratings"],
)
def test_odd_data_gives_finite_scores_and_no_suspects(spark, events, rating):
    data = dataset(spark, events, users=3)
    data = replace(data, events=data.events.withColumn("value", F.expr(f"double({rating})")))
    assert flagged(suspects(data)) == set()


def test_a_hub_is_sampled_and_reported(spark, caplog):
    others = range(2, 2002)
    links = [(0, 1), *((hub, user) for hub in (0, 1) for user in others), *((u, 0) for u in others)]
    with caplog.at_level(logging.INFO, "trustrec_spark"):
        assert flagged(suspects(dataset(spark, [(0, 0, 3)], links))) == set()
    assert "a sample of 50 links for each of 2 users" in caplog.text
