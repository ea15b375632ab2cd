"""Add generated fakes to a data set on Spark, to test a defence with."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark import schemas
from trustrec_spark.blocks.lineage import settled
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.errors import InputError
from trustrec_spark.shilling.forger import RATING_VALUES, Attack, Forger, SiteStatistics


def attack(data: Dataset, plan: Attack) -> tuple[Dataset, list[int]]:
    """The data with fakes numbered from `data.facts.users` on, and the items that they attack."""
    spark, facts, fakes = data.events.sparkSession, data.facts, plan.fakes(data.facts.users)
    rated = data.pairs.where(F.col("rating").isNotNull())
    forger = Forger(plan, _catalogue(rated, facts), facts)
    targets = forger.targets.tolist()

    def forge(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for batch in batches:
            for row in batch.itertuples():
                yield forger.profile(row.id, row.items, row.ratings)

    def link(batches: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for batch in batches:
            trustees = [forger.ring(fake) for fake in batch["id"]]
            truster = np.repeat(facts.users + batch["id"], len(trustees[0]))
            yield pd.DataFrame({"truster": truster, "trustee": np.hstack(trustees), "weight": 1.0})

    numbers = spark.range(fakes)
    pairs = _donors(rated, fakes, plan.seed).mapInPandas(forge, schemas.PAIRS)
    links = data.links
    if plan.ring:
        links = links.unionByName(settled(numbers.mapInPandas(link, schemas.LINKS), "truster"))
    grown = {"users": facts.users + fakes, "links": facts.links + fakes * min(plan.ring, fakes - 1)}
    attacked = replace(
        data, users=_with_accounts(data, numbers), links=links, facts=facts.model_copy(update=grown)
    )
    return attacked.with_events(data.events.unionByName(_as_events(pairs, facts))), targets


def _as_events(pairs: DataFrame, facts: schemas.DataFacts) -> DataFrame:
    """A fake rates where the data has ratings. Otherwise it buys enough for that pseudo-rating."""
    kind, value, basket = schemas.RATING, "rating", "NULL"
    if not facts.explicit and schemas.KINDS[schemas.PURCHASE] not in facts.kinds:
        value = "NULL"
    elif not facts.explicit:
        kind, basket, largest = schemas.PURCHASE, "xxhash64(user, time)", facts.largest_quantity
        inverse = {"linear": f"rating * {largest}D", "log": f"expm1(rating * log1p({largest}D))"}
        value = f"greatest({inverse[facts.scaling]}, 1e-6)"
    return pairs.selectExpr(
        "user",
        "item",
        f"tinyint({kind}) AS kind",
        f"double({value}) AS value",
        "double(time)",
        f"bigint({basket}) AS basket",
    )


def _catalogue(rated: DataFrame, facts: schemas.DataFacts) -> SiteStatistics:
    items = rated.groupBy("item").agg(
        F.count("*").alias("count"),
        F.round(F.avg("rating"), 6).alias("mean"),
        F.round(F.stddev_pop("rating"), 6).alias("sd"),
    )
    table: pd.DataFrame = items.toPandas()
    if table.empty:
        raise InputError("There are no ratings to attack.")
    common = rated.groupBy("rating").count().orderBy(F.desc("count"), "rating").take(RATING_VALUES)
    values = np.clip([row.rating for row in common], *facts.scale)
    table = table.sort_values(["count", "item"], ascending=[False, True]).set_index("item")
    return SiteStatistics(table, np.unique(values))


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
