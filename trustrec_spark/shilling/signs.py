"""The signs that an account may bear. Many real users bear each, so none accuses anyone alone."""

from typing import NamedTuple

import numpy as np

from trustrec_spark.blocks.exchange import routes
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.data.pairs import NO_TIME
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr

SHORT = 5  # items
BRIEF = 7 * 86_400  # seconds from an account's first event to its last
WORDS = (  # what the bearers of each sign have in common
    "look drawn by a script",
    "have mostly obscure items",
    "have little but best-sellers",
    "were active for a week at most",
    "are near copies of other accounts",
    "have few other items",
    "are trusted by nobody",
    "look scripted or copied",
)
SCRIPTED, OBSCURE, MAINSTREAM, BRIEF_LIFE, COPIED, FEW_ITEMS, UNTRUSTED, MADE = range(len(WORDS))
OF_TASTE = [SCRIPTED, OBSCURE, MAINSTREAM, BRIEF_LIFE]  # which the second look can clear
# From the sign that established users are least likely to bear.
BY_SPECIFICITY = (FEW_ITEMS, BRIEF_LIFE, COPIED, MADE, SCRIPTED, OBSCURE, MAINSTREAM, UNTRUSTED)


class ProfileEvidence(NamedTuple):
    """For each user, what their choice of items shows."""

    odds: Array  # the log odds of a script and of a copy, each against a person
    unusual: Array  # from `ScriptModel.unusual`
    any_items: Array  # whether there was anything to weigh


def signs(profiles: Csr, times: Array, evidence: ProfileEvidence, trusted: Array) -> Array:
    """User × sign, in the order of WORDS."""
    copied, short = evidence.odds[:, 1] > 0, profiles.sizes <= SHORT
    brief, both = _brief(profiles, times), ~trusted & (evidence.unusual[:, 0] | copied)
    return np.column_stack([evidence.unusual, brief, copied, short, ~trusted, both])


def trusted_by(links: Blocked[Csr], trusters: Blocked[Array]) -> Blocked[Array]:
    """Whether each user is trusted by one of the marked users."""

    def mark(own: Csr, named: list[Array], block: Block) -> Array:
        return np.bincount(np.concatenate(named) // block.count, minlength=own.height) > 0

    trustees = zip_map(lambda own, marked: own.columns[marked[own.row_of_entry]], links, trusters)
    return zip_map(mark, links, routes(trustees), links.grid.each())


def _brief(profiles: Csr, times: Array) -> Array:
    """An event without a time may be an old one, so its user is not brief."""
    brief, active = np.zeros(profiles.height, bool), profiles.sizes > 0
    if len(times):
        starts = profiles.starts[:-1][active]
        first, last = np.minimum.reduceat(times, starts), np.maximum.reduceat(times, starts)
        brief[active] = (first > NO_TIME) & (last - first <= BRIEF)
    return brief
