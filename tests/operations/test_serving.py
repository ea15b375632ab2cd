"""One user at a time from a published run of ratings and links, with no Spark."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pandas as pd
import pytest
from runs import lists, trustrec

from trustrec_spark import serving
from trustrec_spark.errors import DamagedRun, InputError


@pytest.fixture(scope="module")
def model(night):
    return serving.load(night.parents[1])


@pytest.fixture(scope="module")
def published(night):
    return {user: rows for user, rows in lists(night).groupby("user_id")}  # noqa: C416


def ids(found):
    return [row.item_id for row in found]


def test_stored_users_get_their_published_lists_also_from_many_threads(model, published):
    with ThreadPoolExecutor(8) as threads:
        served = list(threads.map(model.recommend, published))
    served = pd.DataFrame([row for found in served for row in found])
    rows = pd.concat(published.values(), ignore_index=True)
    same = (served.item_id == rows.item_id) & (served.reason == rows.reason)
    assert same.mean() > 0.995  # the last bit of a sum may turn a tie
    assert served.score.to_numpy() == pytest.approx(rows.score.to_numpy(), rel=1e-3)


def test_ranking_all_items_starts_with_the_list_and_ends_with_the_unknown(model, published, night):
    every = pd.read_parquet(night / "item_factors").id.tolist()
    user = next(iter(published))
    ranked = model.rank(["gone", *every, every[0]], user)
    assert len(ranked) == len(every) + 1 and ranked[-1] == ("gone", 0, None, None)
    assert ranked[:10] == model.recommend(user)
    few = model.rank(ids(ranked[20:23]), user)
    assert [row.score for row in few] == pytest.approx([row.score for row in ranked[20:23]], 1e-4)
    assert model.rank([]) == []


def test_fresh_events_give_what_the_batch_command_gives(model, planted, night, tmp_path):
    ratings = (
        planted.tables["ratings"].iloc[:, :3].set_axis(["user_id", "item_id", "rating"], axis=1)
    )
    own = ratings[ratings.user_id == ratings.user_id[0]].assign(user_id="visitor")
    own.to_csv(tmp_path / "new.csv", index=False)
    trustrec(
        "recommend", "--run", night, "--ratings", tmp_path / "new.csv", "--output", tmp_path / "l"
    )
    batch = pd.read_parquet(tmp_path / "l").sort_values("rank").item_id.tolist()
    served = ids(model.recommend("visitor", own[["item_id", "rating"]].to_dict("records")))
    assert len(set(served) & set(batch)) >= 9 and served != ids(model.recommend())


def test_events_are_added_to_a_stored_history(model, published, night):
    user, rows = next(iter(published.items()))
    taken = rows.item_id.iloc[0]
    for when in (None, "2031-05-01T10:00:00", datetime(2031, 5, 1), 1_900_000_000_000):
        after = model.recommend(user, [{"item_id": taken, "rating": 5, "timestamp": when}])
        assert taken not in ids(after) and len(after) == 10
    assert ids(model.recommend(user)) == rows.item_id.tolist()
    popular = pd.read_parquet(night / "popular").query("category.isna()").sort_values("rank")
    assert (
        ids(model.recommend("nobody", [{"item_id": "gone"}], n=3)) == popular.item_id[:3].tolist()
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"events": {"item_id": "a"}}, "must be a list"),
        ({"events": ["a"]}, "Event 1: it must be a dictionary"),
        ({"events": [{"item_id": "a", "stars": 4}]}, "'stars' is no field"),
        ({"events": [{"item_id": "a", "rating": 11}]}, "off the run's scale"),
        ({"events": [{"item_id": "a", "rating": float("nan")}]}, "not a number"),
        ({"events": [{"item_id": "a", "event_type": "sneeze"}]}, "'sneeze' is unknown"),
        ({"events": [{"item_id": "a", "timestamp": "03/04/2024"}]}, "ISO 8601"),
        ({"user_id": ["a"]}, "text or a number"),
        ({"n": 0}, "from 1 to 1,000"),
    ],
)
def test_bad_calls_are_refused(model, arguments, cause):
    with pytest.raises(InputError, match=cause):
        model.recommend(**arguments)


def test_a_loaded_model_outlives_its_run(output, published):
    model = serving.load(output)
    shutil.rmtree(output)
    user = list(published)[-1]
    assert ids(model.recommend(user)) == published[user].item_id.tolist()


def test_a_run_that_has_lost_a_table_says_so(output):
    (events,) = output.glob("runs/night/stages/ingest-*/events")
    shutil.rmtree(events)
    with pytest.raises(DamagedRun, match="events"):
        serving.load(output)


def test_it_needs_no_java(night, published):
    user = next(iter(published))
    call = f"serving.load({str(night)!r}).recommend({user!r})"
    program = f"from trustrec_spark import serving; print({call}[0].item_id)"
    without = os.environ | {"PATH": "", "JAVA_HOME": "/nowhere"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=without, text=True)
    assert printed.strip() == published[user].item_id.iloc[0]
