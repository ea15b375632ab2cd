"""The parts of the rating scale that an attacker aims at.

The scale is cut into five bands, and a cell is one band or two neighbouring ones.
"""

from typing import NamedTuple

from pyspark.sql import Column
from pyspark.sql import functions as F


class Cell(NamedTuple):
    """The bands from `first` to `last`."""

    first: int
    last: int
    words: str


BANDS = 5
CELLS = (
    Cell(4, 4, "the top rating"),
    Cell(0, 0, "the bottom rating"),
    Cell(3, 3, "nearly the top rating"),
    Cell(1, 1, "nearly the bottom rating"),
    Cell(3, 4, "a high rating"),
    Cell(0, 1, "a low rating"),
)
ENDS = (0, 1)  # the cells at the very ends of the scale
WIDE = (4, 5)


def band(scale: tuple[float, float]) -> Column:
    """0 to 4: the scale is cut at 10%, 25%, 75% and 90%, and a cut belongs to the outer side."""
    low, high = scale
    x = F.round((F.col("rating").cast("double") - low) / ((high - low) or 1), 5)
    return F.when(x >= 0.9, 4).when(x >= 0.75, 3).when(x > 0.25, 2).when(x > 0.1, 1).otherwise(0)


def in_cell() -> Column:
    """Whether a row's `band` lies in its `cell`."""
    first, last = (F.lit([cell[end] for cell in CELLS])[F.col("cell")] for end in (0, 1))
    return F.col("band").between(first, last)


def band_counts() -> list[Column]:
    """Aggregates `b0` to `b4`: the number of ratings in each band."""
    return [F.expr(f"count_if(band = {b}) AS b{b}") for b in range(BANDS)]


def cell_counts() -> Column:
    """From `b0` to `b4`, an array of the number of ratings in each cell."""
    sums = ("+".join(f"b{b}" for b in range(cell.first, cell.last + 1)) for cell in CELLS)
    return F.expr(f"array({', '.join(sums)})")
