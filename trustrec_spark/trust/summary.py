"""The trust pairs counted by origin and by strength, for the manifest and the report."""

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from trustrec_spark.blocks.frames import BlockedTable
from trustrec_spark.kernels import Array

STRENGTHS, MOST_HOPS = 5, 6


class TrustFacts(BaseModel):
    origins: dict[str, int]
    strengths: dict[str, int]


def summarise(trust: BlockedTable) -> TrustFacts:
    def count(pairs: pa.Table) -> Array:
        """By hops, with 0 for a declared link, and by strength."""
        hops = np.where(pairs["declared"].to_numpy(), 0, pairs["hops"].to_numpy())
        strength = np.minimum(pairs["weight"].to_numpy() * STRENGTHS, STRENGTHS - 1).astype(int)
        counts = np.zeros((MOST_HOPS + 1, STRENGTHS), int)
        np.add.at(counts, (hops, strength), 1)
        return counts

    counts = trust.rows.map(count).reduce()
    origins = ["declared", "similar taste", *(f"{n} hops away" for n in range(2, MOST_HOPS + 1))]
    ranges = [f"{n / STRENGTHS:.1f} to {(n + 1) / STRENGTHS:.1f}" for n in range(STRENGTHS)]
    return TrustFacts(
        origins={
            name: n for name, n in zip(origins, counts.sum(axis=1).tolist(), strict=True) if n
        },
        strengths=dict(zip(ranges, counts.sum(axis=0).tolist(), strict=True)),
    )
