"""The columns of every table, and the facts that go with them.

Users and items are dense integers here, in the order of their original ids.
"""

from typing import Any

from pyspark.sql import DataFrame, SparkSession

from trustrec_spark.schemas.defence import *  # noqa: F403
from trustrec_spark.schemas.inputs import *  # noqa: F403
from trustrec_spark.schemas.models import *  # noqa: F403
from trustrec_spark.schemas.trust import *  # noqa: F403


def empty(spark: SparkSession, schema: Any) -> DataFrame:
    """A table with no rows, which starts no Python worker when it is read."""
    return spark.createDataFrame([], schema).limit(0)
