"""The only place that builds a SparkSession or knows jar coordinates."""

import os
import sys

import pyspark
from pyspark.sql import SparkSession


def start() -> SparkSession:
    """A local session on loopback, with GraphFrames."""
    os.environ["PYSPARK_PYTHON"] = sys.executable
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark4 = pyspark.__version__.startswith("4")
    jar = "graphframes-spark4_2.13:0.12.3" if spark4 else "graphframes-spark3_2.12:0.11.0"
    spark = (
        SparkSession.builder.master("local[*]")
        .config("spark.jars.packages", f"io.graphframes:{jar}")
        .config("spark.driver.memory", "5g")
        .config("spark.sql.shuffle.partitions", "2")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.python.unix.domain.socket.enabled", "true")
        .getOrCreate()
    )
    spark.sparkContext.setLogLevel("ERROR")
    return spark
