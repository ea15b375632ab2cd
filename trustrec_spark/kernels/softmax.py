"""The ranker's arithmetic over each user's candidates, which are consecutive."""

import numpy as np

from trustrec_spark.kernels import Array, compiled

BEND = 0.1


@compiled
def ramp(values: Array) -> None:
    """`(x + √(x² + BEND)) / 2` in place, a rounded `max(0, x)`.

    With a sharp corner, learning would turn a difference in rounding into other weights.
    """
    for n in range(len(values)):
        x = values[n]
        values[n] = (x + np.sqrt(x * x + np.float32(BEND))) * np.float32(0.5)


def ramp_slope(ramped: Array) -> Array:
    """The slope where the ramp has these values."""
    squares = ramped**2
    return squares / (squares + np.float32(BEND / 4))


@compiled
def squash(values: Array, scale: float, out: Array) -> None:
    """`sign(x)·log2(1 + |x| / scale)`, straight between powers of two, read off a float's bits."""
    factor, one, unit = np.float32(1 / scale), np.float32(1), np.float32(2.0**-23)
    for n in range(len(values)):
        bits = np.float32(one + abs(values[n]) * factor).view(np.int32)
        size = np.float32(np.int32(bits - np.int32(127 << 23))) * unit
        out[n] = size if values[n] >= 0 else -size


@compiled
def row_maxima(starts: Array, values: Array) -> Array:
    """Each row's largest value, and a little above 0 at least."""
    maxima = np.zeros(len(starts) - 1, np.float32)
    for row in range(len(maxima)):
        bits = np.int32(0)  # positive floats are in the order of their bits, and integers vectorise
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            bits = max(bits, np.float32(values[entry]).view(np.int32))
        maxima[row] = max(np.int32(bits).view(np.float32), np.float32(1e-20))
    return maxima


@compiled
def shares_of(starts: Array, values: Array, maxima: Array) -> Array:
    """Each value over its row's maximum, held between 0 and 1."""
    shares = np.zeros(len(values), np.float32)
    for row in range(len(maxima)):
        most = maxima[row]
        factor = np.float32(1) / most
        for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            shares[entry] = min(max(values[entry], np.float32(0)), most) * factor
    return shares


def log_totals(starts: Array, scores: Array) -> Array:
    """`log Σ exp` of each row, and 0 for an empty one."""
    sizes, totals = np.diff(starts), np.zeros(len(starts) - 1, scores.dtype)
    first, filled = starts[:-1][sizes > 0], sizes > 0
    largest = np.maximum.reduceat(scores, first)
    shifted = scores - np.repeat(largest, sizes[filled])
    totals[filled] = largest + np.log(np.add.reduceat(np.exp(shifted), first))
    return totals


def log_softmax(starts: Array, scores: Array) -> Array:
    return scores - np.repeat(log_totals(starts, scores), np.diff(starts))
