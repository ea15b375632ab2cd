"""A bounded sample of users for the ranker to learn from, brought to the first block."""

from functools import partial
from typing import NamedTuple

import numpy as np

from trustrec_spark.blocks.exchange import Fetched, fetch, take
from trustrec_spark.blocks.values import Block, Blocked, in_one_task, zip_map
from trustrec_spark.data.log import History, Log
from trustrec_spark.kernels import Array, hash_random, topk
from trustrec_spark.kernels.sparse import Csr, empty, index_of
from trustrec_spark.ranking.trustees import Trustees
from trustrec_spark.schemas import DataFacts

MOST_EVENTS, MOST_USERS = 1_200_000, 60_000
TRUSTEES = 10  # of each sampled user join the sample, if it is not everybody
MOST_WITHOUT_EVENTS = 20_000  # items


class TrainingSample(NamedTuple):
    """Users and items are numbered afresh."""

    log: Log
    trustees: Trustees
    judged: Array  # false for those who are here only because they are trusted
    attributes: Csr


@in_one_task
def sample_of(
    facts: DataFacts, log: Blocked[Log], trustees: Blocked[Trustees], attributes: Blocked[Csr]
) -> Blocked[TrainingSample]:
    """The other blocks get a sample of nobody."""
    share = min(
        MOST_EVENTS / max(facts.events, sum(facts.kinds.values())), MOST_USERS / facts.users
    )
    most = facts.users
    if share < 1:  # four in five of the sample may be trustees; the rest of them are left out
        share, most = share / (1 + min(facts.links / facts.users, 4)), TRUSTEES

    def drawn(block: Block) -> Array:
        ids = np.arange(facts.users * (block.index == 0), dtype=np.int32)
        return ids[hash_random.uniform(ids, stream=6) < share]

    def with_trustees(theirs: Fetched[Trustees]) -> Array:
        trusted = topk.best(theirs.rows.named, most)
        by_rank = trusted.columns[np.argsort(trusted.ranks, kind="stable")]
        first = np.sort(np.unique(by_rank, return_index=True)[1])
        return np.concatenate([theirs.ids, by_rank[first][: 4 * len(theirs.ids)]])

    judged = fetch(trustees, log.grid.each().map(drawn)).map(_by_id)
    rows = fetch(log, judged.map(with_trustees)).map(_by_id)
    return zip_map(_renumbered, rows, judged, attributes)


def _by_id(found: Fetched) -> Fetched:
    """So that the sample is the same on any number of blocks."""
    order = np.argsort(found.ids)
    return Fetched(found.ids[order], take(found.rows, order))


def _renumbered(rows: Fetched[Log], judged: Fetched[Trustees], attributes: Csr) -> TrainingSample:
    ratings, times, history = rows.rows
    present = np.zeros(attributes.height, bool)
    present[ratings.columns] = present[history.kinds.columns] = True
    others = np.flatnonzero(~present & (attributes.sizes > 0))
    present[others[:: 1 + len(others) // MOST_WITHOUT_EVENTS]] = True
    items = np.flatnonzero(present)
    renumbered = partial(Csr.renumbered, place=index_of(items))
    log = Log(renumbered(ratings), renumbered(times), History(*map(renumbered, history)))
    is_judged = np.isin(rows.ids, judged.ids)

    def of_everybody(links: Csr) -> Csr:
        sizes = np.zeros(len(rows.ids) + 1, np.int64)
        sizes[1:][is_judged] = links.sizes
        return rows.renumber(links._replace(starts=sizes.cumsum())) if len(items) else empty(0)

    trustees = Trustees(*map(of_everybody, judged.rows))
    return TrainingSample(log, trustees, is_judged, attributes.take(items))
