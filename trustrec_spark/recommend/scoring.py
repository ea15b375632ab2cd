"""A model made ready to score: each block's users, beside the items and their trustees' votes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.exchange import Fetched, fetch
from trustrec_spark.blocks.frames import sparse_blocks
from trustrec_spark.blocks.values import Block, Blocked, blocked_in, zip_map
from trustrec_spark.config import Settings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.data.log import Log
from trustrec_spark.items.catalogue import Catalogue
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.dense import gram
from trustrec_spark.kernels.sparse import Csr, empty, union
from trustrec_spark.ranking.folding import Folding
from trustrec_spark.ranking.model import BlockedModel, Factors
from trustrec_spark.ranking.parameters import ListParameters
from trustrec_spark.ranking.scorer import Scorer
from trustrec_spark.ranking.signals import Evidence, Users
from trustrec_spark.ranking.trustees import Trustees, Votes
from trustrec_spark.recommend.shared_items import BroadcastItems, ItemSide

CHUNK_USERS = 1_000


class CatalogueRules(NamedTuple):
    """What the business keeps out of the lists."""

    eligible: DataFrame | None = None  # each `item` that may be offered; without it, all may
    excluded: DataFrame | None = None  # each `user, item` that may not


class UserSide(NamedTuple):
    ids: Array
    users: Users
    ratings: Array  # the rating model's [bias, factors]

    def chunks(self, size: int = CHUNK_USERS) -> Iterator["UserSide"]:
        """At least one, so that a block without users still gives its empty columns."""
        for first in range(0, max(len(self.ids), 1), size):
            rows = slice(first, first + size)
            yield UserSide(
                self.ids[rows], self.users.between(first, first + size), self.ratings[rows]
            )


class ScoringInputs(NamedTuple):
    """All that one block scores from."""

    users: UserSide
    items: ItemSide
    votes: Votes  # of the users' trustees

    def evidence(self, some: UserSide) -> Evidence:
        return Evidence(some.users, self.items.catalogue, self.votes)


class Scoring:
    """What lists, audiences and scores are all made from. It owns the broadcast of the items."""

    def __init__(
        self, data: Dataset, model: BlockedModel, settings: Settings, rules: CatalogueRules
    ) -> None:
        self.data, self.model, self.settings = data, model, settings
        self.parameters = ListParameters.of(data.facts, settings.lists, model.facts)
        self.scorer = Scorer.of(model.facts, settings.lists.novelty)
        self.items = BroadcastItems(data, model, self.parameters, rules.eligible)
        self.excluded = self._excluded(rules.excluded)
        # A user's own list reads all their events, also those that are kept from the others'.
        self.log = data.blocks.whole.log
        self.trustees = zip_map(_voting, model.trustees, self.log)
        self.votes = self._votes(self.trustees)
        self.inputs = self.inputs_with(data.blocks.grid.each().map(lambda _: np.zeros(0, np.int32)))

    def inputs_with(self, more: Blocked[Array]) -> Blocked[ScoringInputs]:
        """Where not all items are broadcast, a block has its users' own items and these `more`."""
        items = self.items.at_blocks(zip_map(np.append, self.log.map(_touched), more))
        return zip_map(ScoringInputs, self._users(items, self.trustees), items, self.votes)

    def catalogue_of_own_items(self) -> Blocked[Catalogue]:
        size = self.data.facts.items
        own = self.data.blocks.grid.each().map(lambda block: block.ids(size))
        return self.items.at_blocks(own).map(lambda items: items.catalogue)

    def caches(self) -> list[Blocked[Any]]:
        return blocked_in(vars(self), vars(self.items))

    def _excluded(self, pairs: DataFrame | None) -> Blocked[Csr]:
        grid, users = self.data.blocks.grid, self.data.facts.users
        if pairs is None:
            return grid.each().map(lambda block: empty(len(block.ids(users))))
        return sparse_blocks(grid, pairs.select("user", "item", F.lit(1)), users)

    def _votes(self, trustees: Blocked[Trustees]) -> Blocked[Votes]:
        scale = self.parameters.scale

        def votes(events: Fetched[Csr], voters: Trustees) -> Votes:
            return Votes.of(events, scale, with_one_way=len(voters.one_way.columns) > 0)

        theirs = trustees.grid.each().map(lambda _: Fetched(np.zeros(0, int), empty(0)))
        if self.data.facts.links and self.settings.lists.ranking == "blend":
            voters = trustees.map(lambda some: np.concatenate([rows.columns for rows in some]))
            theirs = fetch(self.data.blocks.ratings, voters)
        return zip_map(votes, theirs, trustees)

    def _users(self, items: Blocked[ItemSide], trustees: Blocked[Trustees]) -> Blocked[UserSide]:
        facts, parameters = self.data.facts, self.parameters
        folding = Folding.of(facts, self.model.facts, self.settings)

        def refitted(log: Log, learned_from: Csr, factors: Factors, given: ItemSide) -> Factors:
            """Those whose events were left out of the fit get factors from all of them now."""
            left_out = np.flatnonzero(log.ratings.sizes > learned_from.sizes)
            if not len(left_out):
                return factors
            of_items = Factors(given.ratings, given.catalogue.factors)
            factors = Factors(*(rows.copy() for rows in factors))
            anew = folding.factors(log.ratings.take(left_out), of_items, gram(of_items.lists))
            factors.ratings[left_out], factors.lists[left_out] = anew
            return factors

        def side(
            log: Log, factors: Factors, trusted: Trustees, excluded: Csr, block: Block
        ) -> UserSide:
            activity = parameters.activity(log)
            users = Users(activity, factors.lists, trusted, union([excluded, activity.returned]))
            return UserSide(block.ids(facts.users), users, factors.ratings)

        factors = zip_map(refitted, self.log, self.data.blocks.ratings, self.model.users, items)
        return zip_map(side, self.log, factors, trustees, self.excluded, items.grid.each())


def _touched(log: Log) -> Array:
    return np.concatenate([log.ratings.columns, log.history.kinds.columns])


def _voting(trustees: Trustees, log: Log) -> Trustees:
    return trustees.voting(newcomer=log.ratings.sizes + log.history.kinds.sizes == 0)
