"""Which items owe their audience to accounts that bear one sign?

Every sign is has_sign by many real users too, so an item is compared with its peers: the items that
have about as many raters without the sign.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import kl_div, lambertw

from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr, from_entries
from trustrec_spark.schemas import DataFacts

EDGES = (0.1, 0.25, 0.75, 0.9)  # of the five bands of ratings, as shares of the scale
ANY, BOTTOM, LOW, TOP, BANDS = 0, 1, 2, len(EDGES) + 1, len(EDGES) + 2
UNANIMOUS = 0.9
PEERS, PEER_QUANTILE = 20, 0.9  # peers on either side, and how high a share is normal among them
FEWEST, RATIO = 5, 3  # bearers, and their ratio to the expected number
LARGE_RATIO, LARGE_SURPRISE = 5, 6


class Surges(NamedTuple):
    """They are in the order of their surprise times their share of the item's audience."""

    items: Array
    bands: Array
    signs: Array  # surge × sign: whether it passes the test
    large: Array  # likewise, whether the bearers are so many that they are capped
    unnoticed: Array  # likewise, the most bearers that would not be

    def raters(self, rows: Csr, has_sign: Array, items: int) -> Csr:
        """From `banded` rows, the surges that each user is in: 1 with one of its signs, else 0."""
        by_item = from_entries(self.items, np.arange(len(self.items)), self.bands, items)
        named = rows.where((by_item.sizes > 0)[rows.columns])
        found = by_item.take(named.columns)
        in_band = found.values == named.values[found.row_of_entry]
        found = found.where(in_band | (found.values == ANY))
        users = named.row_of_entry[found.row_of_entry]
        bears = (has_sign[users] & self.signs[found.columns]).sum(axis=1) > 0
        return from_entries(users, found.columns, bears, rows.height)


def banded(ratings: Csr, facts: DataFacts) -> Csr:
    """Each rating's band from 1 on, or ANY without one. An edge belongs to its outer side."""
    low, high = facts.scale
    edges = low + (high - low) * (EDGES + np.array([1, 1, -1, -1]) * 1e-5)
    bands = np.zeros(len(ratings.values), np.int8)
    for edge in (-np.inf, *edges) if facts.explicit else ():  # a quantity shows no aim
        bands += ratings.values >= edge
    return ratings._replace(values=bands)


def tally(rows: Csr, signs: Array, items: int) -> Array:
    """Item × band × sign: the events of its bearers, and in a last column those of everyone."""
    cells = Csr(rows.starts, rows.columns * BANDS + rows.values, np.ones_like(rows.columns))
    counted = np.column_stack([signs, np.ones(rows.height, bool)]).astype(np.int32)
    counts = (cells.as_scipy(items * BANDS).T @ counted).reshape(items, BANDS, -1)
    counts[:, ANY] = counts.sum(axis=1)
    return counts


def find(counts: Array, chance: float) -> Surges:
    """The surges in a `tally`: k bearers for E expected, and `k·ln(k/E) − k + E > chance`.

    Ratings sharpen the test. It is also made at each end of the scale, where a nuke on a popular
    item stands out, and a surge that is nearly all in one band is taken to be that band's.
    """
    items = np.flatnonzero(counts[:, ANY, -1])
    bearers, raters = counts[items, :, :-1], counts[items, :, -1:]
    expected, ceiling = np.full((2, *bearers.shape), np.inf, np.float32)
    for band, sign in product((ANY, BOTTOM, TOP), range(bearers.shape[2])):
        found = _expected(bearers[:, band, sign], raters[:, band, 0])
        expected[:, band, sign], ceiling[:, band, sign] = found
    rows, bands = np.nonzero((bearers >= RATIO * expected).any(axis=2))
    k, expected, others = (
        bearers[rows, bands],
        expected[rows, bands],
        (raters - bearers)[rows, bands],
    )
    surprise = np.where(k >= RATIO * expected, kl_div(k, np.minimum(expected, k)), 0) - chance
    large = k > _unnoticed(expected, others, chance)
    unnoticed = _unnoticed(ceiling[rows, bands], others, chance)
    by_band = bearers[rows, :, surprise.argmax(axis=1)]
    agreed = by_band >= UNANIMOUS * by_band[:, :1]
    bands = np.where(bands == ANY, (agreed * np.arange(BANDS)).max(axis=1), bands)
    pull = (surprise.clip(0) * k).max(axis=1) / counts[items[rows], ANY, -1]
    order = np.argsort(-pull, kind="stable")[: np.count_nonzero(pull)]
    passed = surprise[order] > 0
    return Surges(items[rows[order]], bands[order], passed, large[order], unnoticed[order])


def _unnoticed(expected: Array, others: Array, chance: float) -> Array:
    """The most bearers that are no large surge: not most raters, or not far enough above E."""
    tested = np.isfinite(expected)
    e = np.where(tested, expected, 1).astype(float)
    # The k at which `k·ln(k/E) − k + E` reaches the bar.
    surprising = e * np.exp(1 + lambertw((chance + LARGE_SURPRISE - e) / (np.e * e)).real)
    most = np.max([surprising, LARGE_RATIO * e, others, np.full_like(e, FEWEST - 1)], axis=0)
    return np.where(tested, np.floor(most), np.inf)


def _expected(bearers: Array, raters: Array) -> tuple[Array, Array]:
    """The bearers of a sign that each item's peers lead one to expect; infinite with too few.

    Peers are noisy, so that number can fall as an item gains raters. The second result cannot:
    it takes the highest odds that the peers of any smaller item have.
    """
    others = raters - bearers + 1
    odds, overall = bearers / others, bearers.sum() / (raters.sum() - bearers.sum() + 1)
    # Where most events bear a sign, as where links are few, an item can lack others by chance.
    tested = (bearers >= FEWEST) & (odds >= RATIO * overall) & (overall <= RATIO)
    if not tested.any():
        return np.full(len(bearers), np.inf), np.full(len(bearers), np.inf)

    def among_peers(sizes: Array, wanted: Array, quantile: float, least: int = 0) -> Array:
        """By size, a quantile of the odds of the items around that size. 0 where not `wanted`."""
        order, usual = np.argsort(sizes, kind="stable"), np.zeros(sizes.max() + 1)
        order = order[sizes[order] >= least]
        ordered, theirs = sizes[order], odds[order]
        for size in np.unique(sizes[wanted]):
            first, last = np.searchsorted(ordered, np.array([size, size + 1], sizes.dtype))
            usual[size] = np.quantile(theirs[max(first - PEERS, 0) : last + PEERS], quantile)
        return usual

    usual = among_peers(others, others <= others[tested].max(), PEER_QUANTILE)
    by_others = np.arange(len(usual)) * usual
    # Where all items of a size have little but bearers, few other raters means nothing.
    up_to_largest = (raters >= FEWEST) & (raters <= raters[tested].max())
    odds_by_raters = np.maximum(among_peers(raters, up_to_largest, 0.5, FEWEST), overall)

    def expected(of_others: Array, of_raters: Array) -> Array:
        return np.where(tested, np.maximum(of_others[others], others * of_raters[raters]), np.inf)

    ceilings = np.maximum.accumulate(by_others), np.maximum.accumulate(odds_by_raters)
    return expected(by_others, odds_by_raters), expected(*ceilings)
