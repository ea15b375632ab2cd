"""The steps of a similarity join between users."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trustrec_spark.blocks.exchange import Fetched, fetch, spread
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.config.models import NetworkSettings
from trustrec_spark.kernels import Array, pairs
from trustrec_spark.kernels.dense import unit_rows
from trustrec_spark.kernels.nearest import Others, search_raters
from trustrec_spark.kernels.pairs import MEASURES, Terms
from trustrec_spark.kernels.sparse import Csr, diagonal, merge_sorted
from trustrec_spark.schemas import DataFacts
from trustrec_spark.similarity.items import ItemStats, raters

FEWEST_RARE = 2  # rare items in common that make a rare-item neighbour (F8)
SPARE = 3  # a search keeps this many candidates per place, which are then measured in full


class UserProfiles(NamedTuple):
    """What the measures need of each user."""

    ratings: Csr  # an event without a rating counts as one at the user's own mean
    profiles: Array


@dataclass(frozen=True)
class Similarity:
    facts: DataFacts
    settings: NetworkSettings = NetworkSettings()  # noqa: RUF009

    @property
    def terms(self) -> Terms:
        low, high = self.facts.scale
        return Terms(float(high - low), self.settings.ptrust_share, FEWEST_RARE)

    def item_means(self, items: ItemStats) -> Array:
        return np.nan_to_num(items.means, nan=sum(self.facts.scale) / 2)

    def describe(
        self, ratings: Csr, items: ItemStats, memberships: Array | None = None
    ) -> UserProfiles:
        if (unrated := np.isnan(ratings.values)).any():
            rated = ratings.where(~unrated)
            means = rated.sums(rated.values) / np.maximum(rated.sizes, 1)
            means[rated.sizes == 0] = sum(self.facts.scale) / 2
            filled = np.where(unrated, means[ratings.row_of_entry], ratings.values)
            ratings = ratings.with_values(filled)
        table = pairs.profiles(ratings, self.item_means(items), items.rare, self.terms.span)
        if memberships is not None:
            table = np.hstack([table, unit_rows(memberships)])
        return UserProfiles(ratings, table)

    def search(
        self,
        users: Blocked[UserProfiles],
        stats: Blocked[ItemStats],
        measures: Sequence[str],
        k: int,
        links: Blocked[Csr] | None = None,
    ) -> Blocked[list[Csr]]:
        """Each user's k best by each measure; never one whom their `links` distrust.

        Where an item's raters had to be bounded, the scores miss that item.
        """

        def search(
            own: UserProfiles,
            items: ItemStats,
            listed: Fetched[Csr],
            profiles: Fetched[Array],
            declared: Csr | None,
            block: Block,
        ) -> list[Csr]:
            by_item = spread(listed, self.facts.items)
            barred = diagonal(block.ids(self.facts.users))
            if declared is not None:
                barred = merge_sorted([barred, declared.where(declared.values < 0)])
            others = Others(profiles.ids, profiles.rows, *map(profiles.renumber, (by_item, barred)))
            return [
                search_raters(measure, k, own.ratings, own.profiles, others, items.rare, self.terms)
                for measure in measures
            ]

        ratings, most = users.map(lambda own: own.ratings), self.settings.max_raters
        limit = stats.map(lambda items: most or items.rater_limit)
        by_item = raters(ratings, self.facts.items, limit)
        listed = fetch(by_item, ratings.map(lambda rows: rows.columns))
        met = listed.map(lambda found: found.rows.columns)
        profiles = fetch(users.map(lambda own: own.profiles), met)
        declared: Blocked[Csr | None] = links or users.grid.none()
        return zip_map(search, users, stats, listed, profiles, declared, users.grid.each())

    def measure(
        self, own: UserProfiles, others: Fetched[UserProfiles], items: ItemStats, wanted: Csr
    ) -> dict[str, Array]:
        """Every measure, for each entry of a matrix from this block's users to fetched ones."""
        at = others.renumber(wanted)
        table = pairs.measure_pairs(at, *own, *others.rows, items.rare, self.terms)
        return dict(zip(MEASURES, table.T, strict=True))
