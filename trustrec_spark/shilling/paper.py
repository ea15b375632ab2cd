"""FST-CF's features of a user's trust links, and its two-step rule. DGC is in `profiles`."""

import logging

from graphframes import GraphFrame
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.config.shilling import ShillingSettings
from trustrec_spark.schemas import Dataset

log = logging.getLogger(__name__)
LINK_FEATURES = ("dtc", "ptp", "ts")


def clustering(links: DataFrame, max_links: int) -> DataFrame:
    """DTC (eq. 3): the share of a user's trustees whom another of their trustees trusts.

    Everyone's links are sampled in the same order of trustees, which keeps triangles whole.
    """
    order = Window.partitionBy("truster").orderBy(F.xxhash64("trustee"), "trustee")
    ranked = (
        links.select(
            F.col("truster").alias("src"),
            F.col("trustee").alias("dst"),
            F.row_number().over(order).alias("turn"),
        )
        .where(F.col("turn") <= max_links + 1)
        .localCheckpoint()
    )
    if hubs := ranked.where(F.col("turn") > max_links).count():
        log.info("DTC uses a sample of %d links for each of %d users with more", max_links, hubs)
    edges = ranked.where(F.col("turn") <= max_links).select("src", "dst")
    vertices = edges.select(F.explode(F.array("src", "dst")).alias("id")).distinct()
    closed = (
        GraphFrame(vertices, edges)
        .find("(a)-[]->(t); (t)-[]->(b); (a)-[link]->(b)")
        .select("link.src", "link.dst", F.lit(1).alias("closed"))
    )
    return (
        closed.union(edges.withColumn("closed", F.lit(0)))
        .groupBy("src", "dst")
        .agg(F.max("closed").alias("closed"))
        .groupBy(F.col("src").alias("user"))
        .agg(F.avg("closed").alias("dtc"))
    )


def likeness(data: Dataset, links: DataFrame) -> DataFrame:
    """PTP (eq. 4), `Σ (common / size) / size`, and TS (eq. 5), `Σ cosine / size`, over trustees."""
    pairs = _pair_similarity(data, links.selectExpr("truster AS user", "trustee AS other"))
    return pairs.groupBy("user").agg(
        F.expr("sum(common) / pow(greatest(max(size), 1), 2) AS ptp"),
        F.expr("round(sum(cosine) / greatest(max(size), 1), 9) AS ts"),
    )


def _pair_similarity(data: Dataset, pairs: DataFrame) -> DataFrame:
    rated = data.events.where("rating IS NOT NULL")
    norms = rated.groupBy("user").agg(
        F.count("*").alias("size"), F.expr("sqrt(sum(rating * rating)) AS norm")
    )
    return (
        pairs.join(rated.select("user", "item", "rating"), "user")
        .join(rated.selectExpr("user AS other", "item", "rating AS theirs"), ["other", "item"])
        .groupBy("user", "other")
        .agg(F.count("*").alias("common"), F.expr("sum(rating * theirs) AS dot"))
        .join(norms, "user")
        .join(norms.selectExpr("user AS other", "norm AS other_norm"), "other")
        .withColumn("cosine", F.expr("coalesce(try_divide(dot, norm * other_norm), 0)"))
    )


def two_steps(users: DataFrame, settings: ShillingSettings) -> DataFrame:
    """The `user` and `reason` of everyone whom the paper's rule flags."""
    linked = users.where("linked")
    bars = linked.agg(
        *(
            F.percentile(name, settings.paper_quantile).alias(f"{name}_bar")
            for name in LINK_FEATURES
        )
    )
    ring = linked.crossJoin(bars).where("dtc > dtc_bar AND ptp > ptp_bar AND ts > ts_bar")
    loners = (
        users.where("NOT linked AND size > 0")
        .crossJoin(ring.agg(F.avg("dgc").alias("ring_dgc")))
        .where(F.abs(F.expr("dgc - ring_dgc")) <= settings.paper_distance)
    )
    first = F.lit("Trusts a tight circle of users who rate alike (high DTC, PTP and TS).")
    second = F.lit("Trusts nobody, and strays from the item means as flagged users do (DGC).")
    return ring.select("user", first.alias("reason")).union(loners.select("user", second))
