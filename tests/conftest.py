import os

import pytest
from pyspark.sql import SparkSession

from trustrec_spark import session


@pytest.fixture(scope="session")
def spark():
    """`test_connect.py` runs the tests that are marked `connect` again, with a server's address."""
    return SparkSession.builder.getOrCreate() if "SPARK_REMOTE" in os.environ else session.start()
