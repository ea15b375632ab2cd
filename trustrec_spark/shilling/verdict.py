"""Which surges are attacks, and which of their raters are fakes."""

from typing import NamedTuple

import numpy as np

from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.shilling.signs import ProfileEvidence

ODDS = np.arange(-4, 4.1, 0.25)  # an account's log odds are rounded to the nearest of these
FAKE_SHARES = np.arange(1, 20) / 20
TO_ACCUSE = 20  # log likelihood, beyond what chance gives some item


class Verdict(NamedTuple):
    """Of each surge."""

    kind: Array  # the column of `ProfileEvidence.odds` that speaks most against it
    share: Array  # of fakes among its raters
    gain: Array  # the log likelihood of that share, beyond chance

    @classmethod
    def fit(cls, histograms: Array, covered: Array, chance: float) -> "Verdict":
        """Estimate the share π of fakes among a surge's raters, by `Σ ln(1 − π + π·odds)`.

        People's odds average 1, so a crowd of any size gains nothing from a π above 0. An item's
        real audience can be a little odd as a whole, though, so each rater costs 1 − π.
        """
        gains = histograms @ np.log1p(FAKE_SHARES * np.expm1(ODDS)[:, None])
        kind = gains.max(axis=2).argmax(axis=1)
        gains, raters = gains[np.arange(len(kind)), kind], histograms[:, 0].sum(axis=1)
        share = FAKE_SHARES[gains.argmax(axis=1)]
        return cls(kind, share, covered * (gains.max(axis=1) - raters * (1 - share)) - chance)

    @classmethod
    def of_nobody(cls, surges: int) -> "Verdict":
        return cls(np.zeros(surges, int), np.full(surges, 0.5), np.zeros(surges))

    @property
    def doubted(self) -> Array:
        """Its raters look made, though perhaps not clearly enough to accuse them."""
        return self.gain > 0

    @property
    def attacks(self) -> Array:
        return self.gain > TO_ACCUSE

    def histograms(self, raters: Csr, evidence: ProfileEvidence) -> Array:
        """Surge × kind of evidence × ODDS: its raters, but for the fakes of an earlier surge."""
        first = self.first_attack(raters, evidence)[raters.row_of_entry]
        raters = raters.where((first < 0) | (raters.columns <= first))
        counts = np.zeros((len(self.kind), evidence.odds.shape[1], len(ODDS)), np.int64)
        for kind, odds in enumerate(evidence.odds.T):
            nearest = np.digitize(odds[raters.row_of_entry], (ODDS[1:] + ODDS[:-1]) / 2)
            np.add.at(counts[:, kind], (raters.columns, nearest), 1)
        return counts

    def made(self, raters: Csr, evidence: ProfileEvidence) -> Array:
        """Whether each rater of a doubted surge is more likely fake than not."""
        users, surges = raters.row_of_entry, raters.columns
        likely = evidence.odds[users, self.kind[surges]] > np.log(1 / self.share - 1)[surges]
        return likely & self.doubted[surges] & evidence.any_items[users]

    def first_attack(self, raters: Csr, evidence: ProfileEvidence) -> Array:
        """The first attack in which each user is a fake, or -1."""
        fakes = raters.where(self.made(raters, evidence) & self.attacks[raters.columns])
        first = np.full(raters.height, -1)
        first[fakes.sizes > 0] = fakes.columns[fakes.ranks == 0]
        return first
