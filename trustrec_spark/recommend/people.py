"""The user side of a model: each block's users, with all that their scores need."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.exchange import Fetched, fetch
from trustrec_spark.blocks.frames import sparse_blocks
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.config import Settings
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.dense import gram
from trustrec_spark.kernels.sparse import Csr, empty, union
from trustrec_spark.models import tables
from trustrec_spark.models.activity import Log, log_of
from trustrec_spark.models.folding import Folding
from trustrec_spark.models.lists import Recipe
from trustrec_spark.models.signals import Users
from trustrec_spark.models.tables import Factors
from trustrec_spark.models.trustees import Trustees, Votes, trustees_of
from trustrec_spark.recommend.items import Items, items_for
from trustrec_spark.schemas import Dataset, Model

CHUNK_USERS = 1_000


class People(NamedTuple):
    ids: Array
    users: Users
    ratings: Array  # the rating model's [bias, factors]

    def chunks(self, size: int = CHUNK_USERS) -> Iterator["People"]:
        """At least one, so that a block without users still gives its empty columns."""
        for first in range(0, max(len(self.ids), 1), size):
            rows = slice(first, first + size)
            yield People(
                self.ids[rows], self.users.between(first, first + size), self.ratings[rows]
            )


class Scene(NamedTuple):
    """All that one block scores from."""

    people: People
    items: Items
    votes: Votes  # of the people's trustees


def scenes(
    data: Dataset,
    trust: DataFrame,
    model: Model,
    settings: Settings,
    eligible: DataFrame | None = None,
    excluded: DataFrame | None = None,
) -> Blocked[Scene]:
    """A user's own list reads all their events, also those that are kept from everybody else's."""
    blocks, facts = data.blocks, data.facts
    recipe = Recipe.of(facts, settings.lists, model.facts)
    grid, folding = blocks.grid, Folding.of(facts, model.facts, settings)
    own = log_of(blocks.whole or blocks)
    touched = own.map(lambda log: np.concatenate([log.ratings.columns, log.history.kinds.columns]))
    items = items_for(data, model, settings, eligible, touched)

    def voting(trustees: Trustees, log: Log) -> Trustees:
        return trustees.voting(log.ratings.sizes + log.history.kinds.sizes == 0)

    def votes(events: Fetched[Csr], voters: Trustees) -> Votes:
        return Votes.of(events, recipe.scale, with_one_way=len(voters.one_way.columns) > 0)

    trustees = zip_map(voting, trustees_of(data, trust, settings.network), own)
    theirs: Blocked[Fetched[Csr]] = grid.each().map(lambda _: Fetched(np.zeros(0, int), empty(0)))
    if facts.links and settings.lists.ranking == "blend":
        voters = trustees.map(lambda some: np.concatenate([rows.columns for rows in some]))
        theirs = fetch(blocks.ratings, voters)
    barred: Blocked[Csr | None] = grid.none()
    if excluded is not None:
        barred = sparse_blocks(grid, excluded.select("user", "item", F.lit(1)), facts.users)

    def people(
        log: Log,
        fitted: Csr,
        factors: Factors,
        trusted: Trustees,
        never: Csr | None,
        given: Items,
        block: Block,
    ) -> People:
        left_out = np.flatnonzero(log.ratings.sizes > fitted.sizes)
        if len(left_out):
            of_items = Factors(given.ratings, given.catalogue.factors)
            factors = Factors(*(rows.copy() for rows in factors))
            anew = folding.factors(log.ratings.take(left_out), of_items, gram(of_items.lists))
            factors.ratings[left_out], factors.lists[left_out] = anew
        activity = recipe.activity(log)
        never = activity.returned if never is None else union([never, activity.returned])
        users = Users(activity, factors.lists, trusted, never)
        return People(block.ids(facts.users), users, factors.ratings)

    factors = tables.blocked_factors(data, model.user_factors, facts.users, settings)
    found = zip_map(people, own, blocks.ratings, factors, trustees, barred, items, grid.each())
    return zip_map(Scene, found, items, zip_map(votes, theirs, trustees))
