"""The pool score: a script draws its cover items evenly from some pool, and people do not.

Items fall into tiers of popularity, `floor(2 · log2(raters))`. The score is the log of the odds
that a user's counts per tier come from a pool rather than from a person. There is one score per
cell, from the ratings outside that cell, so that rating a target cannot change it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy.special import gammaln, logsumexp

from trustrec_spark.shilling.cells import BANDS, CELLS
from trustrec_spark.shilling.profiles import Profiles

POOL_SHARES = 2 ** (-np.arange(17) / 4)  # the most rated 100% of the items, down to 6.25%
CONCENTRATION = 50  # of the Dirichlet that lets people differ from the mean person
NO_SCORE = -999.0  # for a user with no rating outside the cell
_OUTSIDE = np.array([[not c.first <= b <= c.last for b in range(BANDS)] for c in CELLS], float)


@dataclass(frozen=True)
class Population:
    """What the data as a whole looks like."""

    items: int
    ratings: int
    inside: list[int]  # ratings in each cell
    pools: np.ndarray  # pool × tier: the chance that a draw lands in the tier
    people: np.ndarray  # cell × tier: the same for the mean person


def survey(profiles: Profiles) -> Population:
    """Both models of a user, from two tables with one row per tier."""
    # A fake's own rating is part of its item's count, hence the 1.
    by_tier = (
        profiles.items.groupBy(F.expr("int(2 * log2(raters + 1) + 1e-9) AS tier"))
        .agg(F.count("*"), F.sum("raters"), *(F.sum(F.col("inside")[c]) for c in range(len(CELLS))))
        .collect()
    )
    counts = np.zeros((max((row.tier for row in by_tier), default=0) + 1, 2 + len(CELLS)), int)
    for tier, *row in by_tier:
        counts[tier] = row
    items, ratings, *inside = counts.sum(axis=0).tolist()
    sizes = np.ceil(max(items, 1) * POOL_SHARES)[:, None]
    more_popular = items - counts[:, 0].cumsum()
    pools = np.clip(sizes - more_popular, 0, counts[:, 0]) / sizes

    outside = [
        "+".join(f"tiers[at + {1 + band}]" for band in np.flatnonzero(bands)) for bands in _OUTSIDE
    ]
    votes = (
        profiles.users.withColumn(
            "at", F.expr(f"explode(sequence(0, size(tiers) - 1, {1 + BANDS}))")
        )
        .groupBy(F.expr("tiers[at]"))
        .agg(
            *(
                F.expr(f"sum(({n}) / greatest(size - inside[{c}], 1))")
                for c, n in enumerate(outside)
            )
        )
    )
    people = np.full((len(CELLS), len(counts)), 1e-6)
    for tier, *row in votes.collect():
        people[:, tier] += row
    people /= people.sum(axis=1, keepdims=True)
    return Population(items, ratings, inside, 0.95 * pools + 0.05 / len(counts), people)


def with_pool_scores(users: DataFrame, population: Population) -> DataFrame:
    """The users with `pool`, an array of one score per cell, in place of `tiers`."""

    def score(tiers: pd.Series) -> pd.Series:
        rows = np.concatenate(tiers.tolist()).reshape(-1, 1 + BANDS)
        owner = np.repeat(np.arange(len(tiers)), tiers.map(len) // (1 + BANDS))
        counts = np.zeros((len(tiers), population.pools.shape[1], BANDS))
        counts[owner, rows[:, 0]] = rows[:, 1:]
        scores = [
            _log_odds(counts @ bands, population.pools, CONCENTRATION * people)
            for bands, people in zip(_OUTSIDE, population.people, strict=True)
        ]
        return pd.Series(list(np.transpose(scores).round(6)))

    pool = F.pandas_udf(score, "array<double>")  # type: ignore[call-overload]
    return users.withColumn("pool", pool("tiers")).drop("tiers")


def _log_odds(counts: np.ndarray, pools: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """An even mixture of multinomials against a Dirichlet-multinomial, for each row of counts."""
    total = counts.sum(axis=1)
    script = logsumexp(counts @ np.log(pools).T, axis=1) - np.log(len(pools))
    person = (gammaln(prior + counts) - gammaln(prior)).sum(axis=1)
    person += gammaln(CONCENTRATION) - gammaln(CONCENTRATION + total)
    return np.where(total > 0, script - person, NO_SCORE)
