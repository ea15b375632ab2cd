"""The items that are in no list because those who took them dislike them."""

import numpy as np

from trustrec_spark.blocks.exchange import take
from trustrec_spark.blocks.frames import BlockedTable, Columns
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.items.popularity import Popularity
from trustrec_spark.kernels import Array
from trustrec_spark.schemas import HELD_BACK


def disliked_items(popularity: Blocked[Popularity], disliked: Blocked[Array]) -> BlockedTable:
    """Their rows of HELD_BACK."""

    def columns(own: Popularity, wanted: Array, block: Block) -> Columns:
        rows = np.flatnonzero(wanted)
        found = take(own, rows)
        raters, others = found.ratings.astype(np.int64), found.unrated.astype(np.int64)
        reasons = [
            f"Those who took it dislike it: {rated:,} rated it, on average {height / rated:.0%} of "
            f"the way up the scale, and {unrated:,} took it without rating it."
            for rated, height, unrated in zip(raters, found.rating_sum, others, strict=True)
        ]
        return {
            "item": rows * block.count + block.index,
            "accounts": raters,
            "reason": reasons,
            "action": ["disliked"] * len(rows),
            "counted": raters,
        }

    return BlockedTable.of_columns(
        zip_map(columns, popularity, disliked, popularity.grid.each()), HELD_BACK
    )
