"""The stage and the simulator on Spark."""

import logging
import math
from dataclasses import replace

import pandas as pd
import pytest
from communities import USERS, attacked, site
from pyspark.sql import functions as F
from tables import dataset, table

from trustrec_spark import schemas
from trustrec_spark.config.shilling import ShillingSettings
from trustrec_spark.errors import InputError
from trustrec_spark.shilling import Attack, attack, find_suspects

EVENTS, LINKS = site()


def suspects(data, blocks=None, **settings):
    found = find_suspects(data, ShillingSettings(**settings), blocks)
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
    added = data.events.where(F.col("user") >= USERS).toPandas()
    assert (data.facts.users, data.facts.links) == (USERS + 30, len(LINKS) + 90)
    assert data.facts.events == len(EVENTS) + len(added)
    assert data.links.where("truster != trustee").distinct().count() == data.facts.links
    assert data.users.orderBy("user").toPandas().user_id.is_unique
    assert data.events.dtypes == clean.events.dtypes
    assert not added.duplicated(["user", "item"]).any()
    assert added.rating[added.item == target].tolist() == [5] * 30
    assert added.time.max() - added.time.min() <= 24 * 3600


def test_clones_copy_real_users_even_with_too_few_to_go_round(spark):
    events = [(user, item, user + 2) for user in range(2) for item in range(4)]
    data, (target,) = attack(dataset(spark, events, users=5), Attack(kind="cloned", size=1))
    covers = data.events.where(f"user >= 5 AND item != {target}").toPandas().groupby("user").rating
    assert len(covers) == 5
    assert {tuple(ratings) for _, ratings in covers} == {(2, 2, 2), (3, 3, 3)}
    with pytest.raises(InputError, match="9 targets"):
        attack(data, Attack(targets=9))


def test_an_attack_is_found_whatever_the_partitions(pushed):
    data, (target,) = pushed
    found = suspects(data)
    assert flagged(found) == set(range(USERS, USERS + 30))
    assert set(found.target_item.dropna()) == {target}
    shuffled = replace(data, events=data.events.repartition(7), links=data.links.repartition(3))
    pd.testing.assert_frame_equal(suspects(shuffled, blocks=3), found, atol=1e-6)


def test_labels_have_the_last_word(spark, pushed):
    data = labelled(spark, pushed[0], {0: True, USERS: False})
    found = suspects(data)
    assert flagged(found) == {0, *range(USERS + 1, USERS + 30)}
    assert found.reason[[0, USERS]].tolist() == ["Labelled fake.", "Labelled genuine."]
    assert flagged(suspects(data, rule="none")) == {0}


def test_the_classifier_finds_what_the_rule_misses(spark):
    events, _, fakes, _ = attacked(EVENTS, [], kind="popularity-sampled", size=0.12)
    data = dataset(spark, events.values)
    # Half of the labels are fakes, against one in twenty of the other users.
    labels = {user: user in fakes for user in range(USERS - 40, USERS + 40)}
    assert flagged(suspects(data)) == set()
    found = flagged(suspects(labelled(spark, data, labels)))
    missed, wrong = fakes - found, found - fakes
    assert len(missed) <= 32 / 3 and len(wrong) <= 560 * 0.02


def test_purchases_get_no_rule(pushed):
    data = replace(pushed[0], facts=pushed[0].facts.model_copy(update={"explicit": False}))
    assert flagged(suspects(data)) == set()


@pytest.mark.parametrize(
    ("events", "rating"),
    [
        ([(0, 0, 3)], "rating"),
        (EVENTS.values[:500], "float(5)"),
        (EVENTS.values[:500], "if(item % 2 = 0, NULL, rating)"),
    ],
    ids=["one rating", "all equal", "interest without ratings"],
)
def test_odd_data_gives_finite_scores_and_no_suspects(spark, events, rating):
    data = dataset(spark, events, users=3)
    data = replace(data, events=data.events.withColumn("rating", F.expr(rating)))
    assert flagged(suspects(data)) == set()


def test_a_hub_is_sampled_and_reported(spark, caplog):
    others = range(2, 2002)
    links = [(0, 1), *((hub, user) for hub in (0, 1) for user in others), *((u, 0) for u in others)]
    with caplog.at_level(logging.INFO, "trustrec_spark"):
        assert flagged(suspects(dataset(spark, [(0, 0, 3)], links))) == set()
    assert "a sample of 50 links for each of 2 users" in caplog.text
