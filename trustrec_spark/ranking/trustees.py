"""The TRUST table as the models read it: whom each user declared, and whom they reach that way."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustrec_spark.blocks.exchange import Fetched
from trustrec_spark.blocks.frames import BlockedTable, sparse_rows
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.config.models import NetworkSettings
from trustrec_spark.data import consent
from trustrec_spark.data.activity import Scale, liking
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.kernels import Array, topk
from trustrec_spark.kernels.signals import WEIGHTS
from trustrec_spark.kernels.sparse import Csr, concat_per_row, empty, stack

EDGE = ["truster", "trustee", "weight"]
REACHED_PULL = 0.02  # against a declared link's, in the regulariser
SILENT_TRUSTEES = 2  # a user's trustees share their say with this many who vote for nothing
MOST_DECLARED = 20  # who vote for a user with a history


class Trustees(NamedTuple):
    """Inferred trust is left out: it comes from the fitted events, and would count them twice."""

    declared: Csr
    reached: Csr
    one_way: Csr  # declared too, but their purchases are private, so only their ratings count

    @staticmethod
    def nobody(users: int) -> "Trustees":
        return Trustees(empty(users), empty(users), empty(users))

    @property
    def named(self) -> Csr:
        """Everybody to whom each user declared a link."""
        return concat_per_row([self.declared, self.one_way])

    @property
    def pulls(self) -> Csr:
        """The weights in the regulariser."""
        faint = self.reached.with_values(self.reached.values * REACHED_PULL)
        return concat_per_row([self.declared, faint])

    def voting(self, newcomer: Array) -> "Trustees":
        """Those whose events a list needs. Reached trustees only help users with no history."""

        def strongest(links: Csr) -> Csr:
            links = topk.best(links, links.sizes.max(initial=1))
            return links.where((links.ranks < MOST_DECLARED) | np.repeat(newcomer, links.sizes))

        reached = self.reached.where(np.repeat(newcomer, self.reached.sizes))
        return Trustees(strongest(self.declared), reached, strongest(self.one_way))


class Votes(NamedTuple):
    """What some trustees liked. For one-way links, each has a second row with ratings alone."""

    users: Array  # of each row
    rows: Csr
    first_row: Array  # of each user
    trustees: int

    @staticmethod
    def of(events: Fetched[Csr], scale: Scale, with_one_way: bool) -> "Votes":
        copies = [events.rows, events.rows.drop_nan()] if with_one_way else [events.rows]
        rows = votes_of(stack(copies), scale)
        return Votes(np.tile(events.ids, len(copies)), rows, events.index, len(events.ids))

    def of_named(self, trustees: Trustees) -> Csr:
        """Each user's declared trustees, as the numbers of the rows that the user may see."""
        one_way = trustees.one_way.renumbered(self.first_row)
        one_way = one_way._replace(columns=one_way.columns + np.int32(self.trustees))
        return concat_per_row([trustees.declared.renumbered(self.first_row), one_way])

    def voters(self, trustees: Trustees) -> tuple[Csr, Array]:
        """Each user's voters as row numbers, and their weights as declared and as reached."""
        named, reached = self.of_named(trustees), trustees.reached.renumbered(self.first_row)
        shares = [
            rows.l1_normalised().scaled(rows.sizes / (rows.sizes + SILENT_TRUSTEES))
            for rows in (named, reached)
        ]
        voters = concat_per_row(shares)
        is_reached = voters.ranks >= np.repeat(named.sizes, voters.sizes)
        weights = np.zeros((len(is_reached), WEIGHTS), np.float32)
        weights[np.arange(len(weights)), is_reached.astype(int)] = voters.values
        return voters, weights


def trustees_of(data: Dataset, trust: BlockedTable, settings: NetworkSettings) -> Blocked[Trustees]:
    grid, facts = data.blocks.grid, data.facts
    if not facts.links:
        return grid.each().map(lambda block: Trustees.nobody(len(block.ids(facts.users))))

    def trustees(rows: pa.Table, links: consent.SplitLinks | None, block: Block) -> Trustees:
        declared, reached = (
            sparse_rows(facts.users, rows.filter(pc.field("social") & wanted).select(EDGE), block)
            for wanted in (pc.field("declared"), ~pc.field("declared"))
        )
        one_way = topk.best(links.one_way, settings.keep) if links else empty(declared.height)
        return Trustees(declared, reached, one_way)

    split: Blocked[consent.SplitLinks | None] = grid.none()
    if facts.explicit and settings.weight != "none" and consent.needs_consent(facts, settings):
        split = consent.split_links(data.blocks)
    return zip_map(trustees, trust.rows, split, grid.each()).cache()


def trust_matrix(trust: BlockedTable, users: int) -> Blocked[Csr]:
    """All of the TRUST table's weights, as the papers' models use them."""
    edges = trust.rows.map(lambda rows: rows.select(EDGE))
    return zip_map(partial(sparse_rows, users), edges, edges.grid.each())


def votes_of(ratings: Csr, scale: Scale) -> Csr:
    """What users tell their trusters: 1 for what they liked, and less for what they did not."""
    votes = ratings.with_values(liking(ratings.values, scale))
    return votes.where(votes.values > 0)
