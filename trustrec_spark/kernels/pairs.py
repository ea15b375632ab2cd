"""The one pair-statistics kernel: sums over two users' common items, and every measure from them.

It runs on given pairs, and as a search for each user's best among those who share an item.
F and I number the equations of FST-CF and IT-PMF. An undefined measure is 0.
"""

from typing import NamedTuple

import numpy as np

from trustrec_spark.kernels import Array, Number, compiled, inlined
from trustrec_spark.kernels.sparse import Rows
from trustrec_spark.kernels.topk import offer

MEASURES = (
    *("common", "successes", "jaccard", "cosine", "pearson", "cotrust", "ris"),
    *("jmsd", "pre", "success", "ptrust", "group", "implicit"),
)
# A profile is these numbers about one user, followed by their group memberships at unit length.
SIZE, MEAN, VARIANCE, NORM, RARE_SIZE, RARE_NORM, BIAS, CREDIBILITY, GROUPS = range(9)
_COMMON, _AGREED, _DOT, _GAP, _CROSS, _OWN, _OTHER, _RARE, _RARE_CROSS, _SUMS = range(10)
TOLERANCE = 1e-6
CREDIBILITY_PRIOR = 5  # ratings' worth of the neutral credibility, 0.5


class Terms(NamedTuple):
    """The constants in the measures."""

    span: float  # of the rating scale
    beta: float  # PTrust's share of implicit trust
    fewest_rare: int  # common rare items, below which RIS is 0


def profiles(ratings: Rows, item_means: Array, rare: Array, span: float) -> Array:
    """Each user's profile, without memberships.

    Credibility is 1 − 2·|rating − item mean| / span, at least 0, averaged and shrunk toward 0.5.
    """
    sizes, values, is_rare = ratings.sizes, ratings.values, rare[ratings.columns]
    counts = np.maximum(sizes, 1)
    table = np.zeros((ratings.height, GROUPS), np.float32)
    table[:, SIZE], table[:, MEAN] = sizes, ratings.sums(values) / counts
    squares = (values - np.repeat(table[:, MEAN], sizes)) ** 2
    table[:, VARIANCE] = ratings.sums(squares) / counts
    table[:, NORM] = np.sqrt(ratings.sums(values**2))
    table[:, RARE_SIZE] = ratings.sums(is_rare)
    table[:, RARE_NORM] = np.sqrt(ratings.sums(squares * is_rare))
    deviations = values - item_means[ratings.columns]
    table[:, BIAS] = ratings.sums(deviations) / counts
    closeness = ratings.sums(np.maximum(1 - 2 * np.abs(deviations) / span, 0))
    table[:, CREDIBILITY] = (closeness + CREDIBILITY_PRIOR / 2) / (sizes + CREDIBILITY_PRIOR)
    return table


@compiled
def measure_pairs(
    pairs: Rows, own: Rows, a: Array, others: Rows, b: Array, rare: Array, terms: Terms
) -> Array:
    """All MEASURES for each entry of `pairs`, from a row of `own` to a row of `others`.

    `a` and `b` are the profiles of those rows.
    """
    result = np.zeros((len(pairs.columns), len(MEASURES)), np.float32)
    mine, sums = np.full(len(rare), np.nan, np.float32), np.zeros((1, _SUMS), np.float32)
    for u in range(len(a)):
        for entry in range(own.starts[u], own.starts[u + 1]):
            mine[own.columns[entry]] = own.values[entry]
        for pair in range(pairs.starts[u], pairs.starts[u + 1]):
            v = pairs.columns[pair]
            sums.fill(0)
            for entry in range(others.starts[v], others.starts[v + 1]):
                item = others.columns[entry]
                if not np.isnan(mine[item]):
                    theirs = others.values[entry]
                    _add(sums, 0, mine[item], a[u, MEAN], theirs, b[v, MEAN], rare[item])
            for code in range(len(MEASURES)):
                result[pair, code] = _measure(code, sums, 0, a, u, b, v, terms)
        for entry in range(own.starts[u], own.starts[u + 1]):
            mine[own.columns[entry]] = np.nan
    return result


