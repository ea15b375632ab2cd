"""FST-CF's four features of a user, and its two-step rule."""

import logging

import numpy as np
from graphframes import GraphFrame
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.blocks.lineage import settled
from trustrec_spark.config.shilling import ShillingSettings
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Rows
from trustrec_spark.schemas import DataFacts

log = logging.getLogger(__name__)
LINK_FEATURES = ("dtc", "ptp", "ts")
_BROADCAST_ROWS = 5_000_000


def clustering(links: DataFrame, facts: DataFacts, max_links: int) -> DataFrame:
    """DTC (eq. 3): the share of a user's trustees whom another of their trustees trusts.

    Everyone's links are sampled in the same order of trustees, which keeps triangles whole.
    A user who is in no triangle has no row.
    """
    own = Window.partitionBy("truster")
    ranked = links.select(
        F.col("truster").alias("src"),
        F.col("trustee").alias("dst"),
        F.row_number().over(own.orderBy(F.xxhash64("trustee"), "trustee")).alias("turn"),
        F.count("*").over(own).alias("degree"),
    )
    edges = settled(ranked.where(F.col("turn") <= max_links), "src")
    if hubs := edges.where(f"turn = 1 AND degree > {max_links}").count():
        log.info("DTC uses a sample of %d links for each of %d users with more", max_links, hubs)
    vertices = links.sparkSession.range(facts.users).selectExpr("int(id) AS id")
    if max(facts.links, facts.users) <= _BROADCAST_ROWS:  # then no path is ever shuffled
        vertices, edges = F.broadcast(vertices), F.broadcast(edges)
    triangles = GraphFrame(vertices, edges).find("(a)-[]->(t); (t)-[]->(b); (a)-[link]->(b)")
    return triangles.groupBy(F.col("link.src").alias("user")).agg(
        F.expr(f"count(DISTINCT link.dst) / least(max(link.degree), {max_links}) AS dtc")
    )


def shared_items(links: Rows, common: Array, sizes: Array) -> Array:
    """PTP (eq. 4): `Σ (common items / size) / size` over a user's trustees."""
    return links.sums(common) / np.maximum(sizes, 1) ** 2


def trust_similarity(links: Rows, cosine: Array, sizes: Array) -> Array:
    """TS (eq. 5): `Σ cosine / size` over a user's trustees."""
    return links.sums(cosine) / np.maximum(sizes, 1)


def global_consistency(ratings: Rows, item_means: Array) -> Array:
    """DGC (eq. 6): the mean of `rating − item's mean` over a user's ratings; NaN with none."""
    rated = ratings.where(~np.isnan(ratings.values))
    distance = rated.sums(rated.values - item_means[rated.columns])
    return distance / np.where(rated.sizes > 0, rated.sizes, np.nan)


def two_steps(users: DataFrame, settings: ShillingSettings) -> DataFrame:
    """The users, with the paper's rule as their `reason`."""
    bars = users.where("linked").agg(
        *(F.percentile(x, settings.paper_quantile).alias(f"{x}_bar") for x in LINK_FEATURES)
    )
    users = users.crossJoin(F.broadcast(bars))
    in_ring = F.expr("dtc > dtc_bar AND ptp > ptp_bar AND ts > ts_bar")
    ring_dgc = users.where(in_ring).agg(F.avg("dgc").alias("ring_dgc"))
    alike = ~F.col("linked") & (F.abs(F.expr("dgc - ring_dgc")) <= settings.paper_distance)
    first = "Trusts a tight circle of users who rate alike (high DTC, PTP and TS)."
    second = "Trusts nobody, and strays from the item means as flagged users do (DGC)."
    reason = F.when(in_ring, first).when(alike, second)
    return users.crossJoin(F.broadcast(ring_dgc)).withColumn("reason", reason)
