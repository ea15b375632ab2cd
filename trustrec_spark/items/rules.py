"""The business's rules for what a list may hold. Every table and the server's library use these."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from trustrec_spark.config.models import RecommendSettings
from trustrec_spark.items.attributes import numbered_categories
from trustrec_spark.items.availability import Availability, Segment, plain
from trustrec_spark.kernels import Array, topk
from trustrec_spark.kernels.ranking import full_lists, rounded
from trustrec_spark.kernels.sparse import Csr, concat_per_row, diagonal, empty, union
from trustrec_spark.schemas import is_product_column

SPARE_PER_CATEGORY = 1_000  # which bounds the search for a list that the caps keep short
NO_ITEMS = np.zeros(0, np.int32)


@dataclass(frozen=True)
class Rules:
    """Each array has a value for each item."""

    settings: RecommendSettings
    eligible: Array  # whether the allow and deny lists leave it to anybody
    availability: Availability
    boosts: Array
    products: Array  # the number of the product that it is a variant of, or -1
    categories: Csr  # which are empty unless they are capped

    @staticmethod
    def of(settings: RecommendSettings, items: pa.Table, tables: Mapping[str, pa.Table]) -> "Rules":
        """From the items in their order, and any of `eligible`, `availability` and `boosts`."""
        eligible, boosts = np.ones(len(items), bool), np.ones(len(items), np.float32)
        if "eligible" in tables:
            eligible = np.isin(np.arange(len(items)), tables["eligible"]["item"].to_numpy())
        if "boosts" in tables:
            boosts[tables["boosts"]["item"].to_numpy()] = tables["boosts"]["weight"].to_numpy()
        return Rules(
            settings=settings,
            eligible=eligible,
            availability=Availability.of(tables.get("availability", pa.table({}))),
            boosts=boosts,
            products=_products(items),
            categories=numbered_categories(items)
            if settings.max_per_category
            else empty(len(items)),
        )

    @cached_property
    def are_set(self) -> bool:
        settings, narrows = self.settings, self.availability.columns or not self.eligible.all()
        steers = settings.max_per_category or settings.new_item_places or (self.boosts != 1).any()
        return bool(narrows or steers or self._variants.height)

    def open_to(self, segment: Segment) -> Array:
        return self.eligible & self.availability.open_to(segment, len(self.eligible))

    @property
    def open_to_everybody(self) -> Array:
        return self.open_to(self.availability.unknown)

    def boosted(self, scored: Csr) -> Csr:
        return scored.with_values(scored.values * self.boosts[scored.columns])

    def with_variants(self, items: Csr) -> Csr:
        """Each row's items and all other variants of them, ascending."""
        if not self._variants.height:
            return items
        products = items.renumbered(self.products)
        variants = self._variants.take(products.columns)
        return union([items, variants._replace(starts=variants.starts[products.starts])])

    def spare(self, popular: Array) -> Array:
        """What fills a short list, from the items that it may hold in the order of popularity."""
        if not self.settings.max_per_category:
            return popular
        own = self.categories.take(popular)
        by_category = own.transposed(own.columns.max(initial=0) + 1)
        wanted = own.sizes == 0
        wanted[by_category.columns[by_category.ranks < SPARE_PER_CATEGORY]] = True
        return popular[wanted]

    def ranked(self, scored: Csr, length: int) -> Csr:
        """The entries from which a list of this length may have to be drawn, best first."""
        may_skip = self.settings.max_per_category or self._variants.height
        depth = scored.sizes.max(initial=1) if may_skip else length
        return topk.best(scored.with_values(rounded(scored.values)), depth)

    def users_list(self, ranked: Csr, barred: Csr, spare: Array, length: int) -> Csr:
        """The first of each row, within the caps and with one variant of a product at most.

        What only fills a list, from `spare`, gets a score below the others.
        """
        best = full_lists(ranked, spare, barred, *self._groups_and_caps, length)
        floor = best.sums(np.minimum(np.nan_to_num(best.values), 0))[best.row_of_entry]
        return best.with_values(
            np.where(np.isnan(best.values), floor - 1 - best.ranks, best.values)
        )

    def shelf(self, scored: Csr, length: int) -> Csr:
        """The best of each row once boosted, with one variant of a product at most."""
        ranked, caps = (
            self.ranked(self.boosted(scored), length),
            np.ones(self._variants.height, np.int32),
        )
        return full_lists(ranked, NO_ITEMS, empty(scored.height), self._of_items, caps, length)

    @cached_property
    def _of_items(self) -> Csr:
        """Each item's product."""
        return diagonal(self.products).where(self.products >= 0)

    @cached_property
    def _variants(self) -> Csr:
        """Each product's items."""
        return self._of_items.transposed(int(self.products.max(initial=-1)) + 1)

    @cached_property
    def _groups_and_caps(self) -> tuple[Csr, Array]:
        """The products and then the categories, each with the most of it that a list may hold."""
        products, categories = self._variants.height, self.categories
        caps = np.ones(products + categories.columns.max(initial=-1) + 1, np.int32)
        caps[products:] = self.settings.max_per_category or 1
        categories = categories._replace(columns=categories.columns + np.int32(products))
        return concat_per_row([self._of_items, categories]), caps


def _products(items: pa.Table) -> Array:
    """An item whose own id is some variants' product, as a parent's is, counts as one of them."""
    if "attributes" not in items.column_names:
        return np.full(len(items), -1, np.int32)
    attributes = items["attributes"].combine_chunks()
    keys = [key for key in attributes.keys.unique().to_pylist() if is_product_column(key)]
    if not keys:
        return np.full(len(items), -1, np.int32)
    named = pc.map_lookup(attributes, keys[0], "first").to_pandas()
    names = named.fillna(items["item_id"].cast("string").to_pandas()).map(plain)
    numbers, _ = pd.factorize(names.where(names.duplicated(keep=False)))
    return numbers.astype(np.int32)
