"""The items as the signals need them, with the indexes that a block builds on them."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trustrec_spark.data.activity import Clock
from trustrec_spark.items.neighbours import Neighbours
from trustrec_spark.items.popularity import Popularity
from trustrec_spark.kernels import Array, topk
from trustrec_spark.kernels.ranking import Searchable, searchable
from trustrec_spark.kernels.sparse import Csr, empty, weighted_sums

ITEMS_PER_TERM = 300
TERM_PRIOR = 1.0  # items that say nothing, among those with a term


@dataclass
class Catalogue:
    clock: Clock
    popularity: Popularity
    factors: Array
    attributes: Csr
    neighbours: Neighbours
    allowed: Array  # whether each item may be a candidate
    eligible: Array  # whether the catalogue rules leave it; such an item may still be disliked

    def __post_init__(self) -> None:
        """An item without events borrows the factors of those that share its terms."""
        if len(new := np.flatnonzero((self.popularity.users == 0) & (self.attributes.sizes > 0))):
            own = self.factors
            self.factors = np.zeros(own.shape, np.float32)
            self.factors[self.popularity.users > 0] = own[self.popularity.users > 0]
            self.factors[new] = self._by_shared_terms(own, new)

    def _by_shared_terms(self, values: Array, ids: Array) -> Array:
        """For some items, the mean of `values` over the items with events that share each term."""
        known = self.attributes.scaled(self.popularity.users > 0).transposed(self.terms)
        of_terms = weighted_sums(known.scaled(1 / (known.sums(known.values) + TERM_PRIOR)), values)
        own = self.attributes.take(ids)
        return weighted_sums(own.with_values(own.values**2), of_terms)

    def within(self, is_open: Array) -> "Catalogue":
        """The same items, of which only some are open to a user."""
        narrowed = copy(self)
        narrowed.allowed, narrowed.eligible = self.allowed & is_open, is_open
        for name in ("popular", "popular_orders", "searchable", "by_term"):
            vars(narrowed).pop(name, None)  # these hold allowed items alone
        return narrowed

    @property
    def size(self) -> int:
        return len(self.allowed)

    @cached_property
    def terms(self) -> int:
        return int(self.attributes.columns.max(initial=-1)) + 1

    @cached_property
    def popular(self) -> Array:
        return self.popularity.order[self.allowed[self.popularity.order]]

    @cached_property
    def popular_orders(self) -> list[Array]:
        """`popular` and, on dated data, the same items by the shortest half-life."""
        hot = self.popular[np.argsort(-self.popularity.hot[self.popular], kind="stable")]
        return [self.popular, hot] if self.clock.mean_age else [self.popular]

    @cached_property
    def features(self) -> dict[str, Array]:
        found = self.popularity.features()
        if self.terms:
            log_popularity = np.log1p(self.popularity.recent)
            log_popularity -= log_popularity.sum() / max(np.count_nonzero(self.popularity.users), 1)
            of_alike = self._by_shared_terms(log_popularity[:, None], np.arange(self.size))[:, 0]
            found["kin_popularity"] = of_alike * (self.popularity.users == 0)
        return {name: values.astype(np.float32) for name, values in found.items() if values.any()}

    @cached_property
    def unrated_share(self) -> Array:
        """Of those who took each item, the share who gave it no rating."""
        known = self.popularity
        return known.unrated / np.maximum(known.ratings + known.unrated, 1)

    @cached_property
    def log_users(self) -> Array:
        return np.log1p(self.popularity.users)

    @cached_property
    def no_groups(self) -> Csr:
        return empty(self.size)

    @cached_property
    def inverse_norms(self) -> Array:
        return 1 / np.sqrt(np.einsum("ik,ik->i", self.factors, self.factors) + np.float32(1e-12))

    @cached_property
    def searchable(self) -> Searchable:
        ids = np.flatnonzero(self.allowed & (self.popularity.users > 0))
        return searchable(ids, self.factors[ids] * self.popularity.trend[ids, None])

    @cached_property
    def by_term(self) -> list[Csr]:
        """Each term's best items among those with events, and among the new ones."""
        items, known = self.attributes.transposed(self.terms), self.popularity
        is_new, allowed = known.users[items.columns] == 0, self.allowed[items.columns]
        boosted = items.values * (1 + known.lasting[items.columns]) ** 0.15
        parts = (items.with_values(boosted).where(allowed & new) for new in (~is_new, is_new))
        return [topk.best(part, ITEMS_PER_TERM) for part in parts]
