"""The one scorer, behind validation, lists, repeat purchases and audiences."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trustrec_spark.items.catalogue import Catalogue
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.softmax import log_totals
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.ranking.ranker import Ranker
from trustrec_spark.ranking.signals import Evidence, Signals
from trustrec_spark.schemas import ModelFacts

# The rankers: for items that a user has not had, for those and their own, and for newcomers.
UNSEEN, AGAIN, NEWCOMER = "unseen", "again", "newcomer"
# Their novelties' names in `ModelFacts.chosen`. None is chosen for newcomers.
NOVELTY_KEYS = {UNSEEN: "novelty", AGAIN: "novelty_again", NEWCOMER: "novelty_newcomer"}


class Yardstick(NamedTuple):
    """What each user's candidates set: the best value of each signal, and the odds of them all."""

    best: dict[str, Array]
    log_total: Array
    again: bool

    def scores(self, at: Csr, log_odds: Array) -> Csr:
        return at.with_values(np.exp(np.minimum(log_odds - np.repeat(self.log_total, at.sizes), 0)))


@dataclass(frozen=True)
class Scorer:
    rankers: Mapping[str, Ranker]
    novelties: Mapping[str, float]  # for each ranker

    @staticmethod
    def of(model: ModelFacts, novelty: float | None = None) -> "Scorer":
        """Unless it is given, a ranker has the novelty that its own validation chose, or none."""
        rankers = {name: Ranker.from_text(text) for name, text in model.rankers.items()}
        chosen = {name: model.chosen.get(key, 0.0) for name, key in NOVELTY_KEYS.items()}
        return Scorer(rankers, chosen if novelty is None else dict.fromkeys(chosen, novelty))

    def score(self, evidence: Evidence, at: Csr, again: bool) -> Csr:
        """Each candidate's chance of being the user's next item, were it one of these."""
        return self.score_candidates(evidence, at, again)[0]

    def score_candidates(self, evidence: Evidence, at: Csr, again: bool) -> tuple[Csr, Yardstick]:
        """`score`, with what puts other items on the same scale."""
        best: dict[str, Array] = {}
        log_odds = self._log_odds(evidence, at, evidence.signals(at, best), again)
        yardstick = Yardstick(best, log_totals(at.starts, log_odds), again)
        return yardstick.scores(at, log_odds), yardstick

    def score_others(self, evidence: Evidence, at: Csr, yardstick: Yardstick) -> Csr:
        """No score depends on which other items are asked about."""
        signals = evidence.signals(at, yardstick.best)
        return yardstick.scores(at, self._log_odds(evidence, at, signals, yardstick.again))

    def _log_odds(self, evidence: Evidence, at: Csr, signals: Signals, again: bool) -> Array:
        newcomer = np.repeat(evidence.users.newcomer, at.sizes)
        known = log_popularity(evidence.items, at)
        scores = self._scores(AGAIN if again and AGAIN in self.rankers else UNSEEN, signals, known)
        if newcomer.any():
            theirs = {name: values[newcomer] for name, values in signals.items()}
            scores[newcomer] = self._scores(NEWCOMER, theirs, known[newcomer])
        return scores

    def _scores(self, name: str, signals: Signals, known: Array) -> Array:
        ranker = self.rankers.get(name, Ranker())
        return ranker.scores(signals) - np.float32(self.novelties[name]) * known


def log_popularity(items: Catalogue, at: Csr) -> Array:
    """What `lists.novelty` is the weight of."""
    return np.log1p(items.popularity.recent[at.columns])
