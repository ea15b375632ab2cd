"""From ratings and links to edges, from edges to paths, and from both to the TRUST table."""

import logging
from functools import partial

import numpy as np
from pyspark.sql import DataFrame

from trustrec_spark import session
from trustrec_spark.als.embedding import AlsInputs
from trustrec_spark.blocks.exchange import fetch
from trustrec_spark.blocks.frames import (
    BlockedTable,
    Columns,
    dense_blocks,
    scatter,
    sparse_frame,
    to_frame,
)
from trustrec_spark.blocks.lineage import computed
from trustrec_spark.blocks.values import Block, Blocked, in_one_task, zip_map
from trustrec_spark.config.models import NetworkSettings
from trustrec_spark.data import consent
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.kernels import Array, topk
from trustrec_spark.kernels.sparse import Csr, lookup
from trustrec_spark.schemas import LINKS, TRUST
from trustrec_spark.similarity.items import item_stats
from trustrec_spark.similarity.users import Similarity
from trustrec_spark.trust import combined, direct, groups, paths
from trustrec_spark.trust.combined import Network, Paths

log = logging.getLogger(__name__)
EDGES = "src int, dst int, strength float, rank int"


def compute_trust(data: Dataset, settings: NetworkSettings) -> DataFrame:
    """The TRUST table, from the declared links, if any, and from what users have in common."""
    try:
        return computed(trust_of(data, AlsInputs(data.blocks), settings).frame())
    finally:
        data.blocks.release()


def trust_of(data: Dataset, als: AlsInputs, settings: NetworkSettings) -> BlockedTable:
    """The TRUST table on blocks."""
    if settings.weight == "none":
        return BlockedTable.empty(data.blocks.grid, TRUST)
    blocks, similarity = data.blocks, Similarity(data.facts, settings)
    measure, count = direct.inferred(settings)
    grouped = measure == "implicit" and count > 0
    memberships = groups.memberships(data, als, settings.groups) if grouped else None
    codes, width = direct.attribute_codes(data)
    attributes = dense_blocks(blocks.grid, codes, data.facts.users, width) if width else None
    links = _carrying_links(data, settings)
    network = _network(similarity, blocks.ratings, links, memberships, attributes).cache()
    found = blocks.grid.each().map(lambda _: combined.no_paths())
    if paths.follows_paths(settings, data.facts.links > 0):
        found = _paths(data, settings, network, links).cache()
    return BlockedTable.of_columns(_table(similarity, network, links, found), TRUST).cached()


def _carrying_links(data: Dataset, settings: NetworkSettings) -> Blocked[Csr]:
    """The declared links, but for those that would show a customer's purchases to a stranger."""
    if not consent.needs_consent(data.facts, settings):
        return data.blocks.links
    links = consent.split_links(data.blocks).map(lambda own: own.carrying).cache()
    sizes = zip_map(
        lambda every, kept: len(every.columns) - len(kept.columns), data.blocks.links, links
    )
    if one_way := sizes.reduce():
        log.info(
            "%s links are declared in one direction only, so they carry no purchases or views. "
            "If the site shows those to followers anyway, use --set network.public_purchases=true",
            f"{one_way:,}",
        )
    return links


@in_one_task
def _network(
    similarity: Similarity,
    ratings: Blocked[Csr],
    links: Blocked[Csr],
    memberships: Blocked[Array] | None,
    attributes: Blocked[Array] | None,
) -> Blocked[Network]:
    stats, nothing = item_stats(ratings, similarity.facts.items), ratings.grid.none()
    users = zip_map(similarity.describe, ratings, stats, memberships or nothing).cache()
    edges = direct.direct_trust(similarity, users, stats, links, attributes)
    return zip_map(Network, users, stats, edges)


def _paths(
    data: Dataset, settings: NetworkSettings, network: Blocked[Network], links: Blocked[Csr]
) -> Blocked[Paths]:
    grid, users = data.blocks.grid, data.facts.users
    session.need_graphframes(grid.spark)

    def ranked(own: Network, links: Csr, block: Block) -> Columns:
        edges = own.edges.trust
        edges = edges if settings.paths == "all" else edges.where(lookup(links, edges) > 0)
        edges = topk.best(edges, max(paths.bounds(settings, users)))
        sources = block.ids(users)[edges.row_of_entry]
        return {"src": sources, "dst": edges.columns, "strength": edges.values, "rank": edges.ranks}

    edges = to_frame(zip_map(ranked, network, links, grid.each()), EDGES)
    distrust, barred = links.map(lambda own: own.where(own.values < 0)), None
    if data.facts.distrust:
        barred = sparse_frame(distrust, LINKS).drop("weight")
    found = paths.find_paths(edges, barred, users, settings)
    return scatter(grid, found).map(combined.sort_paths)


@in_one_task
def _table(
    similarity: Similarity, network: Blocked[Network], links: Blocked[Csr], found: Blocked[Paths]
) -> Blocked[Columns]:
    def met(own: Network, ways: Paths) -> Array:
        return np.concatenate([own.edges.trust.columns, ways.users.columns])

    others = fetch(network.map(lambda own: own.users), zip_map(met, network, found))
    columns = partial(combined.trust_columns, similarity)
    return zip_map(columns, network, others, links, found, network.grid.each())
