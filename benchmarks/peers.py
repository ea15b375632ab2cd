"""trustrec with default settings beside other recommenders, on public data.

python benchmarks/peers.py DATA [set ...]        (needs the `benchmarks` extra)

All are scored by `trustrec evaluate`'s split and metrics, on users with history. Where a peer has
several settings here, its best on the test rows is shown, which flatters it.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse as sp
from harness import PUBLIC, public, show
from pyspark.ml.recommendation import ALS

from trustrec_spark import evaluation, session
from trustrec_spark.config import Settings
from trustrec_spark.evaluation import Split, metrics

RANKED_ITEMS, EASE_ITEMS = 12_000, 6_000


def rmse(train: pd.DataFrame, test: pd.DataFrame, predicted: Any) -> float:
    clipped = np.clip(predicted, train.rating.min(), train.rating.max())
    return float(np.sqrt(np.mean((clipped - test.rating.to_numpy()) ** 2)))


def by_surprise(name: str, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    import surprise

    reader = surprise.Reader(rating_scale=(train.rating.min(), train.rating.max()))
    rows = surprise.Dataset.load_from_df(train[["user", "item", "rating"]], reader)
    model = getattr(surprise, name)(random_state=0).fit(rows.build_full_trainset())
    return np.array([model.predict(u, i).est for u, i in zip(test.user, test.item, strict=True)])


def by_myfm(train: pd.DataFrame, test: pd.DataFrame, has: sp.csr_matrix) -> np.ndarray:
    """Gibbs-sampled SVD++ of rank 10."""
    import myfm

    users, items = has.shape
    implicit = sp.diags(np.maximum(has.getnnz(axis=1), 1) ** -0.5) @ has
    tables = sp.hstack([sp.eye(users), implicit], format="csr"), sp.eye(items, format="csr")

    def blocks(rows: pd.DataFrame) -> list[Any]:
        return [
            myfm.RelationBlock(ids, t)
            for ids, t in zip((rows.user, rows.item), tables, strict=True)
        ]

    model = myfm.MyFMRegressor(rank=10, random_seed=0)
    plan = {"n_iter": 100, "n_kept_samples": 80, "group_shapes": [users, items, items]}
    model.fit(None, train.rating.to_numpy(float), X_rel=blocks(train), **plan)
    return model.predict(None, blocks(test))


def by_mllib(split: Split, **settings: Any) -> list[np.ndarray]:
    events = split.train.pairs.selectExpr("user", "item", "rating", "1F as one")
    model = ALS(numUserBlocks=2, numItemBlocks=2, seed=0, **settings).fit(events)
    factors = []
    for table, total in ((model.userFactors, "users"), (model.itemFactors, "items")):
        rows = table.toPandas()
        factors.append(np.zeros((getattr(split.train.facts, total), model.rank), np.float32))
        factors[-1][rows.id] = np.stack(rows.features)
    return factors


def rating_peers(split: Split, train: pd.DataFrame, test: pd.DataFrame, has: Any) -> list[float]:
    def mllib(regularisation: float) -> np.ndarray:
        p, q = by_mllib(split, regParam=regularisation)
        known = has.getnnz(axis=0)[test.item] > 0
        return np.where(known, (p[test.user] * q[test.item]).sum(axis=1), train.rating.mean())

    return [
        min(rmse(train, test, mllib(value)) for value in (0.1, 0.2, 0.4)),
        rmse(train, test, by_surprise("SVDpp", train, test)),
        rmse(train, test, by_myfm(train, test, has)),
    ]


def list_peers(split: Split, test: pd.DataFrame, has: sp.csr_matrix) -> list[float]:
    from implicit.cpu.als import AlternatingLeastSquares

    spark, users = split.test.sparkSession, test.user.unique()
    popular = np.argsort(-has.getnnz(axis=0), kind="stable")[:RANKED_ITEMS]
    seen = has[:, popular]

    def ndcg(left: Any, right: np.ndarray) -> float:
        lists = []
        for chunk in np.array_split(users, len(users) // 2000 + 1):
            scores = left[chunk] @ right
            scores[seen[chunk, : right.shape[1]].nonzero()] = -np.inf
            top = np.argpartition(-scores, 10, axis=1)[:, :10]
            order = np.argsort(-np.take_along_axis(scores, top, 1), axis=1)
            lists.append(popular[np.take_along_axis(top, order, 1)])
        ranks = np.tile(np.arange(1, 11), len(users))
        table = {"user": users.repeat(10), "item": np.concatenate(lists).ravel(), "rank": ranks}
        wanted = spark.createDataFrame(test.assign(prediction=0.0))
        scored = metrics.per_user(wanted, spark.createDataFrame(pd.DataFrame(table)), 10)
        return scored.agg({"ndcg": "avg"}).first()[0]

    def implicit(regularisation: float, confidence: float) -> float:
        model = AlternatingLeastSquares(64, regularisation, confidence, random_state=0)
        model.fit(seen, show_progress=False)
        return ndcg(model.user_factors, model.item_factors.T)

    def ease(regularisation: float) -> float:
        x = seen[:, :EASE_ITEMS]
        gram = (x.T @ x).toarray() + regularisation * np.eye(x.shape[1], dtype=np.float32)
        inverse = scipy.linalg.inv(gram, assume_a="pos")
        return ndcg(x, np.eye(len(gram), dtype=np.float32) - inverse / np.diag(inverse))

    p, q = by_mllib(split, implicitPrefs=True, ratingCol="one")
    return [
        ndcg(p, q[popular].T),
        max(implicit(*pair) for pair in ((15, 3), (15, 6), (40, 6), (100, 13))),
        max(map(ease, (50, 200, 800))),
    ]


def rows(folder: Path, names: list[str]) -> Iterator[list[Any]]:
    spark = session.start(100_000_000)
    spark.conf.set("spark.sql.execution.arrow.pyspark.enabled", "true")
    for name in names:
        data = public(spark, folder, name)
        data.facts.time_range = None  # a random split is no test of trend, so time plays no part
        split = evaluation.random_split(data)
        models = {model: Settings(model=model) for model in ("trustrec", "popular")}
        found = evaluation.evaluate(split, models).where("group = 'with history'").collect()
        ours = {(row.model, row.metric): row.value for row in found}
        train, test = (
            t.select("user", "item", "rating").toPandas() for t in (split.train.pairs, split.test)
        )
        test, shape = test[test.user.isin(train.user)], (data.facts.users, data.facts.items)
        has = sp.csr_matrix((np.ones(len(train), np.float32), (train.user, train.item)), shape)
        errors: list[Any] = [""] * 4
        if data.facts.explicit:
            errors = [ours["trustrec", "rmse"], *rating_peers(split, train, test, has)]
        lists = [ours["trustrec", "ndcg"], ours["popular", "ndcg"], *list_peers(split, test, has)]
        yield [name, *errors, *lists]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "sets", nargs="*", default=[name for name in PUBLIC if name != "online-retail"]
    )
    given = parser.parse_args()
    errors = ["RMSE: trustrec", "MLlib", "Surprise SVD++", "myFM Bayesian SVD++"]
    lists = ["NDCG@10: trustrec", "popular", "MLlib (defaults)", "implicit", "EASE"]
    show(["", *errors, *lists], rows(given.data.resolve(), given.sets), 4)
