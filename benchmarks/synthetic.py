"""Generated ratings, links and items: skewed like real data, with tastes, groups and trends."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from trustrec_spark import schemas
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.ingest import Inputs

COMMUNITIES, RANK = 40, 6
USERS_PER_FILE = 25_000
START, SPAN = 1_600_000_000, 730 * 86_400


def generate(
    folder: Path,
    ratings: int = 10_000_000,
    users: int | None = None,
    items: int | None = None,
    links: int | None = None,
    everyone_has_one: bool = False,
    heaviest: int = 0,
) -> Inputs:
    """Write about that many `ratings` and `trust` rows, and a tenth as many `held_out` ratings.

    By default there are 100 ratings and 10 links per user, and 333 ratings per item. `heaviest`
    gives user 0 that many ratings. A folder that is already there is used as it is.
    """
    inputs = Inputs(
        ratings=str(folder / "ratings"),
        trust=str(folder / "trust.parquet"),
        items=str(folder / "items.parquet"),
    )
    if (folder / "trust.parquet").exists():
        return inputs
    users, items = users or ratings // 100, items or ratings * 3 // 1000
    random = np.random.default_rng(0)
    community = random.integers(COMMUNITIES, size=users)
    popularity = 1 / (random.permutation(items) + items / 1500) ** 0.95
    home = random.integers(COMMUNITIES, size=items)
    shelves = [popularity * np.where(home == c, 60, 1) for c in range(COMMUNITIES)]
    shelves = [np.cumsum(shelf) / shelf.sum() for shelf in shelves]
    tastes = random.normal(size=(COMMUNITIES, RANK))[community] + random.normal(size=(users, RANK))
    traits = random.normal(scale=0.17, size=(items, RANK))
    user_bias, item_bias = random.normal(scale=0.35, size=users), random.normal(3.6, 0.4, items)
    activity = random.lognormal(sigma=0.9, size=users)
    sizes = np.maximum(1, activity / activity.sum() * ratings * 1.1).astype(int)
    for part in ("ratings", "held_out"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    calendar = np.random.default_rng(1)
    released = calendar.random(items)  # each item is taken mostly in the months after this
    words = [f"word{a} word{b}" for a, b in calendar.zipf(1.5, (items, 2)) % 5_000]
    described = {"item_id": np.arange(items), "title": words, "categories": home.astype(str)}
    pq.write_table(pa.table(described), folder / "items.parquet")
    for first in range(0, users, USERS_PER_FILE):
        wanted = np.arange(first, min(first + USERS_PER_FILE, users))
        pairs, missing = np.zeros(0, np.int64), sizes[wanted]
        for _ in range(4):  # draws repeat, so top up
            user = np.repeat(wanted, missing)
            shelf = np.where(random.random(len(user)) < 0.7, community[user], user % COMMUNITIES)
            item = np.zeros(len(user), np.int64)
            for c, cumulative in enumerate(shelves):
                on_it = shelf == c
                item[on_it] = np.searchsorted(cumulative[:-1], random.random(on_it.sum()))
            pairs = _distinct(pairs, user * items + item)
            missing = sizes[wanted] - np.bincount(pairs // items - first, minlength=len(wanted))
        if everyone_has_one:
            pairs = _distinct(pairs, wanted * items)
        if first == 0:
            pairs = _distinct(pairs, random.permutation(items)[:heaviest])
        user, item = np.divmod(random.permutation(pairs), items)
        score = user_bias[user] + item_bias[item] + (tastes[user] * traits[item]).sum(axis=1)
        rating = np.clip(np.round(score + random.normal(scale=0.6, size=len(user))), 1, 5)
        table = pa.table({"user_id": user, "item_id": item, "rating": rating.astype(np.float32)})
        when = (released[item] + calendar.exponential(0.2, len(item))) % 1
        table = table.append_column("timestamp", pa.array(START + (when * SPAN).astype(int)))
        held = (random.random(len(user)) < 1 / 11) & ~((item == 0) & everyone_has_one)
        pq.write_table(table.filter(~held), folder / "ratings" / f"{first}.parquet")
        pq.write_table(table.filter(held), folder / "held_out" / f"{first}.parquet")
    truster = random.choice(users, links or ratings // 10, p=activity / activity.sum())
    # A trustee is drawn by activity, four times in five from the truster's own community.
    order = np.argsort(community, kind="stable")
    fame = np.cumsum(activity[order])
    edges = np.append(0, np.cumsum(np.bincount(community, activity, COMMUNITIES)))
    inside = random.uniform(edges[community[truster]], edges[community[truster] + 1])
    draws = np.where(
        random.random(len(truster)) < 0.8, inside, random.random(len(truster)) * fame[-1]
    )
    trustee = order[np.searchsorted(fame[:-1], draws)]
    pq.write_table(pa.table({"truster": truster, "trustee": trustee}), folder / "trust.parquet")
    return inputs


def shop(folder: Path) -> Inputs:
    """The generated pairs as an order log, with no links.

    A customer orders once in four weeks, and a fifth of the pairs are bought again.
    """
    items, random = generate(folder).items, np.random.default_rng(2)
    (folder / "purchases").mkdir(exist_ok=True)
    for part in sorted((folder / "ratings").iterdir()):
        rows = pq.read_table(part).drop_columns("rating").to_pandas()
        again = rows.sample(frac=0.2, random_state=random)
        again["timestamp"] = random.integers(again.timestamp, START + SPAN + 1)
        rows = pd.concat([rows, again])
        rows["timestamp"] -= (rows.timestamp + rows.user_id * 3_600) % (28 * 86_400)
        rows.to_parquet(folder / "purchases" / part.name, index=False)
    return Inputs(purchases=str(folder / "purchases"), items=items)


def dense_dataset(spark: SparkSession, folder: Path) -> Dataset:
    """Generated ratings as they are, since their ids are dense, so that ingest is not timed."""
    events = spark.read.parquet(str(folder / "ratings")).selectExpr(
        "int(user_id) as user",
        "int(item_id) as item",
        f"tinyint({schemas.RATING}) AS kind",
        "double(rating) AS value",
        "double(NULL) AS time",
        "bigint(NULL) AS basket",
    )
    users, items, count = events.selectExpr("max(user) + 1", "max(item) + 1", "count(*)").first()
    facts = schemas.DataFacts(
        users=users,
        items=items,
        events=count,
        links=0,
        explicit=True,
        scale=(1, 5),
        time_range=None,
        sources={"ratings": {}},
    )
    nothing, links = events.limit(0), schemas.empty(spark, schemas.LINKS)
    return Dataset(nothing, nothing, events, links, nothing, nothing, facts)


def _distinct(*parts: np.ndarray) -> np.ndarray:
    ordered = np.sort(np.concatenate(parts))
    return ordered[np.diff(ordered, prepend=-1) > 0]
