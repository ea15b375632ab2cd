"""The bare fits, as a job that `speed.py` submits. It prints one line of JSON for each.

spark-submit benchmarks/fits.py FOLDER (trustrec|drop-in|mllib):(ratings|lists|lost):BLOCKS ...
"""

import json
import os
import sys
import threading
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from harness import shuffled, timed
from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame
from standalone import kill_executor
from synthetic import dense_dataset

from trustrec_spark import session
from trustrec_spark.als.embedding import AlsInputs
from trustrec_spark.als.factorising import FitPlan, factorise
from trustrec_spark.als.loop import alternate
from trustrec_spark.als.mllib import MllibObjective
from trustrec_spark.blocks.exchange import interleave
from trustrec_spark.config import Settings
from trustrec_spark.data.dataset import Dataset, Layout
from trustrec_spark.items.attributes import attributes_of
from trustrec_spark.pmf.rating_model import RatingInputs, fit_ratings
from trustrec_spark.ranking.parameters import ListParameters
from trustrec_spark.schemas import ModelFacts

ITERATIONS, JUDGED_USERS = 10, 5_000
LONG_FIT, KILLED_AT = 30, 0.8  # iterations, and the share of their time
MLLIB = {
    "ratings": {"rank": 10, "regParam": 0.05},
    "lists": {"rank": 64, "regParam": 0.1, "implicitPrefs": True, "alpha": 5.0, "ratingCol": "one"},
}


def rmse(folder: Path, users: np.ndarray, items: np.ndarray) -> float:
    held = pd.read_parquet(folder / "held_out", filters=[("user_id", "<", JUDGED_USERS)])
    predicted = (users[held.user_id] * items[held.item_id]).sum(axis=1).clip(1, 5)
    return float(np.sqrt(np.mean((predicted - held.rating) ** 2)))


def ndcg(folder: Path, users: np.ndarray, items: np.ndarray) -> float:
    def matrix(part: str) -> Any:
        rows = pd.read_parquet(folder / part, filters=[("user_id", "<", JUDGED_USERS)])
        entries = np.ones(len(rows), np.float32), (rows.user_id, rows.item_id)
        return scipy.sparse.csr_matrix(entries, shape=(JUDGED_USERS, len(items)))

    held, discounts = matrix("held_out"), 1 / np.log2(np.arange(2, 12))
    scores = users[:JUDGED_USERS] @ items.T
    scores[matrix("ratings").nonzero()] = -np.inf
    top = np.argpartition(-scores, np.arange(10), axis=1)[:, :10]
    gains, wanted = np.take_along_axis(held.toarray(), top, 1) @ discounts, held.getnnz(axis=1)
    return float((gains / discounts.cumsum()[wanted.clip(1, 10) - 1])[wanted > 0].mean())


def ours(data: Dataset, job: str, blocks: int, iterations: int) -> Any:
    """Fits from the unblocked DataFrame, and gives a function that fetches the factors."""
    data = replace(data, layout=Layout(blocks))
    sides = AlsInputs(data.blocks).sides
    if job == "ratings":
        settings = Settings(pmf={"embedding": 0}).pmf
        inputs = RatingInputs(sides, None, data.blocks.grid.none(), attributes_of(data))
        fitted, _ = fit_ratings(data.facts, settings, inputs, iterations, {})
    else:  # every rating counts as one interaction, as for MLlib
        facts = data.facts.model_copy(update={"explicit": False})
        objective = ListParameters.of(facts, Settings().lists, ModelFacts()).objective
        fitted = alternate(objective, sides, iterations).cache().computed()

    def factors() -> list[np.ndarray]:
        parts = fitted.collect()
        data.blocks.release(everything=True)
        users, items = (interleave([part[side] for part in parts]) for side in (0, 1))
        if job == "ratings":
            return [np.insert(users, 1, 1, axis=1), np.insert(items, 0, 1, axis=1)]
        return [users, items]

    return factors


def drop_in(data: Dataset, job: str, blocks: int, iterations: int) -> Any:
    """What `trustrec_spark.ml.ALS` does with MLlib's parameters, on a given number of blocks."""
    given = MLLIB[job]
    objective = MllibObjective(given["regParam"], given.get("alpha"))
    value = "1F" if job == "lists" else "value"
    rows = data.events.selectExpr("user", "item", f"{value} AS rating")
    tables = factorise(rows, FitPlan(objective, given["rank"], iterations, seed=0), blocks)
    return lambda: list(map(as_matrix, tables))


def as_matrix(factors: DataFrame) -> np.ndarray:
    rows = factors.toPandas()
    vectors = np.zeros((rows.id.max() + 1, len(rows.features[0])), np.float32)
    vectors[rows.id] = np.stack(rows.features)
    return vectors


def mllib(data: Dataset, job: str, blocks: int, iterations: int) -> Any:
    events = data.events.selectExpr("user", "item", "float(value) AS rating", "1F AS one")
    model = ALS(maxIter=iterations, seed=0, **MLLIB[job]).setNumBlocks(blocks).fit(events)

    def factors() -> list[np.ndarray]:
        return [as_matrix(model.userFactors), as_matrix(model.itemFactors)]

    factors.top = lambda: model.recommendForAllUsers(10).write.format("noop").mode("append").save()
    return factors


FITS = {"trustrec": ours, "drop-in": drop_in, "mllib": mllib}


def measure(folder: Path, data: Dataset, who: str, job: str, blocks: int) -> dict[str, Any]:
    spark, fit = data.events.sparkSession, FITS[who]
    if job == "lost":
        whole, factors = timed(fit, data, "lists", blocks, LONG_FIT)
        expected, worker = factors(), int(os.environ["WORKER_PID"])
        threading.Timer(KILLED_AT * whole, kill_executor, [worker]).start()
        seconds, factors = timed(fit, data, "lists", blocks, LONG_FIT)
        gaps = (np.abs(a - b).max() for a, b in zip(expected, factors(), strict=True))
        return {"seconds": seconds, "undisturbed": whole, "difference": float(max(gaps))}
    before = shuffled(spark)
    seconds, factors = timed(fit, data, job, blocks, ITERATIONS)
    found = {"seconds": seconds, "bytes": shuffled(spark) - before}
    if who == "mllib" and job == "lists":
        found["top"] = timed(factors.top)[0]
    return found | {"quality": (rmse if job == "ratings" else ndcg)(folder, *factors())}


if __name__ == "__main__":
    folder, warmed = Path(sys.argv[1]), set()
    data = dense_dataset(session.start(200_000_000), folder)
    for name in sys.argv[2:]:
        who, job, blocks = name.split(":")
        if job != "lost" and (who, job) not in warmed:  # one iteration warms the JVMs
            FITS[who](data, job, 2, 1)()
            warmed.add((who, job))
        print(
            "\nMEASURED",
            json.dumps({name: measure(folder, data, who, job, int(blocks))}),
            flush=True,
        )
