"""FST-CF's four features of a user, and its two-step rule."""

import logging

import numpy as np
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark import session
from trustrec_spark.blocks.lineage import settled
from trustrec_spark.config.shilling import ShillingSettings
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr

log = logging.getLogger(__name__)
LINK_FEATURES = ("dtc", "ptp", "ts")


def clustering(links: DataFrame, max_links: int) -> DataFrame:
    """DTC (eq. 3): the share of a user's trustees whom another of their trustees trusts.

    Everyone's links are sampled in the same order of trustees, which keeps triangles whole. Each
    vertex carries its trustees, so the motif has a row per link, and not one per path of two.
    A user who is in no triangle has no row.
    """
    from graphframes import GraphFrame  # a run without links does not need it

    session.need_graphframes(links.sparkSession)
    turn = F.row_number().over(
        Window.partitionBy("truster").orderBy(F.xxhash64("trustee"), "trustee")
    )
    trusters = (
        links.where("weight > 0")
        .withColumn("turn", turn)
        .groupBy(F.col("truster").alias("id"))
        .agg(
            F.expr(f"collect_list(if(turn <= {max_links}, trustee, NULL)) AS trustees"),
            F.expr(f"count(*) > {max_links} AS sampled"),
        )
    )
    trusters = settled(trusters, "id")
    if hubs := trusters.where("sampled").count():
        log.info("DTC uses a sample of %d links for each of %d users with more", max_links, hubs)
    edges = trusters.select(F.col("id").alias("src"), F.explode("trustees").alias("dst"))
    return (
        GraphFrame(trusters, edges)
        .find("(a)-[]->(t)")
        .selectExpr(
            "a.id AS user",
            "size(a.trustees) AS links",
            "explode(array_intersect(a.trustees, t.trustees)) AS shared",
        )
        .groupBy("user")
        .agg(F.expr("count(DISTINCT shared) / max(links) AS dtc"))
    )


def shared_items(links: Csr, common: Array, sizes: Array) -> Array:
    """PTP (eq. 4): `Σ (common items / size) / size` over a user's trustees."""
    return links.sums(common) / np.maximum(sizes, 1) ** 2


def trust_similarity(links: Csr, cosine: Array, sizes: Array) -> Array:
    """TS (eq. 5): `Σ cosine / size` over a user's trustees."""
    return links.sums(cosine) / np.maximum(sizes, 1)


def global_consistency(ratings: DataFrame) -> DataFrame:
    """DGC (eq. 6): the mean of `rating − item_mean` over a user's ratings."""
    deviation = F.col("rating").cast("double") - F.col("item_mean")
    return ratings.groupBy("user").agg(F.round(F.avg(deviation), 6).alias("dgc"))


def two_steps(users: DataFrame, settings: ShillingSettings) -> DataFrame:
    """The users, with the paper's rule as their `reason`."""
    bars = users.where("linked").agg(
        *(F.percentile(x, settings.paper_quantile).alias(f"{x}_bar") for x in LINK_FEATURES)
    )
    users = users.crossJoin(F.broadcast(bars))
    dgc = F.when(F.col("has_ratings"), F.col("dgc"))
    in_ring = F.expr("dtc > dtc_bar AND ptp > ptp_bar AND ts > ts_bar")
    ring_dgc = users.where(in_ring).agg(F.avg(dgc).alias("ring_dgc"))
    alike = ~F.col("linked") & (F.abs(dgc - F.col("ring_dgc")) <= settings.paper_distance)
    first = "Trusts a tight circle of users who rate alike (high DTC, PTP and TS)."
    second = "Trusts nobody, and strays from the item means as flagged users do (DGC)."
    reason = F.when(in_ring, first).when(alike, second)
    return users.crossJoin(F.broadcast(ring_dgc)).withColumn("reason", reason)
