"""Both estimators against a real Spark Connect server.

A process is either a client of Spark Connect or classic, so each test starts a client of its own.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from standalone import QUICK_START, connect_server

TESTS = Path(__file__).parents[1]
SAME_RESULTS = """
import json
from pyspark.sql import SparkSession
from trustrec_spark import ml

def results(spark):
    rows = spark.range(900).selectExpr(
        "id % 41 AS user", "'i' || (id * id + id DIV 41) % 29 AS item", "1 + id % 5 AS rating"
    )
    short = {"engine": {"blocks": 2}, "lists": {"iterations": 4}, "network": {"weight": "none"}}
    short["pmf"] = {"iterations": 1, "embedding": 0}
    models = ml.ALS(rank=3, maxIter=3), ml.Recommender(settings=short)
    lists = (each.fit(rows).recommendForAllUsers(2).orderBy("user").collect() for each in models)
    return [list(entry) for rows in lists for row in rows for entry in row.recommendations]
"""


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with connect_server(tmp_path_factory.mktemp("connect"), java=QUICK_START) as address:

        def python(*arguments):
            remote = os.environ | {"SPARK_REMOTE": address}
            command = [sys.executable, *arguments]
            done = subprocess.run(command, env=remote, capture_output=True, text=True, check=False)
            assert done.returncode == 0, done.stdout[-5000:] + done.stderr[-2000:]
            return done.stdout

        yield python


def test_the_tests_that_are_marked_for_it_pass_there_too(client):
    assert " passed" in client("-m", "pytest", "-q", "--tb=short", "-m", "connect", str(TESTS))


def test_it_gives_the_results_of_a_classic_session(spark, client):
    remote = "print(json.dumps(results(SparkSession.builder.getOrCreate())))"
    found, names = json.loads(client("-c", SAME_RESULTS + remote)), {}
    exec(SAME_RESULTS, names)
    expected = names["results"](spark)
    assert [item for item, _ in found] == [item for item, _ in expected]
    assert [score for _, score in found] == pytest.approx([s for _, s in expected], abs=1e-3)


def test_trust_links_are_refused_where_the_server_has_no_graphframes(client):
    program = """
from pyspark.sql import SparkSession
from trustrec_spark.errors import InputError
from trustrec_spark.ml import Recommender

rows = SparkSession.builder.getOrCreate().range(1).selectExpr("1 user", "2 item", "3 rating")
try:
    Recommender(trust=rows.select("user", "item")).fit(rows)
except InputError as error:
    print(error)
"""
    assert "need GraphFrames on the Spark Connect server" in client("-c", program)
