"""What one segment of users may be offered, and the candidates that the rules add for them."""

from functools import cached_property

import numpy as np

from trustrec_spark.items.availability import Segment
from trustrec_spark.items.catalogue import Catalogue
from trustrec_spark.items.rules import NO_ITEMS, Rules
from trustrec_spark.kernels import Array, hash_random, topk
from trustrec_spark.kernels.dense import unit_rows
from trustrec_spark.kernels.ranking import Searchable, best_dot_products, products_at, searchable
from trustrec_spark.kernels.sparse import Csr, empty, union

MOST_PROMOTED = 100  # that are everybody's candidates; as many more are chosen for each user
BEST_SUITED, DRAWN = 50, 3  # new items that are looked at for a user, and drawn for each place
LUCK = 0.1  # of a cosine; new items that suit a user about equally well take turns


class Offer:
    def __init__(self, whole: Catalogue, rules: Rules, segment: Segment) -> None:
        self.rules, self.is_open = rules, rules.open_to(segment)
        self.catalogue = whole if self.is_open.all() else whole.within(self.is_open)
        self.spare = rules.spare(self.catalogue.popular)

    def promoted(self, factors: Array, barred: Csr) -> Csr:
        """The most promoted items and, where there are more, those that suit each user best."""
        ids, height = self._promoted[:MOST_PROMOTED], len(factors)
        found = [
            Csr(
                np.arange(height + 1) * len(ids),
                np.tile(ids, height),
                np.ones(height * len(ids), np.float32),
            )
        ]
        if len(self._promoted) > MOST_PROMOTED:
            found.append(best_dot_products(factors, self._promoted_vectors, barred, MOST_PROMOTED))
        return union(found)

    def new_items(self, users: Array, factors: Array, barred: Csr) -> Csr:
        """For each user, the items that nobody has taken which get their reserved places.

        An item suits a user by the cosine of their factors, which leaves its popularity out. Where
        nothing is known of either, the draw decides. It is the same for a user every time.
        """
        places, new = self.rules.settings.new_item_places, self._new
        if not (places and len(new.ids)):
            return empty(len(users))
        tastes, draws = unit_rows(factors), DRAWN * places
        keys = (users.astype(np.int64)[:, None] << 24) + np.arange(draws)
        drawn = new.ids[(hash_random.uniform(keys.ravel(), stream=9) * len(new.ids)).astype(int)]
        found = [Csr(np.arange(len(users) + 1) * draws, drawn, np.ones(len(drawn), np.float32))]
        suited = best_dot_products(tastes, new, barred, BEST_SUITED + places)
        at = union(
            [*found, suited.where((suited.values > 0) | (len(new.ids) <= BEST_SUITED + places))]
        )
        keys = (users.astype(np.int64)[at.row_of_entry] << 32) + at.columns
        suits = products_at(tastes, new.vectors, at.renumbered(new.row_of_id))
        ranked = topk.best(
            at.with_values(suits + LUCK * hash_random.uniform(keys, stream=10)),
            at.sizes.max(initial=1),
        )
        return self.rules.users_list(ranked, barred, NO_ITEMS, places)

    @cached_property
    def _promoted(self) -> Array:
        boosts = self.rules.boosts
        ids = np.flatnonzero((boosts > 1) & self.catalogue.allowed).astype(np.int32)
        return ids[np.argsort(-boosts[ids], kind="stable")]

    @cached_property
    def _promoted_vectors(self) -> Searchable:
        ids = self._promoted
        return searchable(ids, self.catalogue.factors[ids] * self.rules.boosts[ids, None])

    @cached_property
    def _new(self) -> Searchable:
        """A guest's purchase counts too, though a guest is none of an item's `users`."""
        ids = np.flatnonzero((self.catalogue.popularity.ever == 0) & self.catalogue.allowed)
        return searchable(ids, unit_rows(self.catalogue.factors[ids]))
