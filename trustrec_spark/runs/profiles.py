"""The table in which a server looks up a user."""

import pyarrow as pa
from pyspark.sql import DataFrame

from trustrec_spark.blocks.frames import BlockedTable, Columns, array_column
from trustrec_spark.blocks.matrices import as_bytes
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.data.ids import Named, with_ids
from trustrec_spark.data.left_out import LeftOut
from trustrec_spark.ranking.model import BlockedModel, Factors
from trustrec_spark.ranking.trustees import Trustees
from trustrec_spark.schemas import PROFILES


def profile_table(data: Dataset, model: BlockedModel) -> DataFrame:
    """PROFILES, with each user's id beside their number."""

    def columns(
        factors: Factors,
        trustees: Trustees,
        left_out: LeftOut,
        given: pa.Table | None,
        block: Block,
    ) -> Columns:
        users = block.ids(len(factors.lists) * block.count)
        no_attributes = pa.nulls(len(users), pa.map_(pa.string(), pa.string()))
        return {
            "user": users,
            "named": users,
            "flagged": left_out.flagged,
            "rating_factors": array_column(factors.ratings),
            "list_factors": array_column(factors.lists),
            "attributes": no_attributes if given is None else given["attributes"],
            **as_bytes(trustees._asdict() | {"held": left_out.held}),
        }

    blocks = data.blocks
    attributes: Blocked[pa.Table | None] = blocks.grid.none()
    if data.may_have("users"):
        attributes = blocks.whole.user_attributes()
    found = zip_map(
        columns, model.users, model.trustees, blocks.left_out, attributes, blocks.grid.each()
    )
    table = BlockedTable.of_columns(found, f"named int, {PROFILES}")
    return with_ids(data, table, {"named": Named("user", "user_id")})
