"""trustrec beside MLlib's ALS and the implicit library, on the same data and cores.

python benchmarks/speed.py SCRATCH [--ratings 10000000]

MLlib gets the faster of one and two blocks per core, with the system's OpenBLAS and without.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from harness import alone, show, timed, whole_run
from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame
from synthetic import dense_dataset, generate
from threadpoolctl import threadpool_limits

from trustrec_spark import pmf, recommend, session
from trustrec_spark.blocks.lineage import settled
from trustrec_spark.config import Settings
from trustrec_spark.pmf.tuning import choose
from trustrec_spark.schemas import TRUST, empty

ITERATIONS = 10
JUDGED_USERS = 5_000
MLLIB_JOBS = {
    "ratings": {"rank": 10, "regParam": 0.05},
    "lists": {"rank": 64, "regParam": 0.1, "implicitPrefs": True, "alpha": 5.0},
}
NO_NATIVE = " ".join(f"-Ddev.ludovic.netlib.{part}.nativeLib=none" for part in ("blas", "lapack"))


def matrix(table: DataFrame, column: str) -> np.ndarray:
    rows = table.select("id", column).toPandas()
    vectors = np.zeros((rows.id.max() + 1, len(rows[column][0])), np.float32)
    vectors[rows.id] = np.stack(rows[column])
    return vectors


def rmse(folder: Path, users: np.ndarray, items: np.ndarray) -> float:
    held = pd.read_parquet(folder / "held_out").query("user_id < @JUDGED_USERS")
    predicted = (users[held.user_id] * items[held.item_id]).sum(axis=1).clip(1, 5)
    return float(np.sqrt(np.mean((predicted - held.rating) ** 2)))


def interactions(folder: Path, shape: tuple[int, int] | None = None) -> scipy.sparse.csr_matrix:
    rows = pd.read_parquet(folder)
    ones = np.ones(len(rows), np.float32)
    return scipy.sparse.csr_matrix((ones, (rows.user_id, rows.item_id)), shape=shape)


def ndcg(folder: Path, users: np.ndarray, items: np.ndarray) -> float:
    shape, discounts = (len(users), len(items)), 1 / np.log2(np.arange(2, 12))
    seen, held = (interactions(folder / p, shape)[:JUDGED_USERS] for p in ("ratings", "held_out"))
    scores = users[:JUDGED_USERS] @ items.T
    scores[seen.nonzero()] = -np.inf
    top = np.argpartition(-scores, np.arange(10), axis=1)[:, :10]
    gains, wanted = np.take_along_axis(held.toarray(), top, 1) @ discounts, held.getnnz(axis=1)
    return float((gains / discounts.cumsum()[wanted.clip(1, 10) - 1])[wanted > 0].mean())


def consume(*frames: DataFrame) -> None:
    for frame in frames:
        frame.write.format("noop").mode("overwrite").save()


def ours(folder: Path, ratings: int) -> dict[str, Any]:
    spark = session.start(20 * ratings)
    data, trust = dense_dataset(spark, folder), empty(spark, TRUST)

    def fit(settings: Settings) -> Any:
        model = pmf.fit(data, trust, settings)
        consume(model.user_factors, model.item_factors)
        return model

    def rating_model(iterations: int) -> Any:
        bare = {"iterations": iterations, "embedding": 0}
        return fit(Settings(pmf=bare, lists={"ranking": "rating"}))

    rating_model(1)  # MLlib's JVM is warmed too, by its trials
    seconds, model = timed(rating_model, ITERATIONS)
    users = model.user_factors.selectExpr("id", "concat(array(bias, 1F), factors) as row")
    items = model.item_factors.selectExpr("id", "concat(array(1F, bias), factors) as row")
    found = {"ratings": (seconds, rmse(folder, matrix(users, "row"), matrix(items, "row")))}

    data.facts.explicit = False  # every rating counts as one interaction, as for the peers
    biases_only = {"rank": 0, "iterations": 1, "features": False}
    tuned = choose(data, trust, Settings().lists).chosen  # timed in the whole run, not here
    chosen = {name: tuned[name] for name in ("confidence", "regularisation", "trend_days")}
    factors_alone = dict.fromkeys(tuned, 0) | chosen | {"factors": 1, "iterations": ITERATIONS}
    settings = Settings(pmf=biases_only, lists=factors_alone)
    seconds, model = timed(fit, settings)
    tables = [settled(table, "id") for table in (model.user_factors, model.item_factors)]
    found["lists"] = seconds, ndcg(folder, *(matrix(table, "list_factors") for table in tables))
    model = type(model)(*tables, model.facts)
    seconds, _ = timed(lambda: consume(recommend.recommend(data, trust, model, settings)))
    return found | {"top": (seconds, None), "chosen": chosen}


def mllib(folder: Path, ratings: int, native: bool, job: str, blocks: int | None) -> Any:
    """With no block count, the seconds of a short trial for each; else the full measurements."""
    os.environ["JAVA_TOOL_OPTIONS"] = "" if native else NO_NATIVE
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    spark = session.start(20 * ratings)
    library = spark._jvm.dev.ludovic.netlib.blas.BLAS.getInstance().getClass().getSimpleName()
    if native != (library == "JNIBLAS"):
        raise RuntimeError(f"MLlib's BLAS is {library}. Install OpenBLAS (libopenblas0).")
    events = dense_dataset(spark, folder).events
    events = events.selectExpr("user", "item", "1F as rating") if job == "lists" else events

    def fit(blocks: int, iterations: int, rows: DataFrame = events) -> Any:
        als = ALS(maxIter=iterations, numUserBlocks=blocks, numItemBlocks=blocks, seed=0)
        return als.setParams(**MLLIB_JOBS[job]).fit(rows)

    cores = spark.sparkContext.defaultParallelism
    fit(cores, 2, events.where("user < 2000 and item < 2000"))
    if blocks is None:
        return {count: timed(fit, count, 2)[0] for count in (cores, 2 * cores)}
    seconds, model = timed(fit, blocks, ITERATIONS)
    factors = matrix(model.userFactors, "features"), matrix(model.itemFactors, "features")
    if job == "ratings":
        return {job: (seconds, rmse(folder, *factors))}
    top, _ = timed(lambda: consume(model.recommendForAllUsers(10)))
    return {job: (seconds, ndcg(folder, *factors)), "top": (top, None)}


def single_machine(folder: Path, chosen: dict[str, float]) -> dict[str, tuple[float, float | None]]:
    from implicit.cpu.als import AlternatingLeastSquares

    seen = interactions(folder / "ratings")
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            64,
            chosen["regularisation"],
            1 + chosen["confidence"],
            iterations=ITERATIONS,
            random_state=0,
        )
        seconds, _ = timed(model.fit, seen, show_progress=False)
    top, _ = timed(model.recommend, np.arange(seen.shape[0]), seen, 10)
    quality = ndcg(folder, model.user_factors, model.item_factors)
    return {"lists": (seconds, quality), "top": (top, None)}


def main(scratch: Path, ratings: int) -> None:
    folder = scratch / str(ratings)
    inputs, theirs, trials = generate(folder, ratings), {}, []
    for job in MLLIB_JOBS:
        tried = [
            (seconds, native, blocks)
            for native in (True, False)
            for blocks, seconds in alone(mllib, folder, ratings, native, job, None).items()
        ]
        trials += [(job, native, blocks, seconds) for seconds, native, blocks in tried]
        _, native, blocks = min(tried)
        theirs |= alone(mllib, folder, ratings, native, job, blocks)
    show(["MLlib, 2 iterations", "OpenBLAS", "blocks", "seconds"], trials)
    mine = alone(ours, folder, ratings)
    limit = alone(single_machine, folder, mine["chosen"])
    stages = whole_run(inputs, scratch / "out")
    mine["run"], theirs["run"] = (
        (stages["total"], None),
        (theirs["lists"][0] + theirs["top"][0], None),
    )

    def cell(seconds: float | None = None, quality: float | None = None) -> str:
        return (f"{seconds:.1f} s" if seconds else "") + (f" ({quality:.4f})" if quality else "")

    titles = {
        "ratings": "ratings fit, rank 10 (RMSE)",
        "lists": "list-model fit, rank 64 (NDCG@10)",
        "top": "top 10 for all users",
        "run": "the whole default run, against MLlib's rank-64 fit and lists",
    }
    rows = [
        (
            title,
            cell(*mine[job]),
            cell(*theirs[job]),
            f"{theirs[job][0] / mine[job][0]:.1f}x",
            cell(*limit.get(job, ())),
        )
        for job, title in titles.items()
    ]
    show([f"{ratings:,} ratings", "trustrec", "MLlib", "faster by", "implicit"], rows)
    show(list(stages), [stages.values()])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--ratings", type=int, default=10_000_000)
    main(**vars(parser.parse_args()))
