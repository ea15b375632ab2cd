"""The whole product behind the methods of MLlib's ALS."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.recommendation import _ALSModelParams
from pyspark.ml.util import MLReadable, MLWritable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark import schemas, session
from trustrec_spark.blocks.lineage import computed
from trustrec_spark.config import Settings, loader, overlay
from trustrec_spark.ml import params
from trustrec_spark.ml.als import among, dot, same_id
from trustrec_spark.ml.params import (
    ANY_IDS,
    NO_EFFECT,
    OURS,
    Parts,
    Reader,
    Writer,
    columns,
    described,
    with_setters,
)

FRAMES = ("trust", "users", "items", "labels")


def _param(name: str, doc: str, converter: Any = TypeConverters.toString) -> Param:
    return Param(Params._dummy(), name, doc, converter)


def _as_json(settings: Any) -> str:
    """What was set, as text, which is all that a saved parameter can be."""
    if isinstance(settings, Settings):
        return settings.model_dump_json(exclude_unset=True)
    return settings if isinstance(settings, str) else json.dumps(settings)


def _tables(result: Any) -> dict[str, DataFrame]:
    return {name: part for name, part in vars(result).items() if isinstance(part, DataFrame)}


@contextmanager
def _freed(data: schemas.Dataset) -> Iterator[schemas.Dataset]:
    """Leave nothing in the caller's session but the item model, which all calls for lists use."""
    try:
        yield data
    finally:
        data.blocks.release(everything=True, but=["items"])


@described(
    **ANY_IDS,
    blockSize=NO_EFFECT,
    coldStartStrategy="what unknown ids get: an estimate, nan, or drop to leave their rows out",
)
class _Params(_ALSModelParams):
    implicitPrefs = _param("implicitPrefs", "whether rows are purchases", TypeConverters.toBoolean)
    settings = _param("settings", "a Settings, or its sections as a dictionary", _as_json)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(userCol="user", itemCol="item", coldStartStrategy="estimate")
        self._setDefault(implicitPrefs=False, settings="{}")

    def getImplicitPrefs(self) -> bool:
        return self.getOrDefault("implicitPrefs")

    def getSettings(self) -> Settings:
        return loader.load(**json.loads(self.getOrDefault("settings")))


@with_setters
class Recommender(Estimator, _Params, MLReadable, MLWritable):
    """The stages of `trustrec run`. `trust`, `users`, `items` and `labels` are its other inputs."""

    ratingCol = _param(
        "ratingCol", "the rating, or with implicitPrefs the quantity if there is one"
    )
    timeCol = _param("timeCol", "when it happened; without it, no time is read")

    def __init__(self, **given: Any) -> None:
        super().__init__()
        self._setDefault(ratingCol="rating", timeCol="")
        self.frames: dict[str, DataFrame] = {}
        self.setParams(**given)

    def setParams(self, **given: Any) -> "Recommender":
        frames = {name: given.pop(name) for name in FRAMES if name in given}
        self.frames = {n: f for n, f in (self.frames | frames).items() if f is not None}
        return params.set_all(self, given)

    def getRatingCol(self) -> str:
        return self.getOrDefault("ratingCol")

    def getTimeCol(self) -> str:
        return self.getOrDefault("timeCol")

    def _fit(self, dataset: DataFrame) -> "RecommenderModel":
        from trustrec_spark import ingest, pmf, recommend, shilling, trust  # Numba is slow

        kind, value = (
            ("purchases", "quantity") if self.getImplicitPrefs() else ("ratings", "rating")
        )
        roles = {
            "userCol": "user_id",
            "itemCol": "item_id",
            "ratingCol": value,
            "timeCol": "timestamp",
        }
        columns(dataset, self, "userCol", "itemCol")
        given = {role: self.getOrDefault(param) for param, role in roles.items()}
        if kind == "purchases" and not self.isSet("ratingCol") and "rating" not in dataset.columns:
            given[value] = ""
        columns(dataset, self, *(param for param, role in roles.items() if given[role]))
        named = {kind: {"columns": {role: name or "none" for role, name in given.items()}}}
        settings = loader.load(**overlay(named, json.loads(self.getOrDefault("settings"))))
        if "trust" in self.frames:
            session.need_graphframes(dataset.sparkSession)
        data = ingest.prepare(settings, **{kind: dataset}, **self.frames)
        recommend.check_rules(data, settings)
        with _freed(replace(data)) as whole:
            suspects = computed(shilling.find_suspects(whole, settings.shilling))
            clean = whole.without(suspects)
            network = computed(trust.compute_trust(clean, settings.network))
            fitted = pmf.fit(clean, network, settings)
            tables: dict[str, Any] = {n: computed(t) for n, t in _tables(fitted).items()}
        model = RecommenderModel(data, suspects, network, replace(fitted, **tables))
        return self._copyValues(model._resetUid(self.uid))

    def write(self) -> Writer:
        return Writer(self, (self.frames, {}))

    @classmethod
    def read(cls) -> Reader:
        return Reader(cls, lambda parts: cls(**parts[0]))


