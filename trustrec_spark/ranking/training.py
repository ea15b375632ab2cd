"""Learning the rankers: the product's own steps, run on folds of a sample in one task."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from trustrec_spark.als.implicit import noise_regularisation
from trustrec_spark.als.loop import alternate, cut_sides, cut_trust
from trustrec_spark.blocks.exchange import Fetched, take
from trustrec_spark.blocks.values import Grid
from trustrec_spark.data.activity import Activity
from trustrec_spark.data.log import as_log
from trustrec_spark.items.catalogue import Catalogue
from trustrec_spark.kernels import Array, hash_random, topk
from trustrec_spark.kernels.sparse import Csr, empty, lookup, stack, union, weighted_sums
from trustrec_spark.ranking.folds import Fold, folds
from trustrec_spark.ranking.parameters import ListParameters, item_signals
from trustrec_spark.ranking.ranker import Examples, Ranker, learn
from trustrec_spark.ranking.sample import TrainingSample
from trustrec_spark.ranking.scorer import AGAIN, NEWCOMER, NOVELTY_KEYS, UNSEEN, log_popularity
from trustrec_spark.ranking.signals import Evidence, Users
from trustrec_spark.ranking.trustees import Votes, votes_of
from trustrec_spark.schemas import PURCHASE, DataFacts, ModelFacts

ITERATIONS = 6
FEWEST_USERS, ENOUGH_USERS, MOST_USERS = 30, 6_000, 10_000  # with a later item among the candidates
MOST_NEWCOMERS = 3_000
COSTLY_EVENTS = 800_000  # in a sample; then a quarter as many users are enough to spare a fold
HIDDEN_ITEMS = 0.04  # the share whose events a fold forgets, to learn what new items are worth
HELD_OUT = 0.25  # the share of the users on whom the validation figure is measured
NOVELTIES = np.arange(0, 0.51, 0.05)
DISCOUNTS = 1 / np.log2(np.arange(2, 12))


class Judged(NamedTuple):
    """The examples from one fold, and what validation needs beside them."""

    examples: Examples
    users: Array  # of each example
    log_popularity: Array
    ideal: Array  # each example's best possible DCG
    popular: Array  # the NDCG that the recently popular items have on it
    asked: Array  # the users, with those who had no later item among their candidates


def learn_rankers(
    facts: DataFacts, parameters: ListParameters, sample: TrainingSample
) -> ModelFacts:
    """The rankers that the data has enough users for, and how the main one did."""
    found: dict[str, list[Judged]] = {UNSEEN: []}
    if facts.repeats:
        found[AGAIN] = []
    if facts.links:
        found[NEWCOMER] = []
    costly = len(sample.log.ratings.columns) > COSTLY_EVENTS
    enough = ENOUGH_USERS // 4 if costly else ENOUGH_USERS
    for fold in folds(sample.log, parameters.clock) if sample.judged.sum() >= FEWEST_USERS else ():
        if sum(each.examples.labels.height for each in found[UNSEEN]) >= enough:
            break
        if len(fold.before.ratings.columns) and len(fold.after.ratings.columns):
            model = _FoldModel(facts, parameters, sample, fold)
            for name, judged in found.items():
                most = MOST_NEWCOMERS if name == NEWCOMER else MOST_USERS
                if (room := most - sum(each.examples.labels.height for each in judged)) > 0:
                    judged.append(model.judged(name, room))
    rankers = {
        name: learn(_joined([each.examples for each in judged]))
        for name, judged in found.items()
        if sum(each.examples.labels.height for each in judged) >= FEWEST_USERS
    }
    chosen = {
        NOVELTY_KEYS[name]: _novelty(rankers[name], found[name])
        for name in (UNSEEN, AGAIN)
        if name in rankers
    }
    return ModelFacts(
        chosen=chosen,
        validation=validation(found[UNSEEN], chosen["novelty"]) if UNSEEN in rankers else {},
        rankers={name: ranker.as_text() for name, ranker in rankers.items()},
    )


class _FoldModel:
    """The factors and the item tables as they would have been."""

    def __init__(
        self, facts: DataFacts, parameters: ListParameters, sample: TrainingSample, fold: Fold
    ) -> None:
        grid, log, items = Grid(), fold.before, sample.attributes.height
        if len(sample.attributes.columns):
            hidden = hash_random.uniform(np.arange(items) + fold.clock.now, stream=7) < HIDDEN_ITEMS
            log = log.where(~hidden[log.ratings.columns], ~hidden[log.history.kinds.columns])
        users, events = log.ratings.height, len(log.ratings.columns)
        smaller = noise_regularisation(events, users, items) / noise_regularisation(
            facts.events, facts.users, facts.items
        )
        ridge = parameters.objective.regularisation * smaller
        objective = replace(parameters.objective, regularisation=ridge)
        self.parameters = parameters = replace(parameters, clock=fold.clock)
        self.sample, self.after, self.pulls = sample, fold.after, sample.trustees.pulls
        sides = cut_sides(grid.of([log.ratings]), users, items)
        trust = cut_trust(grid.of([self.pulls])) if facts.links else None
        (self.fit,) = alternate(objective, sides, ITERATIONS, trust).collect()
        ((known, near),) = item_signals(parameters, grid.of([log]), items).collect()
        allowed, eligible = ~known.disliked, np.ones(items, bool)
        self.items = Catalogue(
            fold.clock, known, self.fit.items, sample.attributes, near, allowed, eligible
        )
        self.log, self.activity = log, parameters.activity(log)
        everybody, one_way = Fetched(np.arange(users), log.ratings), sample.trustees.one_way
        self.votes = Votes.of(everybody, parameters.scale, len(one_way.columns) > 0)

    def judged(self, name: str, most: int) -> Judged:
        wanted, has = self._wanted(name == AGAIN), self.activity.items.sizes > 0
        fitting = self.sample.trustees.named.sizes > 0 if name == NEWCOMER else has
        ids = np.flatnonzero(self.sample.judged & fitting & (wanted.sizes > 0))
        ids = ids[np.argsort(hash_random.uniform(ids, stream=3))[: 4 * most]]
        candidates = self._evidence(ids[:most], name).candidates(again=name == AGAIN)
        hits = candidates.sums(lookup(wanted.take(ids[:most]), candidates)) > 0
        if len(ids) > most and hits.mean() < 0.75:
            candidates = self._evidence(ids, name).candidates(again=name == AGAIN)
            hits = candidates.sums(lookup(wanted.take(ids), candidates)) > 0
        kept = np.flatnonzero(hits)[:most]
        asked = kept[-1] + 1 if len(kept) == most else len(hits)
        ideal = DISCOUNTS.cumsum()[np.minimum(wanted.sizes[ids[kept]], 10) - 1]
        at = candidates.take(kept)
        labels = at.with_values(lookup(wanted.take(ids[kept]), at))
        examples = Examples(labels, self._evidence(ids[kept], name).signals(at))
        popular = _dcg(labels, self.items.popularity.recent[at.columns]) / ideal
        return Judged(
            examples, ids[kept], log_popularity(self.items, at), ideal, popular, ids[:asked]
        )

    def _wanted(self, again: bool) -> Csr:
        """What each user went on to like. An item that they merely tried counts for little."""
        wanted, kinds = (
            votes_of(self.after.ratings, self.parameters.scale),
            self.after.history.kinds,
        )
        return union([wanted, kinds.where(kinds.values == PURCHASE)]) if again else wanted

    def _evidence(self, ids: Array, name: str) -> Evidence:
        """A newcomer is an ordinary user without their events, which are only barred."""
        trustees = take(self.sample.trustees, ids)
        activity: Activity = self.parameters.activity(take(self.log, ids))
        factors, barred = self.fit.users[ids], activity.returned
        if name == NEWCOMER:
            barred = activity.events
            activity = self.parameters.activity(as_log(empty(len(ids)), np.zeros(0)))
            factors = weighted_sums(self.pulls.take(ids).l1_normalised(), self.fit.users)
        users = Users(activity, factors, trustees.voting(activity.items.sizes == 0), barred)
        return Evidence(users, self.items, self.votes)


def _joined(parts: Sequence[Examples]) -> Examples:
    names = {name for part in parts for name in part.signals}
    signals = {
        name: np.concatenate([p.signals.get(name, 0 * p.labels.values) for p in parts])
        for name in names
    }
    return Examples(stack([part.labels for part in parts]), signals)


def _dcg(labels: Csr, scores: Array) -> Array:
    best = topk.best_entries(labels.with_values(scores), len(DISCOUNTS))
    return best.sums(labels.values[best.columns] * DISCOUNTS[best.ranks])


def _ndcg(judged: Judged, scores: Array, novelty: float) -> Array:
    return _dcg(judged.examples.labels, scores - novelty * judged.log_popularity) / judged.ideal


def _novelty(ranker: Ranker, judged: Sequence[Judged]) -> float:
    """The most novelty whose loss of NDCG stays within half its own standard error."""
    scored = [(each, ranker.scores(each.examples.signals)) for each in judged if len(each.users)]
    tried = np.array(
        [
            np.concatenate([_ndcg(each, scores, novelty) for each, scores in scored])
            for novelty in NOVELTIES
        ]
    )
    changes = tried - tried[0]
    # Smooth curves through the grid, so that the choice does not jump from night to night.
    powers = np.column_stack([NOVELTIES, NOVELTIES**2])
    gain = powers @ np.linalg.lstsq(powers, changes.mean(axis=1), rcond=None)[0]
    error = changes.std(axis=1) / 2 / changes.shape[1] ** 0.5
    fine = np.linspace(0, NOVELTIES[-1], 101)
    margin = np.interp(fine, NOVELTIES, gain + error) - np.interp(fine, NOVELTIES, gain).max()
    return round(float(fine[margin >= 0].max()), 3)


def validation(judged: Sequence[Judged], novelty: float) -> dict[str, float]:
    """NDCG@10 on some of the users, of a second ranker that learns from the other users alone."""

    def held_out(users: Array) -> Array:
        return hash_random.uniform(users, stream=8) < HELD_OUT

    judged = [each for each in judged if len(each.users)]
    tested = held_out(np.concatenate([each.users for each in judged]))
    if min(tested.sum(), (~tested).sum()) < FEWEST_USERS:
        return {}
    ranker = learn(_joined([each.examples for each in judged]).of_users(~tested))
    ndcg = np.concatenate(
        [_ndcg(each, ranker.scores(each.examples.signals), novelty) for each in judged]
    )
    popular = np.concatenate([each.popular for each in judged])
    users = sum(int(held_out(each.asked).sum()) for each in judged)
    return {
        "ndcg": float(ndcg[tested].sum() / users),
        "ndcg_popular": float(popular[tested].sum() / users),
        "users": users,
    }
