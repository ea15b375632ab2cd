"""Generated attacks, to test a defence with. The kinds are described in docs/shilling.md."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np
import pandas as pd
from pydantic import Field
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark import schemas
from trustrec_spark.blocks.lineage import settled
from trustrec_spark.config.base import Section
from trustrec_spark.errors import InputError
from trustrec_spark.schemas import Dataset

Kind = Literal[
    "random",
    "average",
    "bandwagon",
    "segment",
    "love-hate",
    "average-over-popular",
    "popularity-sampled",
    "cloned",
    "mixed",
]
ATTACKS: tuple[str, ...] = get_args(Kind)
MIX = ("random", "average", "bandwagon")
SELECTED = 5  # items that a bandwagon or segment profile gives top marks, to look like their fans
POPULAR_SHARE = 0.2


class Attack(Section):
    """Which fake profiles to add."""

    kind: Kind = "mixed"
    size: float = Field(0.05, gt=0, le=1)
    """The number of fakes, as a share of the users."""
    seed: int = Field(0, ge=0)
    nuke: bool = False
    """Give the targets the lowest rating instead of the highest."""
    targets: int = Field(1, ge=1)
    spread: bool = False
    """Each fake rates one of the targets instead of all."""
    filler: float | None = Field(None, gt=0, le=1)
    """The share of the items that a fake rates as cover. By default, as many as the mean user."""
    ring: int = Field(0, ge=0)
    """How many other fakes each one trusts."""
    burst_hours: float | None = Field(None, gt=0)
    """The fakes do everything within this long. By default, at any time that the data covers."""


@dataclass(frozen=True)
class Forger:
    """An attacker who knows each item's count, mean and sd, and the rating values in use."""

    plan: Attack
    items: pd.DataFrame  # count, mean, sd; indexed by item, the most rated first
    values: np.ndarray
    facts: schemas.DataFacts

    def targets(self) -> np.ndarray:
        """Little-known items with poor ratings to push, or well-liked popular ones to nuke."""
        items = self.items[self.items["count"] >= min(5, self.items["count"].median() + 2)]
        liked = items["mean"] >= items["mean"].median()
        half = len(items) // 2
        fit = items[liked][: half // 5] if self.plan.nuke else items[half:][~liked[half:]]
        pool = fit if len(fit) >= self.plan.targets else self.items
        if len(pool) < self.plan.targets:
            raise InputError(f"The attack has {self.plan.targets} targets, but {len(pool)} items.")
        return self._random(0).choice(pool.index, self.plan.targets, replace=False)

    def cover(self, fake: int) -> tuple[np.ndarray, np.ndarray]:
        """The items that one fake rates to pass for a user, and the ratings."""
        kind = MIX[fake % len(MIX)] if self.plan.kind == "mixed" else self.plan.kind
        random = self._random(1, fake)
        count, mean, sd = self.items.to_numpy().T
        low, high = self.facts.scale
        pool = int(np.ceil(len(count) * (POPULAR_SHARE if kind == "average-over-popular" else 1)))
        share = self.plan.filler or count.sum() / self.facts.users / len(count)
        odds = count / count.sum() if kind == "popularity-sampled" else None
        length = np.clip(round(share * len(count)), 1, pool)
        rows = random.choice(pool, length, replace=False, p=odds)

        if kind in ("random", "bandwagon"):
            overall = np.average(mean, weights=count)
            variance = np.average(sd**2 + (mean - overall) ** 2, weights=count)
            ratings = random.normal(overall, np.sqrt(variance), length)
        elif kind in ("segment", "love-hate"):
            ratings = np.full(length, high if kind == "love-hate" and self.plan.nuke else low)
        else:
            ratings = random.normal(mean[rows], sd[rows])
        if kind in ("bandwagon", "segment"):
            known = np.arange(min(len(count), SELECTED * (1 if kind == "bandwagon" else 20)))
            selected = self._random(2).permutation(known)[:SELECTED]
            rest = ~np.isin(rows, selected)
            rows = np.r_[selected, rows[rest]]
            ratings = np.r_[np.full(len(selected), high), ratings[rest]]
        nearest = np.abs(ratings[:, None] - self.values).argmin(axis=1)
        return self.items.index.to_numpy()[rows], self.values[nearest]

    def profile(
        self, fake: int, cover: tuple[np.ndarray, np.ndarray], targets: np.ndarray
    ) -> pd.DataFrame:
        """One fake's EVENTS: its cover and its ratings of the targets."""
        items, ratings = (column[~np.isin(cover[0], targets)] for column in cover)
        hit = targets[[fake % len(targets)]] if self.plan.spread else targets
        extreme = self.facts.scale[0 if self.plan.nuke else 1]
        times = None
        if self.facts.time_range:
            first, last = self.facts.time_range
            if self.plan.burst_hours:
                span = min(last - first, int(self.plan.burst_hours * 3600))
                first = int(self._random(3).uniform((first + last - span) / 2, last - span))
                last = first + span
            times = self._random(4, fake).integers(first, last + 1, len(items) + len(hit))
        return pd.DataFrame(
            {
                "user": self.facts.users + fake,
                "item": np.r_[items, hit],
                "rating": np.r_[ratings, np.full(len(hit), extreme)],
                "quantity": None if self.facts.explicit else 1.0,
                "time": times,
            }
        )

    def ring(self, fake: int, fakes: int) -> np.ndarray:
        """The other fakes that one fake trusts."""
        steps = self._random(5, fake).choice(fakes - 1, min(self.plan.ring, fakes - 1), False)
        return self.facts.users + (fake + 1 + steps) % fakes

    def _random(self, purpose: int, fake: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.plan.seed, purpose, fake])


