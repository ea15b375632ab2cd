"""The TRUST table as the models read it: whom each user declared, and whom they reach that way."""

from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.exchange import Fetched
from trustrec_spark.blocks.frames import sparse_blocks
from trustrec_spark.blocks.values import Blocked, zip_map
from trustrec_spark.config.models import NetworkSettings
from trustrec_spark.kernels import Array, topk
from trustrec_spark.kernels.signals import LANES
from trustrec_spark.kernels.sparse import Csr, concat_per_row, empty, stack
from trustrec_spark.models import consent
from trustrec_spark.models.activity import liking
from trustrec_spark.models.implicit import Scale
from trustrec_spark.schemas import Dataset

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
        """Each user's voters as row numbers, and their weights in two lanes: declared, reached."""
        named, reached = self.of_named(trustees), trustees.reached.renumbered(self.first_row)
        shares = [
            rows.l1_normalised().scaled(rows.sizes / (rows.sizes + SILENT_TRUSTEES))
            for rows in (named, reached)
        ]
        voters = concat_per_row(shares)
        is_reached = voters.ranks >= np.repeat(named.sizes, voters.sizes)
        lanes = np.zeros((len(is_reached), LANES), np.float32)
        lanes[np.arange(len(lanes)), is_reached.astype(int)] = voters.values
        return voters, lanes


def trustees_of(data: Dataset, trust: DataFrame, settings: NetworkSettings) -> Blocked[Trustees]:
    grid, facts = data.blocks.grid, data.facts
    if not facts.links:
        return grid.each().map(lambda block: Trustees.nobody(len(block.ids(facts.users))))
    signed = F.when(F.col("declared"), F.col("weight")).otherwise(-F.col("weight"))
    entries = trust.where("social").select("truster", "trustee", signed)

    def cut() -> tuple[Blocked[Trustees]]:
        rows = sparse_blocks(grid, entries, facts.users)
        one_way = rows.map(lambda own: empty(own.height))
        if facts.explicit and settings.weight != "none" and consent.needs_consent(facts, settings):
            links = sparse_blocks(grid, consent.split_links(data.links).one_way, facts.users)
            one_way = links.map(lambda own: topk.best(own, settings.keep))
        return (zip_map(_by_sign, rows, one_way).cache(),)

    return data.blocks.once("trustees", cut, made_from=(trust, settings))[0]


def _by_sign(rows: Csr, one_way: Csr) -> Trustees:
    sizes = rows.with_values(np.abs(rows.values))
    return Trustees(sizes.where(rows.values > 0), sizes.where(rows.values < 0), one_way)


def trust_matrix(data: Dataset, trust: DataFrame) -> Blocked[Csr]:
    """All of the TRUST table's weights, as the papers' models use them."""
    entries = trust.select("truster", "trustee", "weight")
    return sparse_blocks(data.blocks.grid, entries, data.facts.users)


def votes_of(ratings: Csr, scale: Scale) -> Csr:
    """What users tell their trusters: 1 for what they liked, and less for what they did not."""
    votes = ratings.with_values(liking(ratings.values, scale))
    return votes.where(votes.values > 0)
