"""Files of ids to look up in a data set: pairs to predict, and items to allow or deny."""

import logging
from collections import Counter

from pyspark.sql import DataFrame, SparkSession

from trustrec_spark import files
from trustrec_spark.config.inputs import FileSettings
from trustrec_spark.ingest import rows
from trustrec_spark.ingest.ids import Numbering
from trustrec_spark.ingest.kinds import Input
from trustrec_spark.schemas import Dataset


def read_pairs(spark: SparkSession, path: str, data: Dataset) -> DataFrame:
    """`user_id, item_id, user, item` for each row, with a null number where the id is unknown."""
    pairs = _load(spark, path, "pairs", data).frame.select("user_id", "item_id")
    pairs = _numbering(data.users, data.facts.users).attach(pairs, "user_id", "user", "left")
    return _numbering(data.items, data.facts.items).attach(pairs, "item_id", "item", "left")


def read_items(spark: SparkSession, path: str, data: Dataset) -> DataFrame:
    """The `item` of each known id in a list, once."""
    listed = _load(spark, path, "item list", data)
    items = _numbering(data.items, data.facts.items)
    known = items.attach(listed.kept, "item_id", "item").select("item").distinct()
    counts = f"{listed.usable:,} ids name {known.count():,} known items"
    logging.getLogger(__name__).info("%s: %s", listed.source.where, counts)
    return known


def _load(spark: SparkSession, path: str, name: str, data: Dataset) -> rows.Rows:
    """No row may be lost. The id columns may be named as they were in the run's own inputs."""
    aliases: dict[str, str] = {}
    for source in data.facts.sources.values():
        aliases = source["understood"]["columns"] | aliases
    source = Input(name, files.redact(path), FileSettings(max_rejected=0), aliases)
    return rows.load(spark, path, source)


def _numbering(table: DataFrame, size: int) -> Numbering:
    return Numbering(table.select(*table.columns[:2]).toDF("number", "id"), size, Counter())
