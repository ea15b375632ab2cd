"""What the estimators and their models share: setters, checks of arguments, and saving."""

import json
import secrets
from collections.abc import Callable
from functools import partialmethod
from typing import Any, TypeVar

from pyspark.ml.param import Param, Params
from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter, MLReader, MLWriter
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark import session
from trustrec_spark.blocks.lineage import computed
from trustrec_spark.errors import InputError
from trustrec_spark.jvm import files
from trustrec_spark.jvm.ml import clear_on_server
from trustrec_spark.jvm.process import is_classic

OURS = "_trustrec_"  # the start of the names of columns that are added to a caller's for a while
NO_EFFECT = "accepted as in MLlib, but without effect"
ANY_IDS = {
    f"{side}Col": f"the column of {side} ids: whole numbers or text" for side in ("user", "item")
}
Kind = TypeVar("Kind", bound=type)
Parts = tuple[dict[str, DataFrame], dict[str, Any]]  # tables, and what else is to be saved


def with_setters(kind: Kind) -> Kind:
    """Gives each parameter its `setName(value)`, as MLlib's classes have."""
    for name in dir(kind):
        if isinstance(getattr(kind, name), Param):
            setattr(kind, f"set{name[0].upper()}{name[1:]}", partialmethod(_set_one, name))
    return kind


def described(**docs: str) -> Callable[[Kind], Kind]:
    """For `explainParams`: what parameters mean here, where MLlib's own words would be wrong."""

    def describe(kind: Kind) -> Kind:
        for name, doc in docs.items():
            setattr(
                kind, name, Param(Params._dummy(), name, doc, getattr(kind, name).typeConverter)
            )
        return kind

    return describe


def set_all(instance: Any, given: dict[str, Any]) -> Any:
    if unknown := [name for name in given if not instance.hasParam(name)]:
        known = ", ".join(param.name for param in instance.params)
        raise InputError(f"{type(instance).__name__} has no {unknown[0]}. It takes {known}.")
    return instance._set(**{name: value for name, value in given.items() if value is not None})


def require(instance: Params, name: str, allowed: Callable[[Any], bool], wanted: str) -> None:
    if not allowed(value := instance.getOrDefault(name)):
        raise InputError(f"{name}={value!r} cannot be used. It must be {wanted}.")


def columns(frame: Any, instance: Params, *params: str) -> list[Column]:
    """The columns of a DataFrame that these parameters name."""
    if not hasattr(frame, "sparkSession"):
        raise InputError(
            f"A Spark DataFrame is needed, not a {type(frame).__name__}. "
            "Make one with spark.createDataFrame or spark.read."
        )
    session.check(frame.sparkSession, connect=True)
    for param in params:
        name = instance.getOrDefault(param)
        if name.strip("`").split(".")[0].lower() not in {
            c.split(".")[0].lower() for c in frame.columns
        }:
            raise InputError(f"There is no column {name!r}. Set {param} to one of {frame.columns}.")
    return [F.col(instance.getOrDefault(param)) for param in params]


def check_count(count: Any) -> None:
    if not hasattr(count, "__index__") or count < 1:
        raise InputError(
            f"The number of recommendations must be a whole number from 1, not {count!r}."
        )


def with_prediction(
    model: Any, given: DataFrame, scored: DataFrame, prediction: Column
) -> DataFrame:
    """`scored` without the columns that are OURS, and with the prediction or NaN for its null."""
    strategy, name = model.getColdStartStrategy().lower(), model.getPredictionCol()
    if strategy not in ("nan", "drop"):
        raise InputError(f"coldStartStrategy={strategy!r} cannot be used. It must be nan or drop.")
    if name in given.columns:
        raise InputError(f"There is a column {name!r} already. Set predictionCol to another name.")
    scored = scored.where(prediction.isNotNull()) if strategy == "drop" else scored
    filled = F.coalesce(prediction, F.lit(float("nan"))).cast("float")
    return scored.withColumn(name, filled).drop(*(c for c in scored.columns if c.startswith(OURS)))


class Writer(MLWriter):
    """The parameters as JSON and the tables as Parquet."""

    def __init__(self, instance: Params, parts: Parts) -> None:
        super().__init__()
        self.instance, self.parts = instance, parts

    def save(self, path: str) -> None:
        """What is overwritten goes only once its replacement is complete."""
        spark, path = self.sparkSession, path.rstrip("/")
        if not is_classic(spark):  # which has no means to rename a folder
            self.parts = {name: computed(t) for name, t in self.parts[0].items()}, self.parts[1]
            clear_on_server(path, self.shouldOverwrite)
            return self.saveImpl(path)
        if not (self.shouldOverwrite and files.exists(spark, path)):
            return self.saveImpl(path)
        beside = f"{path}.{secrets.token_hex(4)}.new"
        try:
            self.saveImpl(beside)
        except Exception:
            files.delete(spark, beside)
            raise
        files.delete(spark, path)
        return files.move(spark, beside, path)

    def saveImpl(self, path: str) -> None:
        tables, rest = self.parts
        extra = {"trustrec": {"tables": list(tables), "rest": json.dumps(rest)}}
        DefaultParamsWriter.saveMetadata(self.instance, path, _context(self), extra)
        for name, table in tables.items():
            table.write.parquet(f"{path}/{name}")


class Reader(MLReader):
    """Reads what `Writer` saved of a `kind`, or what MLlib saved of its class of that name."""

    def __init__(self, kind: type, build: Callable[[Parts], Any]) -> None:
        super().__init__()
        self.kind, self.build = kind, build

    def load(self, path: str) -> Any:
        metadata = DefaultParamsReader.loadMetadata(path, _context(self))
        read = files.strict_reader(self.sparkSession)
        if metadata["class"].rpartition(".")[2] != self.kind.__name__:
            raise InputError(f"{path} holds a {metadata['class']}. Load it with that class.")
        saved = metadata.get("trustrec") or _as_mllib_saves(metadata)
        # They are read now, so that the model outlives its folder, and can be saved over it.
        tables = {
            name: computed(read.parquet(files.literal(f"{path}/{name}")))
            for name in saved["tables"]
        }
        instance = self.build((tables, json.loads(saved["rest"])))
        instance._resetUid(metadata["uid"])
        DefaultParamsReader.getAndSetParams(instance, metadata)
        return instance


def _as_mllib_saves(metadata: dict[str, Any]) -> dict[str, Any]:
    tables = ["userFactors", "itemFactors"] if "rank" in metadata else []
    return {"tables": tables, "rest": json.dumps({"rank": metadata.get("rank")})}


def _context(owner: MLReader | MLWriter) -> Any:
    """Spark 3.5 wants a SparkContext for metadata, and Spark Connect has only its session."""
    return owner.sc if is_classic(owner.sparkSession) else owner.sparkSession


def _set_one(instance: Any, name: str, value: Any) -> Any:
    return instance._set(**{name: value})
