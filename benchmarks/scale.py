"""How the cost grows, and what each interface costs on small and large input.

python benchmarks/scale.py SCRATCH DATA [small] [presets] [large] [sizing] [growth] [shapes]
"""

import argparse
import os
import shutil
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from harness import (
    MEASURED,
    STAGES,
    TRUSTREC,
    alone,
    command,
    flags,
    public_inputs,
    show,
    shuffled,
    timed,
    whole_run,
)
from synthetic import generate

from trustrec_spark import ingest, ml, pipeline, session
from trustrec_spark.config import Settings
from trustrec_spark.config.presets import PRESETS

ROOT = Path(__file__).parents[1]
COLUMNS = STAGES + MEASURED
SHAPES = {
    "2M users with 5 ratings each": {"users": 2_000_000, "items": 30_000},
    "1M items": {"users": 100_000, "items": 1_000_000},
    "1M ratings, one item that everyone has": {"ratings": 1_000_000, "everyone_has_one": True},
    "1M ratings of 120,000 items": {"ratings": 1_000_000, "items": 120_000},
    "the same, and one user with 100,000": {
        "ratings": 1_000_000,
        "items": 120_000,
        "heaviest": 110_000,
    },
}


def from_python(inputs: ingest.Inputs, output: Path) -> dict[str, float]:
    spark = session.start(session.local.text_bytes([inputs.ratings]))
    seconds, _ = timed(pipeline.run, spark, pipeline.Request(inputs), str(output))
    tracker = spark.sparkContext.statusTracker()
    jobs = [tracker.getJobInfo(job) for job in tracker.getJobIdsForGroup()]
    stages = map(tracker.getStageInfo, {stage for job in jobs for stage in job.stageIds})
    tasks = sum(stage.numCompletedTasks for stage in stages if stage)
    return {f"run from Python, on a started session ({len(jobs)} jobs, {tasks} tasks)": seconds}


def estimators(inputs: ingest.Inputs) -> dict[str, float]:
    """Each fits and gives every user a list, on a started session."""
    spark = session.start(session.local.text_bytes([inputs.ratings]))
    events = ingest.read(spark, inputs, Settings()).pairs

    def lists(estimator: Any) -> None:
        estimator.fit(events).recommendForAllUsers(10).write.format("noop").mode("append").save()

    both = ml.ALS(rank=64, implicitPrefs=True), ml.Recommender()
    return {f"`{type(each).__name__}` from Python": timed(lists, each)[0] for each in both}


def commands(inputs: ingest.Inputs, scratch: Path, pairs: Any) -> Iterator[tuple[str, float]]:
    """What is done with a finished run."""
    out, scored = scratch / "out", scratch / "scored"
    newcomer, asked = scratch / "newcomer.csv", scratch / "asked.csv"
    newcomer.write_text("user_id,item_id,rating\n-1,1,4\n-1,2,3\n-1,3,4\n")
    asked.write_text("item_id\n1\n2\n3\n")
    for name, words in {
        "recommend": ["--run", out, "--ratings", newcomer, "--output", scored],
        "audience": ["--run", out, "--items", asked, "--output", scored],
        "predict": ["--run", out, "--pairs", pairs, "--output", scored],
        "explain": ["--run", out, "--user", 2],
        "evaluate": [*flags(inputs), "--models", "trustrec", "--output", scratch / "evaluated"],
    }.items():
        shutil.rmtree(scored, ignore_errors=True)
        yield name, command(TRUSTREC, name, *words)["total"]


def small(scratch: Path, data: Path) -> None:
    inputs, out = public_inputs(data, "filmtrust"), scratch / "out"

    def rows() -> Iterator[tuple[str, float]]:
        whole_run(inputs, out)  # compiles what has not been yet
        yield "run", whole_run(inputs, out)["total"]
        yield from commands(inputs, scratch, inputs.ratings)
        submit = [ROOT / "spark-submit.sh", ROOT / "jobs" / "pipeline.py"]
        yield "run by spark-submit", command(*submit, *flags(inputs), "--output", out)["total"]
        yield from alone(from_python, inputs, out).items()
        yield from alone(estimators, inputs).items()

    show(["FilmTrust", "seconds"], rows())


def presets(scratch: Path, data: Path) -> None:
    """One session for all, as `evaluate` has it."""
    sets = public_inputs(data, "filmtrust"), generate(scratch / "1000000", 1_000_000)
    spark = session.start(20_000_000)

    def seconds(inputs: ingest.Inputs, model: str) -> float:
        shutil.rmtree(scratch / "out", ignore_errors=True)
        request = pipeline.Request(inputs, Settings(model=model))
        return timed(pipeline.run, spark, request, str(scratch / "out"))[0]

    seconds(sets[0], "popular")
    rows = ([model, *(seconds(inputs, model) for inputs in sets)] for model in PRESETS)
    show(["a whole run on a warm session", "FilmTrust", "1M ratings"], rows)


def large(scratch: Path, data: Path) -> None:
    inputs = generate(scratch / "10000000")
    shutil.rmtree(scratch / "out", ignore_errors=True)
    rows = (alone(from_python, inputs, scratch / "out") | alone(estimators, inputs)).items()
    show(
        ["10M ratings", "seconds"],
        chain(rows, commands(inputs, scratch, scratch / "10000000" / "held_out")),
    )


def sizing(scratch: Path, data: Path) -> None:
    """What a run shuffles, with a cluster's compression and without mapped files."""
    os.environ["PYSPARK_SUBMIT_ARGS"] = "--conf spark.shuffle.compress=true pyspark-shell"
    inputs, spark = generate(scratch / "3000000", 3_000_000), session.start(100_000_000)

    def row(blocks: int) -> Iterator[Any]:
        shutil.rmtree(scratch / "sized", ignore_errors=True)
        engine = {"blocks": blocks, "mapped_files": False}
        request, before = pipeline.Request(inputs, Settings(engine=engine)), shuffled(spark)
        run = pipeline.run(spark, request, str(scratch / "sized"))
        stored = sum(file.stat().st_size for file in Path(run.path).rglob("*.parquet"))
        yield blocks
        yield from (n / run.facts("ingest")["events"] for n in (shuffled(spark) - before, stored))

    show(["blocks", "bytes shuffled per rating", "bytes stored"], map(row, (2, 8, 32)), 0)


def growth(scratch: Path, data: Path) -> None:
    sizes = (10_000_000, 100_000_000)
    runs(scratch, {f"{size:,} ratings": generate(scratch / str(size), size) for size in sizes})


def shapes(scratch: Path, data: Path) -> None:
    folders = (scratch / f"shape-{number}" for number in range(len(SHAPES)))
    runs(scratch, {name: generate(next(folders), **shape) for name, shape in SHAPES.items()})


def runs(scratch: Path, sets: dict[str, ingest.Inputs]) -> None:
    measured = ((name, whole_run(inputs, scratch / "out")) for name, inputs in sets.items())
    show(["seconds", *COLUMNS], ([name, *map(found.get, COLUMNS)] for name, found in measured))


if __name__ == "__main__":
    sections = {
        section.__name__: section for section in (small, presets, large, sizing, growth, shapes)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("sections", nargs="*", default=list(sections))
    given = parser.parse_args()
    for name in given.sections:
        alone(sections[name], given.scratch.resolve(), given.data.resolve())
