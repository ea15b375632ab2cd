"""From scored candidates to a list, under the rules of `recommend`."""

from typing import NamedTuple

import numpy as np

from trustrec_spark.config.models import RecommendSettings
from trustrec_spark.kernels import Array, topk
from trustrec_spark.kernels.ranking import full_lists, rounded
from trustrec_spark.kernels.sparse import Csr, concat_per_row
from trustrec_spark.ranking.signals import Users

CAPPED_DEPTH = 45  # places that candidates are sought for at least, where categories are capped
SPARE_PER_CATEGORY = 1_000  # which bounds the search for a list that the caps keep short


def depth_of(settings: RecommendSettings) -> int:
    """The places that candidates are sought for."""
    return max(3 * settings.top_n, CAPPED_DEPTH) if settings.max_per_category else settings.top_n


class ListRules(NamedTuple):
    """The length of a list, its cap on each category, and what fills it."""

    settings: RecommendSettings
    spare: Array  # what fills a short list, in order
    categories: Csr

    @staticmethod
    def of(settings: RecommendSettings, popular: Array, categories: Csr) -> "ListRules":
        own = categories.take(popular)
        by_category = own.transposed(own.columns.max(initial=0) + 1)
        wanted = own.sizes == 0
        wanted[by_category.columns[by_category.ranks < SPARE_PER_CATEGORY]] = True
        return ListRules(settings, popular[wanted], categories)

    @property
    def depth(self) -> int:
        return depth_of(self.settings)

    def barred(self, users: Users) -> Csr:
        seen = [] if self.settings.include_seen else [users.activity.events]
        return concat_per_row([users.barred, *seen])

    def lists(self, users: Users, scored: Csr) -> Csr:
        """The best that the rules allow. What only fills a list gets a score below the others."""
        top_n, cap = self.settings.top_n, self.settings.max_per_category
        considered = scored.sizes.max(initial=1) if cap else top_n
        ranked = topk.best(scored.with_values(rounded(scored.values)), considered)
        best = full_lists(
            ranked, self.spare, self.barred(users), self.categories, cap or top_n, top_n
        )
        floor = best.sums(np.minimum(np.nan_to_num(best.values), 0))[best.row_of_entry]
        return best.with_values(
            np.where(np.isnan(best.values), floor - 1 - best.ranks, best.values)
        )