def attack(data: Dataset, plan: Attack) -> tuple[Dataset, list[int]]:
    """The data with fakes numbered from `data.facts.users` on, and the items that they attack."""
    spark, facts = data.events.sparkSession, data.facts
    rated = data.events.where(F.col("rating").isNotNull())
    forger = _study(rated, plan, facts)
    targets = forger.targets()
    fakes = max(1, round(plan.size * facts.users))

    def forge(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for batch in batches:
            for row in batch.itertuples():
                copied = plan.kind == "cloned"
                cover = (row.items, row.ratings) if copied else forger.cover(row.id)
                yield forger.profile(row.id, cover, targets)

    def link(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for batch in batches:
            trustees = [forger.ring(fake, fakes) for fake in batch["id"]]
            truster = np.repeat(facts.users + batch["id"], len(trustees[0]))
            yield pd.DataFrame({"truster": truster, "trustee": np.hstack(trustees), "weight": 1.0})

    numbers = spark.range(fakes)
    seeds = _donors(rated, fakes, plan.seed) if plan.kind == "cloned" else numbers
    events = settled(seeds.mapInPandas(forge, schemas.EVENTS), "user")
    links = data.links
    if plan.ring:
        links = links.unionByName(settled(numbers.mapInPandas(link, schemas.LINKS), "truster"))
    grown = {
        "users": facts.users + fakes,
        "events": facts.events + events.count(),
        "links": facts.links + fakes * min(plan.ring, fakes - 1),
    }
    attacked = replace(
        data,
        users=_with_accounts(data, numbers),
        events=data.events.unionByName(events),
        links=links,
        facts=facts.model_copy(update=grown),
    )
    return attacked, targets.tolist()


def _study(rated: DataFrame, plan: Attack, facts: schemas.DataFacts) -> Forger:
    items = rated.groupBy("item").agg(
        F.count("*").alias("count"),
        F.round(F.avg("rating"), 6).alias("mean"),
        F.round(F.stddev_pop("rating"), 6).alias("sd"),
    )
    table: pd.DataFrame = items.toPandas()
    if table.empty:
        raise InputError("There are no ratings to attack.")
    common = rated.groupBy("rating").count().orderBy(F.desc("count"), "rating").take(100)
    values = np.clip([row.rating for row in common], *facts.scale)
    table = table.sort_values(["count", "item"], ascending=[False, True]).set_index("item")
    return Forger(plan, table, np.unique(values), facts)


def _donors(rated: DataFrame, fakes: int, seed: int) -> DataFrame:
    """For each fake `id`, the `items` and `ratings` of a real user drawn at random."""
    order = [F.xxhash64("user", F.lit(seed)), F.col("user")]
    drawn = rated.select("user").distinct().orderBy(*order).limit(fakes)
    rank = F.row_number().over(Window.orderBy(*order)) - 1
    turns = F.sequence(rank, F.lit(fakes - 1), F.count("*").over(Window.partitionBy()))
    donors = drawn.select("user", turns.alias("ids")).select("user", F.explode("ids").alias("id"))
    return (
        rated.join(donors, "user", "inner")
        .groupBy("id")
        .agg(F.sort_array(F.collect_list(F.struct("item", "rating"))).alias("copy"))
        .select("id", F.col("copy.item").alias("items"), F.col("copy.rating").alias("ratings"))
    )


def _with_accounts(data: Dataset, numbers: DataFrame) -> DataFrame:
    """USERS with the fakes, whose ids sort after every real id."""
    last = data.users.agg(F.max("user_id").alias("last"))
    if dict(data.users.dtypes)["user_id"] == "string":
        user_id = F.format_string("%s-fake-%09d", "last", "id")
    else:
        user_id = F.col("last") + F.col("id") + 1
    accounts = numbers.crossJoin(last).select(
        (F.col("id") + data.facts.users).cast("int").alias("user"),
        user_id.cast(data.users.schema["user_id"].dataType).alias("user_id"),
    )
    return data.users.unionByName(accounts, allowMissingColumns=True)
