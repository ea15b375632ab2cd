"""`trustrec_spark.ml.ALS` beside MLlib's, with equal parameters.

python benchmarks/drop_in.py SCRATCH DATA [quality] [speed] [connect] [nonnegative]
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness import alone, public, show, timed
from pyspark.ml import recommendation
from pyspark.ml.evaluation import RankingEvaluator, RegressionEvaluator
from pyspark.sql import functions as F
from standalone import connect_server, submitted
from synthetic import generate

from trustrec_spark import ml, session

JOB = Path(__file__).with_name("als_job.py")
SEEDS = range(3)


def quality(scratch: Path, data: Path) -> None:
    """A random fifth is held out. Figures are means over the seeds; lists leave out seen items."""
    spark = session.start()
    spark.sparkContext.setCheckpointDir(
        str(scratch / "checkpoints")
    )  # or MLlib overflows its stack

    def scores(kind: Any, train: Any, test: Any, seed: int) -> list[float]:
        given = {
            "seed": seed,
            "checkpointInterval": 3,
            "coldStartStrategy": "drop",
            "numUserBlocks": 2,
            "numItemBlocks": 2,
        }
        predicted = kind(**given).fit(train).transform(test)
        lists = kind(implicitPrefs=True, rank=20, **given).fit(train).recommendForAllUsers(300)
        had, wanted = (
            rows.groupBy("user").agg(F.collect_list(F.expr("double(item)")).alias(name))
            for rows, name in ((train, "had"), (test, "label"))
        )
        unseen = F.expr("array_except(cast(recommendations.item AS array<double>), had)")
        judged = lists.join(had, "user").join(wanted, "user").withColumn("prediction", unseen)
        return [
            RegressionEvaluator(labelCol="rating").evaluate(predicted),
            RankingEvaluator(metricName="ndcgAtK", k=10).evaluate(judged),
        ]

    def rows() -> Iterator[list[Any]]:
        for name in ("filmtrust", "ml-latest-small"):
            events, held = public(spark, data, name).pairs, F.hash("user", "item") % 5 == 0
            for title, kind in (("trustrec", ml.ALS), ("MLlib", recommendation.ALS)):
                found = [scores(kind, events.where(~held), events.where(held), s) for s in SEEDS]
                yield [
                    name,
                    title,
                    *(sum(column) / len(found) for column in zip(*found, strict=True)),
                ]

    show(["", "ALS", "RMSE", "NDCG@10"], rows(), 4)


def _filmtrust(data: Path, target: Path) -> None:
    events = public(session.start(), data, "filmtrust").pairs
    events.selectExpr("user user_id", "item item_id", "rating").write.parquet(
        str(target), "overwrite"
    )


def _changed_job(scratch: Path) -> Path:
    ours = scratch / "als_job.py"
    ours.write_text(JOB.read_text().replace("pyspark.ml.recommendation", "trustrec_spark.ml"))
    return ours


def speed(scratch: Path, data: Path) -> None:
    """All of spark-submit's time, on Spark's own default settings but for the memory."""
    ours, small = _changed_job(scratch), scratch / "filmtrust"
    large = generate(scratch / "10000000").ratings
    alone(_filmtrust, data, small)

    def rows() -> Iterator[list[Any]]:
        for title, mode, path in (
            ("FilmTrust, local mode", "local", small),
            ("10M ratings, local mode", "local", large),
            ("10M ratings, cluster", "cluster", large),
        ):
            with submitted(scratch, mode) as submit:
                if path == small:
                    submit(ours, path, scratch / "lists")  # compiles the kernels
                mine, theirs = (
                    timed(submit, job, path, scratch / "lists")[0] for job in (ours, JOB)
                )
            yield [title, mine, theirs, f"{theirs / mine:.1f}x"]

    show(["seconds", "trustrec", "MLlib", "faster by"], rows())


def connect(scratch: Path, data: Path) -> None:
    """The same job as a client of one Spark Connect server. Ours meets the server cold."""
    large = generate(scratch / "10000000").ratings
    with connect_server(scratch, "8g") as address:

        def seconds(job: Path) -> float:
            command = [sys.executable, job, large, scratch / "lists"]
            remote = os.environ | {"SPARK_REMOTE": address}
            return timed(subprocess.run, command, env=remote, check=True)[0]

        mine, theirs = seconds(_changed_job(scratch)), seconds(JOB)
    row = ["10M ratings, Spark Connect", mine, theirs, f"{theirs / mine:.1f}x"]
    show(["seconds", "trustrec", "MLlib", "faster by"], [row])


def nonnegative(scratch: Path, data: Path) -> None:
    """Ratings at rank 64. A random fifth is held out, and figures are means over the seeds."""
    spark = session.start()
    spark.sparkContext.setCheckpointDir(str(scratch / "checkpoints"))
    given = {"rank": 64, "nonnegative": True, "coldStartStrategy": "drop"}

    def measured(kind: Any, train: Any, test: Any, seed: int) -> tuple[float, float]:
        seconds, model = timed(kind(**given, seed=seed).setNumBlocks(2).fit, train)
        return RegressionEvaluator(labelCol="rating").evaluate(model.transform(test)), seconds

    def rows() -> Iterator[list[Any]]:
        for name in ("filmtrust", "ml-latest-small"):
            events, held = public(spark, data, name).pairs, F.hash("user", "item") % 5 == 0
            for title, kind in (("trustrec", ml.ALS), ("MLlib", recommendation.ALS)):
                found = [measured(kind, events.where(~held), events.where(held), s) for s in SEEDS]
                yield [name, title, *(sum(each) / len(found) for each in zip(*found, strict=True))]

    show(["", "ALS", "RMSE", "seconds"], rows(), 4)


SECTIONS = {each.__name__: each for each in (quality, speed, connect, nonnegative)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", default=list(SECTIONS))
    given = parser.parse_args()
    for section in given.sections:
        alone(SECTIONS[section], given.scratch.resolve(), given.data.resolve())
