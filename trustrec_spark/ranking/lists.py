"""Some users' lists and scores. A batch run and a server both make them with this.

Scores are set by the candidates that a user would have without any rules. Where the rules
leave too few of them, more are scored on that same scale. So a list that they do not touch stays
as it is.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from trustrec_spark.blocks.frames import Columns
from trustrec_spark.data.log import Log
from trustrec_spark.items.availability import Segment
from trustrec_spark.items.catalogue import Catalogue
from trustrec_spark.items.rules import NO_ITEMS, Rules
from trustrec_spark.kernels import Array, topk
from trustrec_spark.kernels.ranking import products_at, rounded
from trustrec_spark.kernels.sparse import (
    Csr,
    concat_per_row,
    empty,
    entry_numbers,
    lookup,
    merge_sorted,
    union,
)
from trustrec_spark.ranking import reasons
from trustrec_spark.ranking.model import Factors
from trustrec_spark.ranking.offers import Offer
from trustrec_spark.ranking.parameters import ListParameters
from trustrec_spark.ranking.scorer import Scorer, Yardstick
from trustrec_spark.ranking.signals import Evidence, Users
from trustrec_spark.ranking.trustees import Trustees, Votes
from trustrec_spark.schemas import DataFacts

# As its predicted rating falls through the middle of the scale, an item's score sinks to nothing.
MIDDLE, SUNK = (0.45, 0.55), 1e-6
RESERVE = 4  # times a list's length; with rules, it is cut from that many of the best candidates
RULED_DEPTH = 45  # places that more candidates are sought for, where those leave it short
KEPT_OFFERS = 16  # segments whose indexes are held


class ItemSide(NamedTuple):
    catalogue: Catalogue  # without any rules
    ratings: Array  # the rating model's [bias, factors]


class UserSide(NamedTuple):
    """Some users of one segment."""

    ids: Array
    users: Users
    ratings: Array  # the rating model's [bias, factors]
    excluded: Csr
    segment: Segment

    def between(self, first: int, last: int) -> "UserSide":
        return UserSide(
            ids=self.ids[first:last],
            users=self.users.between(first, last),
            ratings=self.ratings[first:last],
            excluded=self.excluded.between(first, last),
            segment=self.segment,
        )


class UserRows(NamedTuple):
    """What a model holds of some users."""

    ids: Array
    log: Log
    factors: Factors
    trustees: Trustees  # those who are `voting`
    excluded: Csr


def user_side(rows: UserRows, parameters: ListParameters, segment: Segment) -> UserSide:
    activity = parameters.activity(rows.log)
    users = Users(activity, rows.factors.lists, rows.trustees, barred=activity.returned)
    return UserSide(rows.ids, users, rows.factors.ratings, rows.excluded, segment)


def voting(trustees: Trustees, log: Log) -> Trustees:
    return trustees.voting(newcomer=log.ratings.sizes + log.history.kinds.sizes == 0)


class Listed(NamedTuple):
    best: Csr
    reserved: Csr  # the new items that were given a place
    evidence: Evidence
    yardstick: Yardstick


class ListMaker:
    def __init__(self, facts: DataFacts, scorer: Scorer, items: ItemSide, rules: Rules) -> None:
        self.facts, self.scorer, self.items, self.rules = facts, scorer, items, rules
        self.offer = lru_cache(KEPT_OFFERS)(partial(Offer, items.catalogue, rules))

    def lists(self, some: UserSide, votes: Votes, length: int) -> Listed:
        rules, offer, again = self.rules, self.offer(some.segment), self.rules.settings.include_seen
        evidence, barred = Evidence(some.users, self.items.catalogue, votes), self.barred(some)
        candidates = evidence.candidates(length, again)
        scored, yardstick = self.scorer.score_candidates(evidence, candidates, again)
        scored, reserved = self._if_wanted(some, scored), empty(len(some.ids))
        if not (rules.are_set or len(some.excluded.columns)):
            best = rules.users_list(rules.ranked(scored, length), barred, offer.spare, length)
            return Listed(best, reserved, evidence, yardstick)

        def permitted(at: Csr) -> Csr:
            return at.where(offer.is_open[at.columns] & (entry_numbers(barred, at) < 0))

        plain = topk.best(scored.with_values(rounded(scored.values)), RESERVE * length)
        unburied = permitted(plain.where(rules.boosts[plain.columns] >= 1))
        left = rules.users_list(unburied, barred, NO_ITEMS, length).sizes
        is_short = left < np.minimum(plain.sizes, length)
        reserved = offer.new_items(some.ids, some.users.factors, barred)
        more = [offer.promoted(some.users.factors, barred), reserved]
        if is_short.any():
            depth = max(3 * length, RULED_DEPTH)
            found = evidence.within(offer.catalogue, barred).candidates(depth, again)
            more.append(found.where(np.repeat(is_short, found.sizes)))
        at = permitted(union(more))
        at = at.where(entry_numbers(candidates, at) < 0)
        others = self._if_wanted(some, self.scorer.score_others(evidence, at, yardstick))
        scored = rules.boosted(merge_sorted([permitted(scored), others]))
        first = reserved.with_values(rounded(lookup(scored, reserved)))
        ranked = concat_per_row([first, rules.ranked(scored, length + first.sizes.max(initial=0))])
        best = merge_sorted([rules.users_list(ranked, barred, offer.spare, length)])
        return Listed(topk.best(best, length), merge_sorted([reserved]), evidence, yardstick)

    def scores(self, some: UserSide, listed: Listed, asked: Csr) -> Array:
        """A listed item has its score, and one that the rules close to the user has 0.

        Any other stays below the list's last, in the ranker's order. The ranker learned from
        candidates alone, so it is not trusted to put an item that is none above them.
        """
        scored = self.scorer.score_others(listed.evidence, asked, listed.yardstick)
        scores = self.rules.boosted(self._if_wanted(some, scored)).values.astype(np.float64)
        best = merge_sorted([listed.best.where(listed.best.values > 0)])
        last = np.ones(best.height)
        np.minimum.at(last, best.row_of_entry, best.values)
        last = last[asked.row_of_entry]
        # From half of `last` on, this rises ever more slowly towards it.
        scores = np.where(
            scores > last / 2, last - last**2 / (4 * np.maximum(scores, last / 2)), scores
        )
        scores = np.where(entry_numbers(best, asked) >= 0, lookup(best, asked), scores)
        is_open = self.offer(some.segment).is_open[asked.columns]
        return (scores * (is_open & (entry_numbers(some.excluded, asked) < 0))).astype(np.float32)

    def reasons(self, some: UserSide, listed: Listed, at: Csr) -> Columns:
        """What the rules keep from a user is not named as a reason either."""
        barred = union([some.users.barred, some.excluded])
        evidence = listed.evidence.within(self.offer(some.segment).catalogue, barred)
        return reasons.of_the_ranker(
            self.facts, evidence, at, entry_numbers(listed.reserved, at) >= 0
        )

    def bought_again(self, some: UserSide, votes: Votes, length: int) -> Csr:
        """Of what each user has bought, what they are likeliest to buy next."""
        evidence, activity = Evidence(some.users, self.items.catalogue, votes), some.users.activity
        scored = self.scorer.score(evidence, evidence.candidates(again=True), again=True)
        wanted = entry_numbers(activity.items.where(activity.bought), scored) >= 0
        wanted &= entry_numbers(some.excluded, scored) < 0
        wanted &= self.offer(some.segment).is_open[scored.columns]
        return self.rules.shelf(scored.where(wanted), length)

    def barred(self, some: UserSide, again: bool | None = None) -> Csr:
        """What each user returned or is excluded from and, unless `again`, has in any variant."""
        parts = [some.users.barred, some.excluded]
        if not (self.rules.settings.include_seen if again is None else again):
            parts.append(self.rules.with_variants(some.users.activity.events))
        return union(parts)

    def _if_wanted(self, some: UserSide, scored: Csr) -> Csr:
        """An item that the user is expected to dislike keeps next to nothing of its score."""
        if not self.facts.explicit:
            return scored
        low, high = self.facts.scale
        predicted = predictions_at(some.ratings, self.items.ratings, scored)
        height = np.clip((predicted - low) / (high - low), 0, 1)
        # Those who took the item without rating it count as liking it, so that a few bad ratings
        # cannot sink a bestseller.
        height += (1 - height) * self.items.catalogue.unrated_share[scored.columns]
        wanted = np.interp(height, MIDDLE, [SUNK, 1])
        # A newcomer's prediction is little more than the item's mean, which the ranker knows.
        wanted[np.repeat(some.users.newcomer, scored.sizes)] = 1
        return scored.with_values(scored.values * wanted)


def predictions_at(users: Array, items: Array, at: Csr) -> Array:
    """From rows of [bias, factors], for each entry of a matrix from users to items."""
    without_bias = users.copy()
    without_bias[:, 0] = 1
    return products_at(without_bias, items, at) + users[at.row_of_entry, 0]
