"""A real Delta table. DELTA_JARS is the class path of Delta's jars for the installed Spark."""

import json
import os
import subprocess
import sys

import pytest

# A jar cannot be added to a running JVM, so this has a process of its own.
JOB = """
import json, sys
from pyspark.sql import SparkSession
from trustrec_spark import ingest

spark = SparkSession.builder.master("local[1]").config(map={
    "spark.driver.extraClassPath": sys.argv[1],
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.databricks.delta.snapshotPartitions": "1",
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
}).getOrCreate()
spark.sql("CREATE TABLE r USING delta AS SELECT id AS user_id, 1 AS item_id FROM range(5)")
ingest.sources.Files = None  # a catalog may forbid listing the table's files
versions = [ingest.listing(spark, "purchases", "table:r") for _ in range(2)]
spark.sql("INSERT INTO r VALUES (9, 2)")
print(json.dumps([*versions, ingest.listing(spark, "purchases", "table:r")]))
"""


@pytest.mark.skipif("DELTA_JARS" not in os.environ, reason="no DELTA_JARS for this Spark")
def test_the_catalog_tells_whether_a_table_has_changed(tmp_path):
    command = [sys.executable, "-c", JOB, os.environ["DELTA_JARS"]]
    own = {key: value for key, value in os.environ.items() if key != "SPARK_HOME"}
    done = subprocess.run(command, cwd=tmp_path, env=own, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    first, again, later = json.loads(done.stdout.splitlines()[-1])
    assert first == again != later
