"""A model's tables, from blocks to DataFrames and back."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.frames import Columns, array_column, dense_rows, scatter, to_frame
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.config import Settings
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.models.activity import anonymous_of, log_of
from trustrec_spark.models.als import Fit
from trustrec_spark.models.lists import ItemSignals, Recipe, item_signals
from trustrec_spark.models.neighbours import Neighbours
from trustrec_spark.models.popularity import Popularity
from trustrec_spark.schemas import FACTORS, ITEM_SIGNALS, DataFacts, Dataset, Model


class Factors(NamedTuple):
    ratings: Array  # [bias, factors]
    lists: Array  # with no columns where lists are not by the ranker


def factor_columns(ids: Array, factors: Factors) -> Columns:
    return {
        "id": ids,
        "bias": factors.ratings[:, 0],
        "factors": array_column(factors.ratings[:, 1:]),
        "list_factors": array_column(factors.lists),
    }


def factor_frames(
    facts: DataFacts, rated: Blocked[tuple[Array, Array]], lists: Blocked[Fit] | None
) -> tuple[DataFrame, DataFrame]:
    """The users' and the items' FACTORS."""

    def columns(side: int, rows: tuple[Array, Array], fit: Fit | None, block: Block) -> Columns:
        vectors = (fit.users, fit.items)[side] if fit else rows[side][:, :0]
        return factor_columns(
            block.ids((facts.users, facts.items)[side]), Factors(rows[side], vectors)
        )

    fitted: Blocked[Fit | None] = lists or rated.grid.none()
    users, items = (zip_map(partial(columns, n), rated, fitted, rated.grid.each()) for n in (0, 1))
    return to_frame(users, FACTORS), to_frame(items, FACTORS)


def factor_rows(table: DataFrame) -> DataFrame:
    """A FACTORS table as (id, [bias, factors], list factors)."""
    rows = F.concat(F.array("bias"), "factors").alias("rating_row")
    return table.select("id", rows, "list_factors")


def blocked_factors(
    data: Dataset, table: DataFrame, total: int, settings: Settings
) -> Blocked[Factors]:
    """An id that the table lacks gets zeros."""
    widths = settings.pmf.rank + 1, settings.lists.rank * (settings.lists.ranking == "blend")

    def build(rows: pa.Table, block: Block) -> Factors:
        return Factors(*(dense_rows(rows, n, block, total, w) for n, w in enumerate(widths, 1)))

    return zip_map(build, scatter(data.blocks.grid, factor_rows(table)), data.blocks.grid.each())


def factor_blocks(
    data: Dataset, model: Model, settings: Settings
) -> tuple[Blocked[Factors], Blocked[Factors]]:
    users = blocked_factors(data, model.user_factors, data.facts.users, settings)
    return users, blocked_factors(data, model.item_factors, data.facts.items, settings)


def signals_of(data: Dataset, recipe: Recipe, settings: Settings) -> DataFrame:
    """The ITEM_SIGNALS table, computed now. A released item is not `disliked`."""
    items, released = data.facts.items, data.numbers_of(settings.shilling.released_items)

    def columns(own: ItemSignals, block: Block) -> Columns:
        ids = block.ids(items)
        disliked = own.popularity.disliked & ~np.isin(ids, list(released.values()))
        found = {"item": ids, "disliked": disliked}
        found["popularity"] = array_column(np.column_stack(own.popularity))
        for name, rows in own.neighbours._asdict().items():
            found[f"{name}_items"] = _as_bytes(rows.starts, rows.columns.astype("<i4"))
            found[f"{name}_scores"] = _as_bytes(rows.starts, rows.values.astype("<f4"))
        return found

    signals = item_signals(recipe, log_of(data.blocks), items, anonymous_of(data))
    signals = signals.cache().computed()
    return to_frame(zip_map(columns, signals, signals.grid.each()), ITEM_SIGNALS)


def disliked_items(signals: DataFrame) -> DataFrame:
    """HELD_BACK for the items that are in no list because those who took them dislike them."""
    ratings, unrated, rating_sum = (
        F.col("popularity")[Popularity._fields.index(name)]
        for name in ("ratings", "unrated", "rating_sum")
    )
    reason = F.format_string(
        "Those who took it dislike it: %,d rated it, on average %.0f%% of the way up the scale, "
        "and %,d took it without rating it.",
        ratings.cast("long"),
        100 * rating_sum / ratings,
        unrated.cast("long"),
    )
    return signals.where("disliked").select(
        "item",
        ratings.cast("long").alias("accounts"),
        reason.alias("reason"),
        F.lit("disliked").alias("action"),
        ratings.cast("long").alias("counted"),
    )


def blocked_signals(data: Dataset, table: DataFrame) -> Blocked[ItemSignals]:
    items, grid, fields = data.facts.items, data.blocks.grid, len(Popularity._fields)
    table = table.withColumn(  # format 2 lacks the last field
        "popularity", F.expr(f"slice(concat(popularity, array(0F)), 1, {fields})")
    )

    def build(rows: pa.Table, block: Block) -> ItemSignals:
        known = dense_rows(rows, 2, block, items, fields)
        ordered = rows.sort_by("item")

        def matrix(name: str) -> Csr:
            starts, columns = _from_bytes(ordered[f"{name}_items"], "<i4")
            return Csr(starts, columns, _from_bytes(ordered[f"{name}_scores"], "<f4")[1])

        return ItemSignals(
            Popularity(*known.T.copy()), Neighbours(*map(matrix, Neighbours._fields))
        )

    return zip_map(build, scatter(grid, table), grid.each())


def _as_bytes(starts: Array, values: Array) -> pa.Array:
    buffers = [None, pa.py_buffer(4 * starts), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.large_binary(), len(starts) - 1, buffers)


def _from_bytes(column: pa.ChunkedArray, kind: str) -> tuple[Array, Array]:
    cells = column.to_pylist()
    starts = np.cumsum([0, *map(len, cells)], dtype=np.int64) // 4
    return starts, np.frombuffer(bytearray().join(cells), kind)
