"""The whole product behind the methods of MLlib's ALS."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pyspark.ml import Estimator, Model
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.util import MLReadable, MLWritable
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark import schemas, session
from trustrec_spark.als.lists import as_lists
from trustrec_spark.blocks.lineage import computed
from trustrec_spark.config import Settings, loader, overlay
from trustrec_spark.errors import InputError
from trustrec_spark.jvm.ml import AlsModelParams
from trustrec_spark.ml import params
from trustrec_spark.ml.als import among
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

if TYPE_CHECKING:  # Numba is slow to import, so these are loaded when a model is first used
    from trustrec_spark.data.dataset import Dataset
    from trustrec_spark.recommend import FittedModel

INPUTS = ("trust", "users", "items", "labels")
RULES = ("allow_items", "deny_items", "exclude", "boost")


def _param(name: str, doc: str, converter: Any = TypeConverters.toString) -> Param:
    return Param(Params._dummy(), name, doc, converter)


def _as_json(settings: Any) -> str:
    """What was set, as text, which is all that a saved parameter can be."""
    if isinstance(settings, Settings):
        return settings.model_dump_json(exclude_unset=True)
    return settings if isinstance(settings, str) else json.dumps(settings)


@described(
    **ANY_IDS,
    blockSize=NO_EFFECT,
    coldStartStrategy="what unknown ids get: an estimate, nan, or drop to leave their rows out",
)
class _Params(AlsModelParams):
    implicitPrefs = _param("implicitPrefs", "whether rows are purchases", TypeConverters.toBoolean)
    scoreCol = _param("scoreCol", "a column for what lists are ordered by; empty for none")
    settings = _param("settings", "a Settings, or its sections as a dictionary", _as_json)

    def __init__(self) -> None:
        super().__init__()
        self._setDefault(userCol="user", itemCol="item", coldStartStrategy="estimate")
        self._setDefault(implicitPrefs=False, scoreCol="", settings="{}")

    def getImplicitPrefs(self) -> bool:
        return self.getOrDefault("implicitPrefs")

    def getScoreCol(self) -> str:
        return self.getOrDefault("scoreCol")

    def getSettings(self) -> Settings:
        return loader.load(**json.loads(self.getOrDefault("settings")))


@with_setters
class Recommender(Estimator, _Params, MLReadable, MLWritable):
    """The stages of `trustrec run`. Its other INPUTS and its RULES are given as DataFrames."""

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
        frames = {name: given.pop(name) for name in INPUTS + RULES if name in given}
        self.frames = {n: f for n, f in (self.frames | frames).items() if f is not None}
        return params.set_all(self, given)

    def getRatingCol(self) -> str:
        return self.getOrDefault("ratingCol")

    def getTimeCol(self) -> str:
        return self.getOrDefault("timeCol")

    def _fit(self, dataset: DataFrame) -> "RecommenderModel":
        from trustrec_spark import ingest, recommend  # Numba is slow to import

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
        others = {name: frame for name, frame in self.frames.items() if name in INPUTS}
        data = ingest.prepare(settings, **{kind: dataset}, **others)
        fitted = recommend.FittedModel(data, settings)
        try:
            recommend.check_rules(data, settings, has_boosts="boost" in self.frames)
            stated = recommend.RuleInputs(*map(self.frames.get, RULES))
            rules = {n: computed(t) for n, t in recommend.read_rules(data, stated).tables().items()}
            suspects, trust = computed(fitted.suspects.frame()), computed(fitted.trust.frame())
            model = RecommenderModel(data, suspects, trust, fitted.tables, rules)
        finally:
            data.blocks.release(everything=True)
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
        self,
        data: "Dataset",
        suspects: DataFrame,
        trust: DataFrame,
        model: schemas.Model,
        rules: dict[str, DataFrame],
    ) -> None:
        super().__init__()
        self.data, self.suspects, self.trust, self.model = data, suspects, trust, model
        self.rules = rules  # the tables of `CatalogueRules`

    @contextmanager
    def _fitted(self, settings: Settings) -> Iterator["FittedModel"]:
        """It has one more user, with no events, who stands for everybody unknown."""
        from trustrec_spark.data.dataset import Layout
        from trustrec_spark.recommend import CatalogueRules, FittedModel, StoredStages

        facts = self.data.facts.model_copy(update={"users": self.data.facts.users + 1})
        data = replace(self.data, facts=facts, layout=Layout.of(settings))
        stored = StoredStages(self.suspects, data.without(self.suspects), self.trust, self.model)
        try:
            yield FittedModel(data, settings, stored, CatalogueRules(**self.rules))
        finally:
            data.blocks.release(everything=True)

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
        """The predicted rating or, with `implicitPrefs`, the ranker's score."""
        user, item = columns(dataset, self, "userCol", "itemCol")
        pairs = dataset.select(F.struct("*").alias("row"), user.alias("u"), item.alias("i"))
        pairs = self._numbered(self._numbered(pairs, "u", "user"), "i", "item")
        if (name := self.getScoreCol()) in dataset.columns:
            raise InputError(f"There is a column {name!r} already. Set scoreCol to another name.")
        with self._fitted(self.getSettings()) as fitted:
            scored = fitted.predict(pairs.select("row", "user", "item"), with_score=bool(name))
        always = self.getColdStartStrategy().lower() == "estimate"
        is_known = F.lit(always) | (F.col("user").isNotNull() & F.col("item").isNotNull())
        added = [F.when(is_known, F.col("prediction")).alias(OURS)]
        if name:
            added.append(
                F.when(is_known, F.col("score")).otherwise(float("nan")).cast("float").alias(name)
            )
        scored = scored.select("row.*", *added)
        rule = self.copy({self.coldStartStrategy: "nan"}) if always else self
        return params.with_prediction(rule, dataset, scored, F.col(OURS))

    def recommendForAllUsers(self, numItems: int) -> DataFrame:
        return self._lists(self._ids("user"), numItems)

    def recommendForUserSubset(self, dataset: DataFrame, numItems: int) -> DataFrame:
        """A user whom the model does not know gets the list of somebody with no events."""
        (user,) = columns(dataset, self, "userCol")
        if self.getColdStartStrategy().lower() == "drop":
            return self._lists(among(self._ids("user"), dataset, user), numItems)
        wanted = dataset.select(user.alias("user_id")).dropna().distinct()
        stranger = self.data.facts.users
        users = self._numbered(wanted, "user_id", "user").fillna(stranger, "user")
        return self._lists(users, numItems)

    def recommendForAllItems(self, numUsers: int) -> DataFrame:
        return self._audiences(self._ids("item"), numUsers)

    def recommendForItemSubset(self, dataset: DataFrame, numUsers: int) -> DataFrame:
        items = among(self._ids("item"), dataset, *columns(dataset, self, "itemCol"))
        return self._audiences(items, numUsers)

    def _lists(self, users: DataFrame, count: int) -> DataFrame:
        params.check_count(count)
        given = overlay(json.loads(self.getOrDefault("settings")), {"recommend": {"top_n": count}})
        with self._fitted(loader.load(**given)) as fitted:
            rows = computed(fitted.lists.frame().select("user", "item", "score"))
        rows = rows.join(users, "user").join(self._ids("item"), "item")
        names = self.getUserCol(), self.getItemCol()
        return as_lists(rows.select("user_id", "item_id", "score"), names, count)

    def _audiences(self, items: DataFrame, count: int) -> DataFrame:
        params.check_count(count)
        with self._fitted(self.getSettings()) as fitted:
            rows = computed(fitted.audience(items, count).select("item_id", "user_id", "score"))
        return as_lists(rows, (self.getItemCol(), self.getUserCol()), count)

    def _numbered(self, frame: DataFrame, column: str, side: str) -> DataFrame:
        from trustrec_spark.ingest.ids import Numbering

        return Numbering.of(self.data, side).attach(frame, column, side, "left")

    def _ids(self, side: str) -> DataFrame:
        return getattr(self.data, f"{side}s").select(f"{side}_id", side)

    def _factors(self, side: str, table: DataFrame) -> DataFrame:
        named = table.join(self._ids(side), F.col("id") == F.col(side))
        return named.selectExpr(f"{side}_id AS id", "list_factors AS features")

    def write(self) -> Writer:
        tables = self.data.tables() | self.model.tables() | self.rules
        tables |= {"suspects": self.suspects, "trust": self.trust}
        facts = {"data": self.data.facts, "model": self.model.facts}
        return Writer(
            self, (tables, {name: f.model_dump(mode="json") for name, f in facts.items()})
        )

    @classmethod
    def read(cls) -> Reader:
        def build(parts: Parts) -> RecommenderModel:
            from trustrec_spark.data.dataset import Dataset
            from trustrec_spark.ingest.earlier import upgraded
            from trustrec_spark.recommend import CatalogueRules

            saved, data_facts = parts[0], schemas.DataFacts(**parts[1]["data"])
            tables, data_facts = upgraded(saved, data_facts, data_facts.scaling)
            data = Dataset.of_tables(tables, data_facts)
            model = schemas.Model(
                tables["user_factors"],
                tables["item_factors"],
                schemas.ModelFacts(**parts[1]["model"]),
                tables.get("item_signals"),
            )
            rules = {name: tables[name] for name in CatalogueRules._fields if name in tables}
            return cls(data, tables["suspects"], tables["trust"], model, rules)

        return Reader(cls, build)
