"""Writes stored_run/: a tiny run that later versions must still open, and its predictions.

Run it only to add a format version: `python tests/operations/make_stored_run.py`.
"""

import contextlib
import shutil
import tempfile
from pathlib import Path

from trustrec_spark import pipeline, session
from trustrec_spark.config.loader import load
from trustrec_spark.evaluation.community import community
from trustrec_spark.ingest import Inputs
from trustrec_spark.runs import FORMAT_VERSION

TARGET = Path(__file__).resolve().with_name("stored_run") / f"format-{FORMAT_VERSION}"
PAIRS = "user_id,item_id\nu001,film001\nu002,film100\nu023,film007\nnew,film001\nu001,new\n"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work, contextlib.chdir(work):
        spark = session.start()
        spark.conf.set("spark.sql.shuffle.partitions", "1")
        paths = community(users=24, fakes=0).write(Path("input"))
        settings = load(None, ["pmf.rank=2", "lists.rank=4", "recommend.top_n=3"])
        run = pipeline.run(spark, pipeline.Request(Inputs(**paths), settings), "out", "stored")
        shutil.rmtree(TARGET, ignore_errors=True)
        shutil.copytree(run.path, TARGET, ignore=shutil.ignore_patterns(".*", "_*", "*.html"))
        (TARGET / "pairs.csv").write_text(PAIRS)
        predictions = pipeline.predict(spark, str(TARGET), str(TARGET / "pairs.csv")).toPandas()
        predictions.to_csv(TARGET / "predictions.csv", index=False)