@with_setters
class RecommenderModel(Model, _Params, MLReadable, MLWritable):
    """Lists leave out what a user has, unless `recommend.include_seen` is set."""

    def __init__(
        self, data: schemas.Dataset, suspects: DataFrame, trust: DataFrame, model: schemas.Model
    ) -> None:
        super().__init__()
        self.data, self.suspects, self.trust, self.model = data, suspects, trust, model

    @cached_property
    def _clean(self) -> schemas.Dataset:
        """It has one more user, with no events, who stands for everybody unknown."""
        facts = self.data.facts.model_copy(update={"users": self.data.facts.users + 1})
        layout = schemas.Layout.of(self.getSettings())
        return replace(self.data, facts=facts, layout=layout).without(self.suspects)

    @property
    def rank(self) -> int:
        return self.getSettings().lists.rank

    @property
    def userFactors(self) -> DataFrame:
        return self._factors("user", self.model.user_factors)

    @property
    def itemFactors(self) -> DataFrame:
        return self._factors("item", self.model.item_factors)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        """The predicted rating or, with `implicitPrefs`, the factors' preference as in MLlib."""
        from trustrec_spark import recommend

        user, item = columns(dataset, self, "userCol", "itemCol")
        pairs = dataset.select(F.struct("*").alias("row"), user.alias("u"), item.alias("i"))
        for side, table in (("user", self.model.user_factors), ("item", self.model.item_factors)):
            known = self._ids(side).join(
                table.selectExpr(f"id AS {side}", f"list_factors AS {side}_row"), side
            )
            known = known.select(f"{side}_id", side, f"{side}_row")
            pairs = pairs.join(known, same_id(pairs, F.col(side[0]), known), "left")
        settings = self.getSettings()
        if self.getImplicitPrefs() and settings.lists.ranking == "blend":
            scored = pairs.withColumn(
                "prediction", F.coalesce(dot("user_row", "item_row", self.rank), F.lit(0))
            )
        else:
            pairs = pairs.select("row", "user", "item")
            with _freed(self._clean) as data:
                scored = recommend.predict(
                    data, self.trust, self.model, settings, pairs, dense=True
                )
        always = self.getColdStartStrategy().lower() == "estimate"
        is_known = F.lit(always) | (F.col("user").isNotNull() & F.col("item").isNotNull())
        scored = scored.select("row.*", F.when(is_known, F.col("prediction")).alias(OURS))
        rule = self.copy({self.coldStartStrategy: "nan"}) if always else self
        return params.with_prediction(rule, dataset, scored, F.col(OURS))

    def recommendForAllUsers(self, numItems: int) -> DataFrame:
        return self._lists(self._ids("user"), numItems)

    def recommendForUserSubset(self, dataset: DataFrame, numItems: int) -> DataFrame:
        """A user whom the model does not know gets the list of somebody with no events."""
        (user,) = columns(dataset, self, "userCol")
        known = self._ids("user")
        if self.getColdStartStrategy().lower() == "drop":
            return self._lists(among(known, dataset, user), numItems)
        wanted = dataset.select(user.alias("wanted")).dropna().distinct()
        users = wanted.join(known, same_id(wanted, F.col("wanted"), known), "left")
        stranger = F.lit(self.data.facts.users)
        users = users.select(F.col("wanted").alias("user_id"), F.coalesce("user", stranger))
        return self._lists(users.toDF("user_id", "user"), numItems)

    def recommendForAllItems(self, numUsers: int) -> DataFrame:
        return self._audiences(self._ids("item"), numUsers)

    def recommendForItemSubset(self, dataset: DataFrame, numUsers: int) -> DataFrame:
        items = among(self._ids("item"), dataset, *columns(dataset, self, "itemCol"))
        return self._audiences(items, numUsers)

    def _lists(self, users: DataFrame, count: int) -> DataFrame:
        from trustrec_spark import recommend

        params.check_count(count)
        given = overlay(json.loads(self.getOrDefault("settings")), {"recommend": {"top_n": count}})
        with _freed(self._clean) as data:
            rows = recommend.recommend(data, self.trust, self.model, loader.load(**given))
            rows = computed(rows.select("user", "item", "score"))
        rows = rows.join(users, "user").join(self._ids("item"), "item")
        names = self.getUserCol(), self.getItemCol()
        return params.as_lists(rows.select("user_id", "item_id", "score"), names, count)

    def _audiences(self, items: DataFrame, count: int) -> DataFrame:
        from trustrec_spark import recommend

        params.check_count(count)
        with _freed(self._clean) as data:
            rows = recommend.audience(
                data, self.trust, self.model, self.getSettings(), items, count
            )
            rows = computed(rows)
        rows = rows.join(self._ids("user"), "user").join(self._ids("item"), "item")
        names = self.getItemCol(), self.getUserCol()
        return params.as_lists(rows.select("item_id", "user_id", "score"), names, count)

    def _ids(self, side: str) -> DataFrame:
        return getattr(self.data, f"{side}s").select(f"{side}_id", side)

    def _factors(self, side: str, table: DataFrame) -> DataFrame:
        named = table.join(self._ids(side), F.col("id") == F.col(side))
        return named.selectExpr(f"{side}_id AS id", "list_factors AS features")

    def write(self) -> Writer:
        tables = _tables(self.data) | _tables(self.model)
        tables |= {"suspects": self.suspects, "trust": self.trust}
        facts = {"data": self.data.facts, "model": self.model.facts}
        return Writer(
            self, (tables, {name: f.model_dump(mode="json") for name, f in facts.items()})
        )

    @classmethod
    def read(cls) -> Reader:
        def build(parts: Parts) -> RecommenderModel:
            tables, facts = dict(parts[0]), parts[1]
            suspects = tables.pop("suspects")

            def own(kind: Any) -> dict[str, Any]:
                return {name: t for name, t in tables.items() if name in kind.__dataclass_fields__}

            data = schemas.Dataset(**own(schemas.Dataset), facts=schemas.DataFacts(**facts["data"]))
            model = schemas.Model(**own(schemas.Model), facts=schemas.ModelFacts(**facts["model"]))
            return cls(data, suspects, tables["trust"], model)

        return Reader(cls, build)
