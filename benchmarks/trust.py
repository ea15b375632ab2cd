"""What the trust stage's bounds lose, what it costs, and what newcomers gain from it.

python benchmarks/trust.py DATA [search] [paths] [cost] [newcomers]
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from harness import public, show, timed
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark import evaluation, session
from trustrec_spark.blocks.lineage import settled
from trustrec_spark.config import Settings
from trustrec_spark.config.models import NetworkSettings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.trust import compute_trust
from trustrec_spark.trust.similarity import nearest

LIFTED = 10**9


def search(spark: SparkSession, folder: Path) -> None:
    """A found neighbour counts if it is as similar as the true twentieth."""

    def rows() -> Iterator[list[Any]]:
        for name in ("ciao", "epinions"):
            data = public(spark, folder, name)
            for measure in ("cotrust", "ptrust"):
                exact, *bounded = (
                    nearest(data, measure, 20, NetworkSettings(max_raters=limit)).toPandas()
                    for limit in (LIFTED, None, 100)
                )
                least = exact.groupby("user")[measure].min() - 1e-7
                found = [(b[measure] >= b.user.map(least)).sum() / len(exact) for b in bounded]
                yield [name, measure, *found]

    show(["recall of the top 20", "measure", "default", "max_raters=100"], rows(), 3)


def paths(spark: SparkSession, folder: Path) -> None:
    data = public(spark, folder, "filmtrust")

    def top(**settings: Any) -> Any:
        table = compute_trust(data, NetworkSettings(keep=20, paths="all", **settings))
        return table.select("truster", "trustee").toPandas().groupby("truster").trustee.agg(set)

    exact = top(max_hops=4, beam=LIFTED, fan_out=LIFTED, threshold=0)
    rows = []
    for hops in (4, 6):
        found = top(max_hops=hops)
        kept = np.array([len(best & found.get(u, set())) / len(best) for u, best in exact.items()])
        rows.append([f"the papers' bounds, {hops} hops", kept.mean(), (kept >= 0.9).mean()])
    show(["FilmTrust", "of the exhaustive top 20", "users who keep 90% of it"], rows, 3)


def cost(spark: SparkSession, folder: Path) -> None:
    data = public(spark, folder, "epinions")
    spokes = spark.range(1, 2001).select((F.col("id") * 7).cast("int").alias("user"))
    hub = spokes.selectExpr("0", "user", "1F").union(spokes.selectExpr("user", "0", "1F"))
    with_hub = settled(data.links.union(hub).dropDuplicates(["truster", "trustee"]), "truster")
    sets = {
        "Epinions": data,
        "with a hub": replace(data, links=with_hub),
        "ten times": _copies(data),
    }

    def consume(data: Dataset) -> None:
        compute_trust(data, NetworkSettings()).write.format("noop").mode("overwrite").save()

    consume(public(spark, folder, "filmtrust"))
    rows = ([n, f"{d.facts.events:,}", timed(consume, d)[0]] for n, d in sets.items())
    show(["trust stage", "ratings", "seconds"], rows)


def _copies(data: Dataset, times: int = 10) -> Dataset:
    """Ten times the users and links on the same items, so that each is ten times as popular."""

    def copied(table: DataFrame, *ids: str) -> DataFrame:
        table = table.withColumn("copy", F.explode(F.sequence(F.lit(0), F.lit(times - 1))))
        shifted = {name: F.col(name) + F.col("copy") * data.facts.users for name in ids}
        return settled(table.withColumns(shifted).drop("copy"), ids[0])

    grown = {name: getattr(data.facts, name) * times for name in ("users", "events", "links")}
    return replace(
        data,
        events=copied(data.events, "user"),
        links=copied(data.links, "truster", "trustee"),
        facts=data.facts.model_copy(update=grown),
    )


def newcomers(spark: SparkSession, folder: Path) -> None:
    """A fifth of the users are newcomers, since few of them have links. Only those are scored."""
    weights = {"computed trust": "trust", "declared links": "declared", "no trust": "none"}
    models = {
        n: Settings(network={"weight": w}, shilling={"rule": "none"}) for n, w in weights.items()
    }

    def rows() -> Iterator[list[Any]]:
        for name in ("lastfm", "ciaodvd"):
            split = evaluation.random_split(public(spark, folder, name), newcomers=0.2)
            linked = split.train.links.select(F.col("truster").alias("user"))
            split = replace(split, test=split.test.join(linked, "user", "left_semi"))
            found = evaluation.evaluate(split, models).where(
                "group = 'newcomers' and metric = 'ndcg'"
            )
            scores = found.collect()
            yield [name, scores[0].users, *(score.value for score in scores)]

    show(["newcomers' NDCG@10", "users", *weights], rows(), 4)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (search, paths, cost, newcomers)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", default=list(sections))
    given = parser.parse_args()
    started = session.start(100_000_000)
    for section in given.sections:
        sections[section](started, given.data.resolve())
