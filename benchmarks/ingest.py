"""The seconds and Spark jobs of ingest, in a new JVM: `python benchmarks/ingest.py ratings=PATH`.

Each argument is an input's name and path. Writing the stage's tables is included.
"""

import sys
import tempfile
import time

from pyspark.sql import DataFrame

from trustrec_spark import ingest, session
from trustrec_spark.config import Settings
from trustrec_spark.jvm import threads


def main(paths: dict[str, str]) -> None:
    spark = session.start(session.local.text_bytes(paths.values()))
    started = time.perf_counter()
    data = ingest.read(spark, ingest.Inputs(**paths), Settings())
    tables = {n: t for n, t in vars(data).items() if isinstance(t, DataFrame) and n != "ignored"}
    with tempfile.TemporaryDirectory() as folder:
        threads.each(lambda name, table: table.write.parquet(f"{folder}/{name}"), tables)
    seconds, jobs = time.perf_counter() - started, spark.sparkContext.statusTracker()
    print(f"{seconds:.1f} s, {len(jobs.getJobIdsForGroup())} jobs, {data.facts.events:,} events")


if __name__ == "__main__":
    main(dict(word.split("=", 1) for word in sys.argv[1:]))
