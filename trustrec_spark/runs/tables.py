"""A folder of Parquet, and the record that tells whether it is still whole."""

from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, Observation, SparkSession
from pyspark.sql import functions as F

from trustrec_spark.errors import RunError
from trustrec_spark.jvm import files

# What a run publishes, and the stage that writes it.
PUBLISHED = {
    "recommendations": "recommend",
    "trust": "trust",
    "buy_again": "recommend",
    "similar_items": "recommend",
    "bought_together": "recommend",
    "popular": "recommend",
    "suspects": "shilling",
    "held_back": "recommend",
    "user_factors": "pmf",
    "item_factors": "pmf",
    "rejected": "ingest",
}
# A server looks up single users in these. They are in the order of `user`, in small row groups.
LOOKED_UP, ROW_GROUP_BYTES = ("events", "profiles", "excluded"), 2**17


def write(table: DataFrame, folder: str) -> int:
    """Write the table, and return its number of rows."""
    observation = Observation()
    counted = table.observe(observation, F.count(F.lit(1)).alias("rows"))
    # Scores, factors and times seldom repeat, so building a dictionary of them only costs time.
    plain: dict[str, Any] = {
        f"parquet.enable.dictionary#{name}{'.list.element' * (kind == 'array<float>')}": False
        for name, kind in table.dtypes
        if kind in ("float", "array<float>") or name == "time"
    }
    if folder.rpartition("/")[2] in LOOKED_UP:
        plain |= {"parquet.block.size": ROW_GROUP_BYTES}
    counted.write.options(**plain).parquet(folder)
    written = observation.get["rows"] or 0
    if (found := count_rows(table.sparkSession, folder)) != written:
        raise RunError(
            f"{written:,} rows were written to {folder}, and {found or 0:,} are there. "
            "The output must be on storage that the driver and all executors share."
        )
    return written


def read(spark: SparkSession, folder: str, schema: str | None) -> DataFrame:
    """With the schema given, this starts no job."""
    reader = files.strict_reader(spark)
    return (reader.schema(schema) if schema else reader).parquet(files.literal(folder))


def count_rows(spark: Any, folder: str) -> int | None:
    """The rows that the files' footers declare, or None if they cannot be read."""
    try:
        if local := files.local_path(spark, folder):
            return arrow(local).count_rows()
        return read(spark, folder, "unread int").count()
    except (OSError, ValueError, PySparkException):
        return None
    except Py4JJavaError as error:
        if "is not a Parquet file" in str(error) or "FileNotFoundException" in str(error):
            return None
        raise


def arrow(local_folder: str) -> Any:
    """A local table for the driver to look into, which takes no Spark job."""
    from pyarrow import dataset  # slow to import

    return dataset.dataset(local_folder, format="parquet")
