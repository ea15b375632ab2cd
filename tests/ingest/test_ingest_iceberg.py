"""A real Iceberg table. ICEBERG_JAR is the path of the runtime jar for the installed Spark."""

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
from trustrec_spark.config import Settings
from trustrec_spark.errors import InputError

jar, warehouse = sys.argv[1:]
spark = SparkSession.builder.master("local[1]").config(map={
    "spark.driver.extraClassPath": jar,
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.sql.shuffle.partitions": "1",
    "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
    "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
    "spark.sql.catalog.lake.type": "hadoop",
    "spark.sql.catalog.lake.warehouse": warehouse,
}).getOrCreate()
spark.sql('''CREATE TABLE lake.shop.r USING iceberg
    TBLPROPERTIES ('format-version' = '2', 'write.delete.mode' = 'merge-on-read')
    AS SELECT id AS user_id, id % 2 AS item_id, 3 AS rating FROM range(5)''')
places = ["table:lake.shop.r", f"{warehouse}/shop/r"]

def versions():
    return [json.dumps(ingest.listing(spark, "ratings", place)) for place in places]

def users(place):
    try:
        data = ingest.read(spark, ingest.Inputs(ratings=place), Settings())
    except InputError as error:
        return str(error)
    return sorted(row.user_id for row in data.users.collect())

found = {"first": versions(), "again": versions()}
spark.sql("DELETE FROM lake.shop.r WHERE user_id IN (1, 3)")
found |= {"later": versions(), "users": list(map(users, places))}
found["part"] = users(places[1] + "/data")
spark.sql("ALTER TABLE lake.shop.r CREATE BRANCH audit")
places = ["table:lake.shop.r", "table:lake.shop.r.branch_audit"]
found["branched"] = versions()
spark.sql("INSERT INTO lake.shop.r.branch_audit VALUES (9, 0, 3)")
found["moved"] = versions()
print(json.dumps(found))
"""


@pytest.mark.skipif("ICEBERG_JAR" not in os.environ, reason="no ICEBERG_JAR for this Spark")
def test_only_live_rows_are_read_and_a_commit_counts_as_a_change(tmp_path):
    command = [sys.executable, "-c", JOB, os.environ["ICEBERG_JAR"], str(tmp_path / "warehouse")]
    own = {key: value for key, value in os.environ.items() if key != "SPARK_HOME"}
    done = subprocess.run(command, cwd=tmp_path, env=own, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    found = json.loads(done.stdout.splitlines()[-1])
    assert found["users"] == [[0, 2, 4]] * 2
    assert "deleted rows" in found["part"]
    assert found["first"] == found["again"]
    assert all(old != new for old, new in zip(found["first"], found["later"], strict=True))
    assert [old == new for old, new in zip(found["branched"], found["moved"], strict=True)] == [
        True,
        False,
    ]
