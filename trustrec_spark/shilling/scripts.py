"""Learn, without labels, how a script's profile differs from a person's.

A person's items hang together, and a script draws them independently. So a classifier is trained
on a sample of the real profiles, against profiles that scripts draw from the same catalogue.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from trustrec_spark.kernels import Array, hash_random
from trustrec_spark.kernels.sparse import Csr, index_of, weighted_sums

SAMPLE_USERS, SAMPLE_EVENTS = 40_000, 400_000  # at most, that the items are embedded from
LONGEST = 300  # a longer profile is judged by this many of its items
EXAMPLES = 3000  # of each kind, that the classifier is trained on
FEWEST_PROFILES = 100  # with fewer, nothing is learned and every profile gets even odds
FOLDS = 3
DIMENSIONS = (0, 4, 16, 48)  # coherence is measured between each two of these
DAMPING = 10  # added to each degree, so that a few rare items do not get a dimension of their own
HIDDEN = 96
STRONG_PENALTY, WEAK_PENALTY = (
    100,
    2,
)  # ridge penalties: with the fakes among the examples, and without suspects
UNUSUAL = 0.15  # the share of the events whose users count as scripted, and as obscure


class ProfileSample(NamedTuple):
    users: Array
    profiles: Csr  # thinned
    suspects: Array


@dataclass(frozen=True)
class ItemEmbedding:
    """Vectors for the items that enough of the sample has."""

    row: Array  # of each item; -1 for the others
    vectors: Array

    @classmethod
    def fit(cls, profiles: Csr, items: int) -> "ItemEmbedding":
        """Singular vectors of the normalised who-has-what matrix, by subspace iteration.

        They are centred and whitened by popularity, so that items drawn by it sum to noise.
        """
        counts = np.bincount(profiles.columns, minlength=items)
        known = np.flatnonzero(counts > 1)
        row, counts = index_of(known, items), counts[known]
        kept = profiles.renumbered(row)
        scale = (counts + DAMPING) ** -0.5
        values = scale[kept.columns] * (kept.sizes + DAMPING)[kept.row_of_entry] ** -0.5
        matrix = kept._replace(values=values).as_scipy(len(known))
        basis = np.random.default_rng(0).standard_normal((kept.height, DIMENSIONS[-1] + 8))
        for _ in range(4):
            basis = matrix @ (matrix.T @ basis)
            squares, axes = np.linalg.eigh(basis.T @ basis)
            basis = basis @ (axes / np.sqrt(np.maximum(squares, 0) + 1e-9))
        vectors = matrix.T @ basis
        axes = np.linalg.eigh(vectors.T @ vectors)[1][:, ::-1]
        vectors = vectors @ axes[:, 1 : DIMENSIONS[-1] + 1] * scale[:, None]  # 0 is popularity
        weights = counts / max(counts.sum(), 1)
        vectors -= weights @ vectors
        return cls(row, (vectors / np.sqrt(weights @ vectors**2 + 1e-12)).astype(np.float32))

    def coherence(self, profiles: Csr) -> Array:
        """`(|Σv|² − Σ|v|²) / n` in each band of dimensions and in all, and the mean of `|v|²`."""
        known, sizes = profiles.renumbered(self.row), np.maximum(profiles.sizes, 1)[:, None]

        def squares(vectors: Array) -> Array:
            bands = [vectors[:, first:last] for first, last in pairwise(DIMENSIONS)]
            return np.column_stack([np.square(band).sum(axis=1) for band in bands])

        alone = weighted_sums(known, squares(self.vectors)) / sizes
        together = squares(weighted_sums(known, self.vectors)) / sizes
        bands = (together - alone) / np.sqrt(2 * np.diff(DIMENSIONS))
        return np.arcsinh(np.column_stack([bands, bands.sum(axis=1), alone.sum(axis=1)]))


class Classifier(NamedTuple):
    """Ridge logistic regression on the features and on random rectified sums of them."""

    low: Array
    high: Array
    mean: Array
    sd: Array
    weights: Array

    @classmethod
    def fit(cls, people: Array, scripts: Array, penalty: float) -> "Classifier":
        both = np.vstack([people, scripts])
        scaling = both.min(axis=0), both.max(axis=0), both.mean(axis=0), both.std(axis=0) + 1e-3
        design = cls(*scaling, np.zeros(0)).expand(both)
        scripted = np.arange(len(both)) >= len(people)
        weights, ridge = np.zeros(design.shape[1]), penalty * np.eye(design.shape[1])
        for _ in range(8):  # Newton's method
            chance = expit(design @ weights)
            scaled = design * np.sqrt(chance * (1 - chance))[:, None]
            gradient = design.T @ (chance - scripted) + penalty * weights
            weights -= np.linalg.solve(scaled.T @ scaled + ridge, gradient)
        weights[0] += np.log(len(people) / len(scripts))
        return cls(*scaling, weights)

    def expand(self, features: Array) -> Array:
        standard = (features.clip(self.low, self.high) - self.mean) / self.sd
        random, shape = np.random.default_rng(0), (len(self.mean), HIDDEN)
        mixing = random.normal(0, 0.5, shape) * (random.random(shape) < 0.2)
        hidden = np.maximum(standard @ mixing + random.normal(0, 0.7, HIDDEN), 0)
        return np.column_stack([np.ones(len(standard)), standard, hidden])

    def log_odds(self, features: Array) -> Array:
        return self.expand(features) @ self.weights


@dataclass(frozen=True)
class ScriptModel:
    """It reads `thinned` profiles, each with the embedding that was made without its fold."""

    counts: Array  # 0 for an item that is passed over
    embeddings: Sequence[ItemEmbedding] = ()
    classifier: Classifier | None = None
    usual: tuple[float, ...] = (np.inf,) * 3  # the highest `_scores` that are not UNUSUAL

    def log_odds(self, profiles: Csr, users: Array) -> Array:
        """That a script made each profile, and not a person. 0 for an empty one."""
        odds, folds = np.zeros(profiles.height), _fold(users)
        if self.classifier is None:
            return odds
        profiles = profiles.where((self.counts > 0)[profiles.columns])
        for fold, embedding in enumerate(self.embeddings):
            rows = np.flatnonzero((folds == fold) & (profiles.sizes > 0))
            described = _describe(profiles.take(rows), embedding, self.counts, own=1)
            odds[rows] = self.classifier.log_odds(described)
        return odds.round(3)

    def unusual(self, profiles: Csr, odds: Array) -> Array:
        """Whether each profile is among the most scripted, the most obscure, and the least so.

        Many fakes of one kind lower their own log odds a lot, but their rank far less. Obscurity
        owes nothing to the classifier, so no number of fakes can spoil it.
        """
        return _scores(profiles, odds, self.counts) > self.usual


def learn(sample: ProfileSample, counts: Array, earlier: ScriptModel | None = None) -> ScriptModel:
    """From a sample of the users in a random order, and every item's number of events.

    Fakes among the examples of people teach the classifier that their kind is human, so suspects
    are no examples. They stay in the `earlier` embeddings, where a real community is coherent.
    """
    users, profiles, suspects = sample
    counts = counts * (earlier.counts > 0 if earlier else ~_in_lockstep(profiles, len(counts)))
    profiles, folds = profiles.where(counts[profiles.columns] > 0), _fold(users)
    examples = (profiles.sizes > 0) & ~suspects
    if examples.sum() < FEWEST_PROFILES:
        return ScriptModel(counts)
    embeddings = (earlier and earlier.embeddings) or [
        ItemEmbedding.fit(profiles.take(np.flatnonzero(folds != fold)), len(counts))
        for fold in range(FOLDS)
    ]
    random, people, scripts = np.random.default_rng(0), [], []
    for fold, embedding in enumerate(embeddings):
        rows = np.flatnonzero(examples & (folds == fold))
        turn = random.random(len(rows)) / profiles.sizes[rows]  # light users must not fill the room
        real = profiles.take(rows[np.argsort(turn)[: EXAMPLES // FOLDS]])
        drawn = draw(np.resize(real.sizes, EXAMPLES // FOLDS).clip(1), counts, random)
        people.append(_describe(real, embedding, counts, own=1))
        # Some scripts know items that nobody has yet, so an item of one's own proves little.
        new = random.random(drawn.height) < 0.2
        for own in (0, 1):
            scripts += [_describe(drawn.take(np.flatnonzero(new == own)), embedding, counts, own)]
    classifier = Classifier.fit(
        np.vstack(people), np.vstack(scripts), WEAK_PENALTY if earlier else STRONG_PENALTY
    )
    model = ScriptModel(counts, embeddings, classifier)
    if earlier:
        return model
    scores = _scores(profiles, model.log_odds(profiles, users), counts)[profiles.row_of_entry]
    return replace(model, usual=tuple(np.quantile(scores, 1 - UNUSUAL, axis=0)))


def thinned(profiles: Csr) -> Csr:
    """Who has what, as ones, with at most LONGEST evenly spaced items for each user."""
    if profiles.sizes.max(initial=0) > LONGEST:
        stride = np.repeat(-(-profiles.sizes // LONGEST), profiles.sizes)
        profiles = profiles.where(profiles.ranks % stride == 0)
    return profiles.as_ones()


def draw(lengths: Array, counts: Array, random: np.random.Generator) -> Csr:
    """Scripts' profiles: items by `popularity^a`, from the whole catalogue or a top part of it."""
    ranked = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    items, scripts = len(ranked), len(lengths)
    power = random.choice([0, 0, 0.5, 1, 1], scripts)
    smallest = np.clip(lengths, min(30, items), items)
    pool = (smallest * (items / smallest) ** random.random(scripts) ** 2).astype(int)
    pool[random.random(scripts) < 0.5 + 0.2 * power] = items

    rows = np.repeat(np.arange(scripts), 3 * lengths + 2)  # more than enough, since draws repeat
    ranks = np.zeros(len(rows), int)
    for a in np.unique(power):
        mass, here = np.cumsum(counts[ranked] ** a), power[rows] == a
        ranks[here] = np.searchsorted(mass, random.random(here.sum()) * mass[pool[rows[here]] - 1])
    # Half begin with a few targets, which have any rank.
    turn = np.arange(len(rows)) - np.searchsorted(rows, np.arange(scripts))[rows]
    aiming = turn < np.minimum(random.integers(-3, 5, scripts), lengths // 3)[rows]
    ranks[aiming] = (items ** random.random(aiming.sum())).astype(int) - 1
    first = np.sort(np.unique(rows * items + ranks, return_index=True)[1])
    starts = np.searchsorted(rows[first], np.arange(scripts + 1))
    drawn = Csr(starts, ranked[ranks[first]].astype(np.int32), first).as_ones()
    return drawn.where(drawn.ranks < lengths[drawn.row_of_entry])


def _fold(users: Array) -> Array:
    return hash_random.hashes(users, stream=3) % FOLDS


def _scores(profiles: Csr, odds: Array, counts: Array) -> Array:
    """The log odds, and ∓ the mean log audience of the items that are not passed over."""
    sums = weighted_sums(profiles, np.column_stack([np.log(counts.clip(1)), counts > 0]))
    log_audience = sums[:, 0] / np.where(sums[:, 1] > 0, sums[:, 1], np.nan)
    return np.column_stack([odds, -log_audience, log_audience])


def _in_lockstep(sample: Csr, items: int) -> Array:
    """The items that share most of a modest audience with another item, by MinHash.

    An attack's several targets do, and would make each of its profiles look coherent.
    """
    raters = sample.transposed(items)
    modest = np.flatnonzero((raters.sizes >= 10) & (raters.sizes < 0.2 * sample.height))
    raters, found = raters.take(modest), np.zeros(items, bool)
    if len(modest):
        hashes = np.random.default_rng(0).random((sample.height, 32), np.float32)
        least = np.minimum.reduceat(hashes[raters.columns], raters.starts[:-1])
        for first in range(0, 32, 2):
            order = np.lexsort(least.T[first : first + 2])
            alike = (least[order[1:]] == least[order[:-1]]).mean(axis=1) > 0.5
            found[modest[np.r_[order[1:][alike], order[:-1][alike]]]] = True
    return found


def _describe(profiles: Csr, embedding: ItemEmbedding, counts: Array, own: int) -> Array:
    """Coherence, length and popularity. `own` is 1 where the counts include the profile itself."""
    others, sizes = np.maximum(counts - own, 0), profiles.sizes[:, None]
    ranks = 20 * 2 ** np.arange(12)
    floors = np.sort(counts)[::-1][ranks[ranks < np.count_nonzero(counts)]]
    tiers = others[:, None] < np.append(floors, 1)  # outside the top 20, 40, ...; nobody else's
    log_audience = np.log1p(others)
    sums = weighted_sums(profiles, np.column_stack([log_audience, log_audience**2, tiers]))
    mean, square, outside = sums[:, :1] / sizes, sums[:, 1:2] / sizes, sums[:, 2:]
    spread = np.sqrt(np.maximum(square - mean**2, 0))
    popularity = [mean, spread, outside / sizes, np.log1p(outside)]
    return np.column_stack([embedding.coherence(profiles), np.log(sizes), *popularity])