@compiled
def search(
    own: Rows,
    a: Array,
    raters: Rows,
    b: Array,
    b_ids: Array,
    barred: Rows,
    rare: Array,
    terms: Terms,
    codes: Array,
    ids: Array,
    scores: Array,
) -> None:
    """Fill the heaps `[measure, user]` with the best positive scores among fellow raters.

    `raters` has a row per item. Its columns, and those of `barred`, are rows of `b`.
    """
    met, sums = np.empty(len(b) + 1, np.uint32), np.zeros((len(b), _SUMS), np.float32)
    for u in range(len(a)):
        count = 0
        for entry in range(own.starts[u], own.starts[u + 1]):
            item, rating, mean = own.columns[entry], own.values[entry], a[u, MEAN]
            for other in range(np.uint64(raters.starts[item]), np.uint64(raters.starts[item + 1])):
                v: Number = np.uint32(raters.columns[other])
                met[count] = v
                count += sums[v, _COMMON] == 0
                _add(sums, v, rating, mean, raters.values[other], b[v, MEAN], rare[item])
        for entry in range(barred.starts[u], barred.starts[u + 1]):
            sums[barred.columns[entry], _COMMON] = 0
        for m in range(len(codes)):
            code, kept, kept_scores = codes[m], ids[m, u], scores[m, u]
            for n in range(count):
                v = met[n]
                if _ceiling(code, sums, v, a, u, b, terms) >= max(kept_scores[0], 1e-30):
                    score = np.float32(_measure(code, sums, v, a, u, b, v, terms))
                    if score > 0 and score >= kept_scores[0]:
                        offer(kept, kept_scores, b_ids[v], score)
        for n in range(count):
            for k in range(_SUMS):
                sums[met[n], k] = 0


@inlined
def _ceiling(code: int, sums: Array, v: int, a: Array, u: int, b: Array, terms: Terms) -> float:
    """A cheap bound on a measure, which spares most candidates the full formula."""
    if sums[v, _COMMON] == 0 or (code == 6 and sums[v, _RARE] < terms.fewest_rare):
        return 0.0
    if code == 12:
        most = terms.beta * sums[v, _COMMON] / max(a[u, SIZE], b[v, SIZE])
        return most + (1 - terms.beta) * _group(a, u, b, v) + TOLERANCE
    return np.inf


@inlined
def _add(
    sums: Array, n: int, mine: float, my_mean: float, theirs: float, their_mean: float, rare: bool
) -> None:
    own, other = mine - my_mean, theirs - their_mean
    sums[n, _COMMON] += np.float32(1)
    sums[n, _AGREED] += np.float32((own >= -TOLERANCE) == (other >= -TOLERANCE))
    sums[n, _DOT] += mine * theirs
    sums[n, _GAP] += (mine - theirs) * (mine - theirs)
    sums[n, _CROSS] += own * other
    sums[n, _OWN] += own * own
    sums[n, _OTHER] += other * other
    if rare:
        sums[n, _RARE] += np.float32(1)
        sums[n, _RARE_CROSS] += own * other


@inlined
def _measure(
    code: int, sums: Array, n: int, a: Array, u: int, b: Array, v: int, terms: Terms
) -> float:
    """The measure at position `code` in MEASURES."""
    common = sums[n, _COMMON]
    jaccard = _ratio(common, a[u, SIZE] + b[v, SIZE] - common)
    if code <= 2:
        return common if code == 0 else sums[n, _AGREED] if code == 1 else jaccard
    if code == 3:
        return _ratio(sums[n, _DOT], a[u, NORM] * b[v, NORM])
    if code <= 5:
        pearson = _ratio(sums[n, _CROSS], np.sqrt(sums[n, _OWN] * sums[n, _OTHER]))  # F14
        return pearson if code == 4 else _ratio(common, a[u, SIZE]) * pearson  # F15
    if code == 6:
        both = sums[n, _RARE]
        if both < terms.fewest_rare:
            return 0.0
        overlap = _ratio(both, a[u, RARE_SIZE] + b[v, RARE_SIZE] - both)
        return overlap * _ratio(sums[n, _RARE_CROSS], a[u, RARE_NORM] * b[v, RARE_NORM])  # F7
    jmsd = jaccard * max(0.0, 1 - _ratio(sums[n, _GAP], common * terms.span**2))  # I10
    success = _ratio(sums[n, _AGREED], common)  # I12
    pre = _preference(abs(a[u, MEAN] - b[v, MEAN]), abs(a[u, VARIANCE] - b[v, VARIANCE]))
    ptrust = jmsd * pre * success  # I9
    if code <= 10:
        return jmsd if code == 7 else pre if code == 8 else success if code == 9 else ptrust
    group = _group(a, u, b, v)
    return group if code == 11 else terms.beta * ptrust + (1 - terms.beta) * group  # I14


@inlined
def _group(a: Array, u: int, b: Array, v: int) -> Number:
    """In-group membership (I13)."""
    cosine = np.float32(0)
    for k in range(GROUPS, a.shape[1]):
        cosine += a[u, k] * b[v, k]
    return cosine


@inlined
def _preference(mean_gap: float, variance_gap: float) -> float:
    """Pre (I11)."""
    if mean_gap < TOLERANCE <= variance_gap:
        return np.exp(-(mean_gap + 1) * variance_gap)
    if variance_gap < TOLERANCE <= mean_gap:
        return np.exp(-mean_gap * (variance_gap + 1))
    return np.exp(-mean_gap * variance_gap)


@inlined
def _ratio(above: float, below: float) -> float:
    """Rounding must not give a sign to a sum that cancels, since F18 turns on that sign."""
    return above / below if below > 1e-10 and abs(above) > TOLERANCE * below else 0.0
