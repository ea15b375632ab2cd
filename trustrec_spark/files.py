"""Paths as Hadoop's FileSystem sees them, so that every URI that Spark reads works."""

from typing import Any

from pyspark.sql import SparkSession


def locate(spark: SparkSession, path: str) -> tuple[Any, Any]:
    """The JVM's `FileSystem` and `Path` for a path or URI."""
    jvm: Any = spark.sparkContext._jvm
    location = jvm.org.apache.hadoop.fs.Path(path)
    return location.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf()), location
