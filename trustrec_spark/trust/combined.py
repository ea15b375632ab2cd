"""The trust table: direct and indirect trust combined, and blended with similarity (F13 to F18)."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustrec_spark.blocks.exchange import Fetched
from trustrec_spark.blocks.frames import Columns, array_column
from trustrec_spark.blocks.values import Block
from trustrec_spark.kernels import Array, topk
from trustrec_spark.kernels.pairs import BIAS
from trustrec_spark.kernels.paths import indirect_trust
from trustrec_spark.kernels.sparse import Csr, empty, entry_numbers, lookup, offsets, stack, union
from trustrec_spark.similarity.items import ItemStats
from trustrec_spark.similarity.users import Similarity, UserProfiles
from trustrec_spark.trust.direct import Edges


class Network(NamedTuple):
    """One block's users and their edges, with what the measures need of the items."""

    users: UserProfiles
    items: ItemStats
    edges: Edges


class Paths(NamedTuple):
    """One block's paths, in the order of their first user, their last, their length and rank."""

    users: Csr  # a row per path
    strengths: Array


def no_paths() -> Paths:
    return Paths(empty(0), np.zeros(0, np.float32))


def sort_paths(table: pa.Table) -> Paths:
    """From the rows of `find_paths`."""
    listed = table["path"].combine_chunks()
    users, hops = listed.flatten().to_numpy(), pc.list_value_length(listed).to_numpy()
    paths = Csr(offsets(hops), users.copy(), np.zeros(len(users), np.float32))
    first, last = _ends(paths)
    shortest_first = (hops.astype(np.int64) << 32) + table["rank"].to_numpy()
    order = np.lexsort((shortest_first, (first.astype(np.int64) << 32) + last))
    return Paths(paths.take(order), table["strength"].to_numpy()[order])


def hybrid(cotrust: Array, trust: Array) -> Array:
    """SimT (F18): the harmonic mean; trust alone with nothing in common; 0 if they disagree."""
    mean = 2 * cotrust * trust / np.maximum(cotrust + trust, 1e-12)
    return np.select([cotrust > 0, cotrust == 0], [mean, trust], 0)


def trust_columns(
    similarity: Similarity,
    network: Network,
    others: Fetched[UserProfiles],
    links: Csr,
    paths: Paths,
    block: Block,
) -> Columns:
    """One block's rows of the TRUST table."""
    settings, (own, items, (edges, levels)) = similarity.settings, network
    means = similarity.item_means(items)
    reached, strongest = _indirect(paths, others, means, block, edges.height)
    pairs = union([edges, reached])
    direct, indirect, declared = (lookup(rows, pairs) for rows in (edges, reached, links))
    measured = similarity.measure(own, others, items, pairs)
    trust = settings.direct_share * direct + (1 - settings.direct_share) * indirect  # F13
    weights = {
        "trust": trust,
        "hybrid": hybrid(measured["cotrust"], trust),
        "direct": direct,
        "mix": (direct + measured["pearson"]) / 2,
        "binary": np.ones_like(trust),
        "implicit": measured["implicit"],
        "pearson": measured["pearson"],
        "declared": declared,
    }
    weight = np.minimum(weights[settings.weight], 1) * (trust >= settings.threshold)  # F16
    best = topk.best_entries(pairs.with_values(weight), settings.keep)
    best = best.where(best.values > 0)
    kept, chosen = pairs.at(best), best.columns
    trusters = block.ids(similarity.facts.users)[kept.row_of_entry]

    edge, pair = entry_numbers(edges, kept), entry_numbers(reached, kept)
    one_hop = np.column_stack([trusters, kept.columns]).ravel()
    ways = stack(
        [Csr(np.arange(len(chosen) + 1) * 2, one_hop, one_hop * np.float32(0)), paths.users]
    )
    way = np.arange(len(chosen))
    way[edge < 0] = len(chosen) + strongest[pair[edge < 0]]
    ways = ways.take(way)
    first_steps = kept._replace(columns=ways.columns[ways.starts[:-1] + 1])
    return {
        "truster": trusters,
        "trustee": kept.columns,
        "weight": best.values,
        "declared": declared[chosen] > 0,
        "social": lookup(links, first_steps) > 0,
        "direct": direct[chosen],
        "indirect": indirect[chosen],
        "hops": ways.sizes - 1,
        "similarity": measured["cotrust"][chosen],
        "implicit": measured["implicit"][chosen],
        "hybrid": weights["hybrid"][chosen],
        "levels": array_column(levels).take(pa.array(edge, mask=edge < 0)),
        "path": array_column(ways),
    }


def _ends(paths: Csr) -> tuple[Array, Array]:
    return paths.columns[paths.starts[:-1]], paths.columns[paths.starts[1:] - 1]


def _indirect(
    paths: Paths, others: Fetched[UserProfiles], means: Array, block: Block, height: int
) -> tuple[Csr, Array]:
    """Indirect trust as a matrix, and each entry's strongest path."""
    first, last = _ends(paths.users)
    starts = np.flatnonzero(np.diff(first, prepend=-1) | np.diff(last, prepend=-1))
    trust, strongest = indirect_trust(
        np.append(starts, len(first)),
        others.renumber(paths.users),
        paths.strengths,
        others.rows.ratings,
        others.rows.profiles[:, BIAS].copy(),
        means,
    )
    sizes = np.bincount(first[starts] // block.count, minlength=height)
    return Csr(offsets(sizes), last[starts], trust), strongest
