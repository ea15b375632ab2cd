"""The one scorer, behind validation, lists, repeat purchases and audiences."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from trustrec_spark.kernels import Array
from trustrec_spark.kernels.softmax import log_softmax
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.models.catalogue import Catalogue
from trustrec_spark.models.ranker import Ranker
from trustrec_spark.models.signals import Evidence, Signals
from trustrec_spark.schemas import ModelFacts

# The rankers: for items that a user has not had, for those and their own, and for newcomers.
UNSEEN, AGAIN, NEWCOMER = "unseen", "again", "newcomer"
# Their novelties' names in `ModelFacts.chosen`. None is chosen for newcomers.
NOVELTY_KEYS = {UNSEEN: "novelty", AGAIN: "novelty_again", NEWCOMER: "novelty_newcomer"}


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
        signals, newcomer = evidence.signals(at), np.repeat(evidence.users.newcomer, at.sizes)
        known = fame(evidence.items, at)
        scores = self._scores(AGAIN if again and AGAIN in self.rankers else UNSEEN, signals, known)
        if newcomer.any():
            theirs = {name: values[newcomer] for name, values in signals.items()}
            scores[newcomer] = self._scores(NEWCOMER, theirs, known[newcomer])
        return at.with_values(np.exp(log_softmax(at.starts, scores)))

    def _scores(self, name: str, signals: Signals, known: Array) -> Array:
        ranker = self.rankers.get(name, Ranker())
        return ranker.scores(signals) - np.float32(self.novelties[name]) * known


def fame(items: Catalogue, at: Csr) -> Array:
    """What `lists.novelty` is the weight of."""
    return np.log1p(items.popularity.recent[at.columns])
