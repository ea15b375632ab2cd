"""The edges of the trust network, their fuzzy trust vectors, and direct trust (F2, F8, F9)."""

from functools import partial
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.exchange import Fetched, fetch, transpose
from trustrec_spark.blocks.values import Blocked, unzip, zip_map
from trustrec_spark.config.models import NetworkSettings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.kernels import Array, fuzzy, topk
from trustrec_spark.kernels.pairs import CREDIBILITY
from trustrec_spark.kernels.sparse import Csr, lookup, product_at, union
from trustrec_spark.similarity.items import ItemStats
from trustrec_spark.similarity.users import SPARE, Similarity, UserProfiles

RARE_NEIGHBOURS = 5
INFERRED_WEIGHT = 0.5  # an inferred edge stands for a link of this weight times its implicit trust
BY_MEASURE_ALONE = ("implicit", "pearson")  # weightings that take no notice of declared links


class Edges(NamedTuple):
    """One block's edges."""

    trust: Csr  # columns ascending
    levels: Array  # the trust vector of each entry


class TrustProfile(NamedTuple):
    """What direct trust needs to know of each user."""

    user: UserProfiles
    status: Array  # NaN where nobody has a link
    attributes: Array


def inferred(settings: NetworkSettings) -> tuple[str, int]:
    """By which measure edges are inferred, and how many per user."""
    if settings.weight in BY_MEASURE_ALONE:
        return settings.weight, settings.keep
    return "implicit", 0 if settings.weight == "declared" else settings.implicit_neighbours


def attribute_codes(data: Dataset) -> tuple[DataFrame, int]:
    """Each user's attributes as hashes in a fixed order, 0 where one is missing; and how many."""
    names = data.users.select(F.explode(F.map_keys("attributes"))).distinct()
    keys = sorted(names.collect()) if data.may_have("users") else []
    values = [F.col("attributes")[key] for (key,) in keys]
    codes = [F.when(value.isNotNull(), F.hash(value).bitwiseOR(1)).otherwise(0) for value in values]
    return data.users.select("user", F.array(*codes).alias("codes")), len(codes)


def direct_trust(
    similarity: Similarity,
    users: Blocked[UserProfiles],
    stats: Blocked[ItemStats],
    links: Blocked[Csr],
    attributes: Blocked[Array] | None,
) -> Blocked[Edges]:
    """The edges, with `DTrust = α·trust_uv + (1 − α)·Σ_i RTNW_ui·trust_iv` (F9).

    They are the declared links and each user's best neighbours by implicit trust.
    """
    measure, count = inferred(similarity.settings)
    measures, k = ["ris", measure] if count else ["ris"], SPARE * max(count, RARE_NEIGHBOURS)
    trusted = links.map(lambda own: own.where(own.values > 0))
    found = similarity.search(users, stats, measures, k, links)
    pairs = zip_map(lambda best, declared: union([*best, declared]), found, trusted).cache()
    codes = attributes or links.map(lambda own: np.zeros((own.height, 0), np.int32))
    people = zip_map(TrustProfile, users, _status(similarity, trusted), codes)
    others = fetch(people, pairs.map(lambda own: own.columns))
    fuzzy_edges = zip_map(partial(_fuzzy_edges, similarity), people, others, stats, links, pairs)
    edges, neighbours = unzip(fuzzy_edges)
    theirs = fetch(edges.map(lambda own: own.trust), neighbours.map(lambda own: own.columns))
    alpha = similarity.settings.own_share
    return zip_map(partial(_with_neighbours, alpha), edges, neighbours, theirs)


def _status(similarity: Similarity, trusted: Blocked[Csr]) -> Blocked[Array]:
    """log(1 + links to a user), over the largest such value."""
    if not similarity.facts.links:
        return trusted.map(lambda own: np.full(own.height, np.nan, np.float32))
    to_each = transpose(trusted, similarity.facts.users)
    logs = to_each.map(lambda own: np.log1p(own.sizes, dtype=np.float32)).cache()
    most = max(logs.map(lambda own: own.max(initial=0)).collect()) or np.float32(np.nan)
    return logs.map(lambda own: own / most)


def _fuzzy_edges(
    similarity: Similarity,
    own: TrustProfile,
    others: Fetched[TrustProfile],
    items: ItemStats,
    links: Csr,
    pairs: Csr,
) -> tuple[Edges, Csr]:
    """The edges with each user's own view of them, and the rare-item neighbours' weights (F8)."""
    (measure, count), theirs = inferred(similarity.settings), others.rows
    measured = similarity.measure(own.user, Fetched(others.ids, theirs.user), items, pairs)
    declared = lookup(links, pairs)
    is_edge = (declared > 0) & (similarity.settings.weight not in BY_MEASURE_ALONE)
    scores = pairs.with_values(measured[measure] * (measured["common"] > 0))
    best = topk.best_entries(scores, count)
    is_edge[best.columns[best.values > 0]] = True
    edges = pairs.where(is_edge)
    trustee = others.index[edges.columns]
    stated = np.where(declared > 0, declared, INFERRED_WEIGHT * measured["implicit"])
    experience = (measured["successes"] + 1) / (measured["common"] + 2)
    factors = {
        "credibility": theirs.user.profiles[trustee, CREDIBILITY],
        "identity": _identity(own.attributes[edges.row_of_entry], theirs.attributes[trustee]),
        "status": theirs.status[trustee],
        "transaction": ((stated + experience) / 2)[is_edge],
    }
    levels = fuzzy.trust_vectors(factors)
    rare = topk.best(pairs.with_values(measured["ris"]), RARE_NEIGHBOURS)
    subjective = edges.with_values(fuzzy.centroids(levels))
    return Edges(subjective, levels), rare.where(rare.values > 0).l1_normalised()


def _identity(mine: Array, theirs: Array) -> Array:
    """The share of the attributes that both have on which they agree; NaN with none."""
    both = ((mine != 0) & (theirs != 0)).sum(axis=1)
    return ((mine == theirs) & (mine != 0)).sum(axis=1) / np.where(both > 0, both, np.nan)


def _with_neighbours(alpha: float, edges: Edges, neighbours: Csr, theirs: Fetched[Csr]) -> Edges:
    own = edges.trust
    second_hand = product_at(theirs.renumber(neighbours), theirs.rows, own)
    alone = np.repeat(neighbours.sizes == 0, own.sizes)
    direct = np.where(alone, own.values, alpha * own.values + (1 - alpha) * second_hand)
    return Edges(own.with_values(direct), edges.levels)
