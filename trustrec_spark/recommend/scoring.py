"""A model made ready to score: each block's users, beside the items and their trustees' votes."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.exchange import Fetched, fetch, take
from trustrec_spark.blocks.frames import sparse_blocks
from trustrec_spark.blocks.values import Block, Blocked, blocked_in, zip_map
from trustrec_spark.config import Settings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.data.log import Log
from trustrec_spark.items.availability import Segment
from trustrec_spark.items.catalogue import Catalogue
from trustrec_spark.items.rules import Rules
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.dense import gram
from trustrec_spark.kernels.sparse import Csr, empty
from trustrec_spark.ranking.folding import Folding
from trustrec_spark.ranking.lists import ItemSide, UserRows, UserSide, user_side, voting
from trustrec_spark.ranking.model import BlockedModel, Factors
from trustrec_spark.ranking.parameters import ListParameters
from trustrec_spark.ranking.scorer import Scorer
from trustrec_spark.ranking.trustees import Trustees, Votes
from trustrec_spark.recommend.rules import CatalogueRules, check_rules
from trustrec_spark.recommend.shared_items import BroadcastItems

CHUNK_USERS = 1_000


class ScoringInputs(NamedTuple):
    """All that one block scores from."""

    segments: list[UserSide]  # its users; there is always one, though it may be empty
    items: ItemSide
    votes: Votes  # of the users' trustees
    rules: Rules

    def chunks(self, size: int = CHUNK_USERS) -> Iterator[UserSide]:
        """At least one, so that a block without users still gives its empty columns."""
        for side in self.segments:
            for first in range(0, max(len(side.ids), 1), size):
                yield side.between(first, first + size)


class Scoring:
    """What lists, audiences and scores are all made from. It owns the broadcast of the items."""

    def __init__(
        self, data: Dataset, model: BlockedModel, settings: Settings, rules: CatalogueRules
    ) -> None:
        self.data, self.model, self.settings = data, model, settings
        self.parameters = ListParameters.of(data.facts, settings.lists, model.facts)
        self.scorer = Scorer.of(model.facts, settings.lists.novelty)
        check_rules(data, settings, has_boosts=rules.boosts is not None)
        self.rules = data.blocks.grid.broadcast(rules.resolved(data, settings.recommend))
        self.items = BroadcastItems(data, model, self.parameters, self.rules.value)
        self.segments = self._segments()
        self.excluded = self._excluded(rules.excluded)
        # A user's own list reads all their events, also those that are kept from the others'.
        self.log = data.blocks.whole.log
        self.trustees = zip_map(voting, model.trustees, self.log)
        self.votes = self._votes(self.trustees)
        items = self.items.at_blocks(self.log.map(_touched))
        self.inputs = zip_map(
            ScoringInputs, self._users(items, self.segments), items, self.votes, self.rules
        )

    def inputs_for(self, pairs: Blocked[pa.Table]) -> Blocked[ScoringInputs]:
        """The inputs with just the users of some pairs, and all that is known of their items."""

        def named(
            segments: dict[Segment, Array], rows: pa.Table, block: Block
        ) -> dict[Segment, Array]:
            users = rows["user"].to_numpy() // block.count
            return {segment: own[np.isin(own, users)] for segment, own in segments.items()}

        asked = pairs.map(lambda rows: rows["item"].to_numpy())
        items = self.items.at_blocks(zip_map(np.append, self.log.map(_touched), asked))
        users = self._users(items, zip_map(named, self.segments, pairs, pairs.grid.each()))
        return zip_map(ScoringInputs, users, items, self.votes, self.rules)

    @property
    def listable(self) -> Array:
        """Whether each item may be listed for somebody of whom nothing is known."""
        return self.rules.value.open_to_everybody & ~self.items.disliked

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

    def _segments(self) -> Blocked[dict[Segment, Array]]:
        """The rows of each segment's users."""
        blocks, users = self.data.blocks.whole, self.data.facts.users
        if not self.rules.value.availability.columns:
            return blocks.grid.each().map(lambda block: {(): np.arange(len(block.ids(users)))})
        return zip_map(_by_segment, blocks.user_attributes(), self.rules).cache()

    def _votes(self, trustees: Blocked[Trustees]) -> Blocked[Votes]:
        scale = self.parameters.scale

        def votes(events: Fetched[Csr], voters: Trustees) -> Votes:
            return Votes.of(events, scale, with_one_way=len(voters.one_way.columns) > 0)

        theirs = trustees.grid.each().map(lambda _: Fetched(np.zeros(0, int), empty(0)))
        if self.data.facts.links and self.settings.lists.ranking == "blend":
            voters = trustees.map(lambda some: np.concatenate([rows.columns for rows in some]))
            theirs = fetch(self.data.blocks.ratings, voters)
        return zip_map(votes, theirs, trustees)

    def _users(
        self, items: Blocked[ItemSide], wanted: Blocked[dict[Segment, Array]]
    ) -> Blocked[list[UserSide]]:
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

        def sides(
            log: Log,
            factors: Factors,
            trusted: Trustees,
            excluded: Csr,
            segments: dict[Segment, Array],
            block: Block,
        ) -> list[UserSide]:
            every, found = UserRows(block.ids(facts.users), log, factors, trusted, excluded), []
            for segment, rows in segments.items():
                some = every if len(rows) == len(every.ids) else take(every, rows)
                found.append(user_side(some, parameters, segment))
            return found

        factors = zip_map(refitted, self.log, self.data.blocks.ratings, self.model.users, items)
        return zip_map(
            sides, self.log, factors, self.trustees, self.excluded, wanted, items.grid.each()
        )


def _by_segment(users: pa.Table, rules: Rules) -> dict[Segment, Array]:
    availability, attributes = rules.availability, users["attributes"].combine_chunks()
    values = (pc.map_lookup(attributes, name, "first").to_pylist() for name in availability.columns)
    segment_of, rows = cache(availability.segment_of), defaultdict(list)
    for row, own in enumerate(zip(*values, strict=True)):
        rows[segment_of(own)].append(row)
    found = {segment: np.array(own) for segment, own in rows.items()}
    return found or {availability.unknown: np.zeros(0, int)}


def _touched(log: Log) -> Array:
    return np.concatenate([log.ratings.columns, log.history.kinds.columns])
