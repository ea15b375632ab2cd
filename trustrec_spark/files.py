"""Paths as Hadoop's FileSystem sees them, so that every URI that Spark reads works."""

import re
from typing import Any

from pyspark.sql import SparkSession


def locate(spark: SparkSession, path: str) -> tuple[Any, Any]:
    """The JVM's `FileSystem` and `Path` for a path or URI."""
    jvm: Any = spark.sparkContext._jvm
    location = jvm.org.apache.hadoop.fs.Path(path)
    return location.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf()), location


def redact(text: str) -> str:
    """The text without the `key:secret@` and the signed `?query=` of any URI in it."""
    text = re.sub(r"(?<=://)[^\s/@:]*:(?!\d+/)\S*@", "***@", text)
    return re.sub(r"(://[^\s?]*\?)[\w-]+=[^\s'\"]*", r"\1***", text)
