"""The two papers' experiments, redone on public data.

python benchmarks/papers.py DATA FIGURES        (needs the `benchmarks` extra)
"""

import argparse
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from harness import public, show
from peers import by_surprise
from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F

from trustrec_spark import evaluation, pmf, recommend, session, shilling
from trustrec_spark.blocks.lineage import computed
from trustrec_spark.config import Settings
from trustrec_spark.evaluation.comparison import SharedStages

NEIGHBOURHOODS = ("fst-cf", "cf", "tsr", "tubcf")
NEIGHBOURS, SHARES, ATTACK_SIZES = (
    (5, 10, 20, 30, 50),
    (0.1, 0.3, 0.5, 0.7, 0.9),
    (0.01, 0.03, 0.05),
)
Curves = dict[str, list[float]]


def errors(
    stages: SharedStages, test: Any, model: str, k: int | None = None, **sections: Any
) -> Any:
    """MAE, RMSE and influence. `k` cuts a wider trust table to each user's k best."""
    settings = Settings(model=model, **sections)
    with stages.fitted(settings) as fitted:
        data, trust = fitted.clean, computed(fitted.trust.frame())
    if k:
        place = F.row_number().over(
            Window.partitionBy("truster").orderBy(F.desc("weight"), "trustee")
        )
        trust = trust.withColumn("place", place).where(F.col("place") <= k)
    rows = recommend.predict(
        data, trust, pmf.fit(data, trust, settings), settings, test, dense=True
    )
    return summary(rows.selectExpr("prediction - rating as error").toPandas().error)


def summary(error: Any) -> dict[str, float]:
    mae, rmse = float(np.abs(error).mean()), float(np.sqrt((error**2).mean()))
    return {"MAE": mae, "RMSE": rmse, "influence": 2 * mae * rmse / (mae + rmse)}


def draw(axes: Any, title: str, label: str, xs: Any, curves: Curves) -> None:
    for name, values in curves.items():
        axes.plot(xs, values, marker="o", label=name)
    axes.set(title=title, xlabel=label)
    axes.legend()
    show([f"{title} by {label}", *map(str, xs)], ([n, *v] for n, v in curves.items()), 5)


def fst_cf(spark: SparkSession, folder: Path, name: str, axes: Any) -> None:
    split = evaluation.random_split(public(spark, folder, name), newcomers=0)
    clean, test, wide = SharedStages(split.train), split.test, {"keep": max(NEIGHBOURS)}
    by_k = {
        model: [errors(clean, test, model, k, network=wide)["MAE"] for k in NEIGHBOURS]
        for model in NEIGHBOURHOODS
    }
    draw(axes[0], f"{name}: MAE", "neighbours", NEIGHBOURS, by_k)
    by_share = {
        letter: [errors(clean, test, "fst-cf", network={key: x})["influence"] for x in SHARES]
        for letter, key in (("α", "own_share"), ("β", "direct_share"))
    }
    draw(axes[1], f"{name}: influence", "α or β", SHARES, by_share)
    attacked = {model: [values[NEIGHBOURS.index(20)]] for model, values in by_k.items()}
    for size in ATTACK_SIZES:
        stages = SharedStages(
            shilling.attack(split.train, shilling.Attack(size=size, filler=0.05))[0]
        )
        for model, values in attacked.items():
            values.append(errors(stages, test, model)["MAE"])
    draw(axes[2], f"{name}: MAE", "size of the mixed attack", (0, *ATTACK_SIZES), attacked)
    others = {
        "fst-cf without its shilling rule": errors(
            clean, test, "fst-cf", shilling={"rule": "none"}
        ),
        "biases alone": errors(clean, test, "popular"),
    }
    show([name, "MAE"], ([model, found["MAE"]] for model, found in others.items()), 5)


def it_pmf(spark: SparkSession, folder: Path, axes: Any) -> None:
    data = public(spark, folder, "online-retail", "purchases.scaling=linear")
    split = evaluation.random_split(data, newcomers=0)
    stages, train, test = (
        SharedStages(split.train),
        split.train.pairs.toPandas(),
        split.test.toPandas(),
    )
    found = {m: errors(stages, split.test, m) for m in ("it-pmf", "pmf", "ttpmf", "svd")}
    for name in ("SVDpp", "NMF"):
        found[f"Surprise {name}"] = summary(by_surprise(name, train, test) - test.rating)
    found["the training mean"] = summary(train.rating.mean() - test.rating)
    show(["Online Retail", "MAE", "RMSE"], ([m, e["MAE"], e["RMSE"]] for m, e in found.items()), 6)
    curves = {
        "α": [errors(stages, split.test, "it-pmf", pmf={"alpha": x}) for x in SHARES],
        "β": [errors(stages, split.test, "it-pmf", network={"ptrust_share": x}) for x in SHARES],
    }
    for panel, metric in zip(axes, ("MAE", "RMSE"), strict=True):
        values = {letter: [1000 * e[metric] for e in curve] for letter, curve in curves.items()}
        draw(panel, f"Online Retail: 1000 × {metric}", "α or β", SHARES, values)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("figures", type=Path)
    given, started = parser.parse_args(), session.start(20_000_000)
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    it_pmf(started, given.data.resolve(), panels)
    figure.savefig(given.figures / "it-pmf.png", dpi=90)
    figure, panels = plt.subplots(2, 3, figsize=(12, 6.5), layout="constrained")
    for row, data_set in zip(panels, ("ml-latest-small", "filmtrust"), strict=True):
        fst_cf(started, given.data.resolve(), data_set, row)
    figure.savefig(given.figures / "fst-cf.png", dpi=90)
