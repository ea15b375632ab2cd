"""What the pmf stage fits, on blocks, and the way to its tables and back."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.frames import BlockedTable, Columns, array_column, dense_rows, scatter
from trustrec_spark.blocks.matrices import as_bytes, from_bytes
from trustrec_spark.blocks.values import Block, Blocked, Shared, unzip, zip_map
from trustrec_spark.config import Settings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.items.attributes import attributes_of
from trustrec_spark.items.neighbours import Neighbours
from trustrec_spark.items.popularity import Popularity
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.ranking.parameters import ItemSignals, ListParameters, item_signals
from trustrec_spark.ranking.trustees import Trustees, trustees_of
from trustrec_spark.schemas import FACTORS, ITEM_SIGNALS, Model, ModelFacts


class Factors(NamedTuple):
    """A row for each user or item. A model that was not fitted has no columns."""

    ratings: Array  # [bias, factors]
    lists: Array


class BlockedModel(NamedTuple):
    users: Blocked[Factors]
    items: Blocked[Factors]
    signals: Blocked[ItemSignals]
    disliked: Blocked[Array]  # whether each item is kept out of all lists for that reason
    trustees: Blocked[Trustees]
    attributes: Shared[Csr]
    facts: ModelFacts

    @staticmethod
    def of_tables(
        data: Dataset, trust: BlockedTable, model: Model, settings: Settings
    ) -> "BlockedModel":
        if model.item_signals is None:  # an earlier release kept them only for the ranker
            parameters = ListParameters.of(data.facts, settings.lists, model.facts)
            signals = signals_of(data, parameters)
            disliked = disliked_of(data, signals, settings)
        else:
            signals, disliked = _signals_on_blocks(data, model.item_signals)
        users, items = factors_on_blocks(data, model, settings)
        return BlockedModel(
            users=users.cache(),
            items=items.cache(),
            signals=signals,
            disliked=disliked,
            trustees=trustees_of(data, trust, settings.network),
            attributes=attributes_of(data),
            facts=model.facts,
        )

    def tables(self) -> Model:
        users, items = (factor_table(side).frame() for side in (self.users, self.items))
        return Model(users, items, self.facts, self.signal_table().frame())

    def signal_table(self) -> BlockedTable:
        def columns(own: ItemSignals, disliked: Array, terms: Csr, block: Block) -> Columns:
            found = {"item": block.ids(len(disliked) * block.count), "disliked": disliked}
            found["popularity"] = array_column(np.column_stack(own.popularity))
            matrices = own.neighbours._asdict() | {"terms": terms.take(found["item"])}
            return found | as_bytes(matrices)

        found = zip_map(
            columns, self.signals, self.disliked, self.attributes, self.signals.grid.each()
        )
        return BlockedTable.of_columns(found, ITEM_SIGNALS)


def factor_table(side: Blocked[Factors]) -> BlockedTable:
    def columns(own: Factors, block: Block) -> Columns:
        height, is_fitted = len(own.lists), own.ratings.shape[1] > 0
        return {
            "id": block.ids(height * block.count),
            "bias": own.ratings[:, 0] if is_fitted else pa.nulls(height),
            "factors": array_column(own.ratings[:, 1:]) if is_fitted else pa.nulls(height),
            "list_factors": array_column(own.lists),
        }

    return BlockedTable.of_columns(zip_map(columns, side, side.grid.each()), FACTORS)


def factor_rows(table: DataFrame) -> DataFrame:
    """A FACTORS table as (id, [bias, factors], list factors)."""
    rows = F.concat(F.array("bias"), "factors").alias("rating_row")
    return table.select("id", rows, "list_factors")


def factors_on_blocks(
    data: Dataset, model: Model, settings: Settings
) -> tuple[Blocked[Factors], Blocked[Factors]]:
    """The users' and the items'. An id that the model lacks gets zeros."""
    grid = data.blocks.grid
    rating_width = settings.pmf.rank + 1 if model.facts.predicts_ratings else 0
    list_width = settings.lists.rank if settings.lists.ranking == "blend" else 0

    def build(total: int, rows: pa.Table, block: Block) -> Factors:
        ratings = dense_rows(rows, 1, block, total, rating_width)
        return Factors(ratings, dense_rows(rows, 2, block, total, list_width))

    def side(table: DataFrame, total: int) -> Blocked[Factors]:
        return zip_map(partial(build, total), scatter(grid, factor_rows(table)), grid.each())

    return side(model.user_factors, data.facts.users), side(model.item_factors, data.facts.items)


def signals_of(data: Dataset, parameters: ListParameters) -> Blocked[ItemSignals]:
    blocks = data.blocks
    return item_signals(parameters, blocks.log, data.facts.items, blocks.anonymous).cache()


def disliked_of(data: Dataset, signals: Blocked[ItemSignals], settings: Settings) -> Blocked[Array]:
    """An item that the moderator has released is not disliked."""
    items, released = data.facts.items, data.numbers_of(settings.shilling.released_items)

    def disliked(own: ItemSignals, block: Block) -> Array:
        return own.popularity.disliked & ~np.isin(block.ids(items), list(released.values()))

    return zip_map(disliked, signals, signals.grid.each())


def _signals_on_blocks(
    data: Dataset, table: DataFrame
) -> tuple[Blocked[ItemSignals], Blocked[Array]]:
    grid, fields = data.blocks.grid, len(Popularity._fields)
    table = table.withColumn(  # format 2 lacks the last field
        "popularity", F.expr(f"slice(concat(popularity, array(0F)), 1, {fields})")
    )

    return unzip(scatter(grid, table).map(lambda rows: signals_of_rows(rows.sort_by("item"))))


def signals_of_rows(rows: pa.Table) -> tuple[ItemSignals, Array]:
    """Rows of ITEM_SIGNALS in their order, as the signals and whether each item is disliked."""
    fields = rows["popularity"].combine_chunks().flatten().to_numpy()
    popularity = Popularity(*fields.reshape(len(rows), len(Popularity._fields)).T.copy())
    neighbours = Neighbours(*(from_bytes(rows, name) for name in Neighbours._fields))
    return ItemSignals(popularity, neighbours), rows["disliked"].to_numpy()
