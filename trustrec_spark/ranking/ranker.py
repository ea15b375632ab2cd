"""The ranker: fixed weights, plus a learned linear term and one hidden layer, under a softmax.

Boosted trees would take several times as long for each candidate, and their scores jump when the
data changes a little.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trustrec_spark.kernels import Array
from trustrec_spark.kernels.softmax import log_softmax, ramp, ramp_slope, squash
from trustrec_spark.kernels.sparse import Csr, offsets
from trustrec_spark.ranking.signals import Signals

# What tiny data gets, and what learning corrects.
FIXED = {
    "factors_share": 1.5,
    "together_all_share": 1.0,
    "ease_all_share": 1.0,
    "after_last_share": 0.5,
    "attributes_all_share": 0.5,
    "declared_share": 0.5,
    "reached_share": 0.25,
    "popular_share": 0.25,
    "own_share": 3.0,
    "own_cart": 1.0,
}
HIDDEN = 32
BATCH, EPOCHS, FEWEST_STEPS, MOST_STEPS = 64, 8, 200, 800  # a batch is that many users
RATE = 0.01
PENALTY = 20.0  # on squared weights, beside the users' summed loss
SCALE_ROWS = 50_000


class Examples(NamedTuple):
    """Users' candidates, with how much each was liked afterwards, and their signals."""

    labels: Csr
    signals: Signals

    def of_users(self, keep: Array) -> "Examples":
        entries = np.repeat(keep, self.labels.sizes)
        signals = {name: values[entries] for name, values in self.signals.items()}
        return Examples(self.labels.take(np.flatnonzero(keep)), signals)


class Ranker(NamedTuple):
    """`linear·x + output·ramp(hidden·x)`, where x is 1 and each signal, squashed by its scale.

    A signal is held within the range that learning saw.
    """

    names: Sequence[str] = ()
    scales: Array = np.zeros(0)
    ranges: Array = np.zeros((0, 2))
    linear: Array = np.zeros(1)
    hidden: Array = np.zeros((0, 1))
    output: Array = np.zeros(0)

    def scores(self, signals: Signals) -> Array:
        """Log probabilities, but for a constant for each user."""
        scores = fixed_scores(signals)
        if not self.names:
            return scores
        inputs = _squashed(signals, self.names, self.scales, len(scores))
        np.clip(inputs[1:], self.ranges[:, :1], self.ranges[:, 1:], out=inputs[1:])
        units = self.hidden @ inputs
        ramp(units.ravel())
        return scores + self.linear @ inputs + self.output @ units

    def as_text(self) -> str:
        numbers = {name: np.asarray(getattr(self, name)).tolist() for name in self._fields}
        return json.dumps(
            json.loads(json.dumps(numbers), parse_float=lambda x: float(f"{float(x):.6g}"))
        )

    @staticmethod
    def from_text(text: str) -> "Ranker":
        names, *numbers = json.loads(text).values()
        return Ranker(names, *(np.array(part, np.float32) for part in numbers))


def fixed_scores(signals: Signals) -> Array:
    terms = (np.float32(w) * np.minimum(signals[n], 1) for n, w in FIXED.items() if n in signals)
    return sum(terms, np.zeros_like(signals["factors"]))


def learn(examples: Examples) -> Ranker:
    """Minimise each user's cross-entropy by Adam. Every user needs a label above 0."""
    labels, signals = examples.labels.l1_normalised(), examples.signals
    some = slice(None, None, 1 + len(labels.values) // SCALE_ROWS)
    names = sorted(name for name, values in signals.items() if np.ptp(values[some]) > 0)
    sizes = (np.abs(signals[name][some]) for name in names)
    scales = np.array([np.median(size[size > 0]) for size in sizes], np.float32)
    inputs = _squashed(signals, names, scales, len(labels.values))
    ranges = np.column_stack([inputs[1:].min(axis=1), inputs[1:].max(axis=1)])
    centres, spreads = inputs[:, some].mean(axis=1), inputs[:, some].std(axis=1) + np.float32(0.1)
    centres[0], spreads[0] = 0, 1
    inputs -= centres[:, None]
    inputs /= spreads[:, None]
    weights = _descend(np.ascontiguousarray(inputs.T), fixed_scores(signals), labels)
    first, output = weights[:, :-1] / spreads, weights[1:, -1]
    first[:, 0] -= first @ centres
    return Ranker(names, scales, ranges, first[0], first[1:], output)


def _squashed(signals: Signals, names: Sequence[str], scales: Array, size: int) -> Array:
    inputs = np.zeros((1 + len(names), size), np.float32)
    inputs[0] = 1
    for row, name, scale in zip(inputs[1:], names, scales, strict=True):
        if name in signals:
            squash(signals[name], float(scale), row)
    return inputs


def _descend(inputs: Array, fixed: Array, labels: Csr) -> Array:
    """Row 0 is the linear term and the others are hidden units, with their outputs last."""
    random, users = np.random.default_rng(0), labels.height
    weights = random.normal(0, 0.1, (1 + HIDDEN, inputs.shape[1] + 1)).astype(np.float32)
    weights[0] = 0
    steps = int(np.clip(EPOCHS * users / BATCH, FEWEST_STEPS, MOST_STEPS))
    momentum, squares, mean = np.zeros((3, *weights.shape), np.float32)
    rounds = -(-steps * BATCH // users)
    turns = np.concatenate([random.permutation(users) for _ in range(rounds)])
    for step in range(1, steps + 1):
        batch = turns[(step - 1) * BATCH : step * BATCH]
        starts = offsets(labels.sizes[batch])
        rows = np.arange(starts[-1]) + np.repeat(
            labels.starts[batch] - starts[:-1], np.diff(starts)
        )
        slope = _gradient(weights, inputs[rows], fixed[rows], starts, labels.values[rows])
        slope = slope / len(batch) + np.float32(PENALTY / users) * weights
        momentum += 0.1 * (slope - momentum)
        squares += 0.01 * (slope**2 - squares)
        rate = (
            RATE * min(1, 2 - 2 * step / steps + 0.05) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        )
        weights -= rate * momentum / (np.sqrt(squares) + 1e-4)
        weights[np.abs(weights) < 1e-12] = 0  # a unit that dies out must not become denormal
        mean += (weights - mean) / max(1, step - steps // 2)
    return mean


def _gradient(weights: Array, inputs: Array, fixed: Array, starts: Array, labels: Array) -> Array:
    units, outputs = weights[:, :-1] @ inputs.T, weights[:, -1].copy()
    outputs[0] = 1
    ramp(units[1:].ravel())
    errors = np.exp(log_softmax(starts, fixed + outputs @ units)) - labels
    through = ramp_slope(units) * errors
    through[0] = errors
    slope = np.column_stack([(through @ inputs) * outputs[:, None], units @ errors])
    slope[0, -1] = 0
    return slope
