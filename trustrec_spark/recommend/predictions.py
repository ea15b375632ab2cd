"""Predicted ratings for given pairs."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.frames import Columns, sparse_blocks, to_frame
from trustrec_spark.blocks.lineage import computed
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.ranking.model import factor_rows
from trustrec_spark.recommend.neighbourhood import Neighbourhood
from trustrec_spark.schemas import Model


def predicted_ratings(
    data: Dataset, model: Model, near: Blocked[Neighbourhood] | None, pairs: DataFrame
) -> DataFrame:
    """`pairs` with a finite `prediction`. Their `user` and `item` are null where unknown."""
    facts, scored = model.facts, pairs
    for side, table in (("user", model.user_factors), ("item", model.item_factors)):
        rows = factor_rows(table).select("id", "rating_row").toDF(side, f"{side}_row")
        scored = scored.join(rows, side, "left")
    p, q = _entries("user_row", facts.unknown_user), _entries("item_row", facts.unknown_item)
    prediction = sum((a * b for a, b in zip(p[1:], q[1:], strict=True)), p[0] + q[0])
    if near:
        scored = scored.join(_by_neighbours(data, near, pairs), ["user", "item"], "left")
        prediction = F.coalesce("by_neighbours", prediction)
    low, high = data.facts.scale
    clipped = F.greatest(F.least(prediction, F.lit(high)), F.lit(low)).cast("double")
    return scored.select(*pairs.columns, clipped.alias("prediction"))


def _entries(row: str, unknown: list[float]) -> list[Column]:
    return [F.coalesce(F.col(row)[k], F.lit(value)) for k, value in enumerate(unknown)]


def _by_neighbours(data: Dataset, near: Blocked[Neighbourhood], pairs: DataFrame) -> DataFrame:
    grid, users = data.blocks.grid, data.facts.users

    def columns(own: Neighbourhood, wanted: Csr, block: Block) -> Columns:
        return {
            "user": block.ids(users)[wanted.row_of_entry],
            "item": wanted.columns,
            "by_neighbours": own.predictions(wanted),
        }

    known = pairs.select("user", "item", F.lit(1).alias("one")).dropna().distinct()
    found = zip_map(columns, near, sparse_blocks(grid, known, users), grid.each())
    rows = computed(to_frame(found, "user int, item int, by_neighbours float"))
    return rows.where(~F.isnan("by_neighbours"))
