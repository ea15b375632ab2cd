"""Computing a DataFrame once for several readers."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks import connect
from trustrec_spark.jvm import rdds
from trustrec_spark.jvm.process import is_classic


def without_plan(frame: DataFrame) -> DataFrame:
    """The same rows, which later queries do not plan again."""
    return rdds.over_rdd(frame) if is_classic(frame.sparkSession) else connect.checkpointed(frame)


def settled(frame: DataFrame, *keys: str | Column) -> DataFrame:
    """The same rows, held in shuffle files by `keys`, with the query plan cut off behind them.

    Unlike a local checkpoint, this survives the loss of an executor. Unlike `persist`, it keeps a
    loop's plan small, and Spark frees it by itself.
    """
    # By the keys themselves, Spark would drop the shuffle after a join or a grouping on them.
    return without_plan(frame.repartition(F.xxhash64(*keys)))


def computed(frame: DataFrame) -> DataFrame:
    """The same rows, `settled` by their first column now, so that their sources may go."""
    result = settled(frame, frame[0])
    result.isEmpty()  # without adaptive execution, Spark shuffles only when a row is read
    return result
