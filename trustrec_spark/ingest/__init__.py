"""Ingest: files as people save them, or the caller's DataFrames, to a Dataset with dense ids."""

from collections.abc import Container
from dataclasses import asdict, dataclass

from pyspark.sql import DataFrame, SparkSession

from trustrec_spark import files
from trustrec_spark.config.inputs import InputSettings
from trustrec_spark.errors import InputError
from trustrec_spark.ingest import rows
from trustrec_spark.ingest.dataset import EVENT_INPUTS, assemble
from trustrec_spark.ingest.kinds import Input
from trustrec_spark.ingest.lookups import read_items, read_pairs
from trustrec_spark.ingest.summary import describe
from trustrec_spark.schemas import Dataset

__all__ = ["Inputs", "describe", "prepare", "read", "read_items", "read_pairs"]


@dataclass(frozen=True)
class Inputs:
    """Each is a file, a folder, a glob or a URI. Ratings or purchases are needed."""

    ratings: str | None = None
    purchases: str | None = None
    trust: str | None = None
    users: str | None = None
    items: str | None = None
    labels: str | None = None


def read(
    spark: SparkSession, inputs: Inputs, settings: InputSettings, before: int | None = None
) -> Dataset:
    """Reads the inputs. Events from the epoch second `before` on are left out; their ids stay."""
    paths = {name: str(path) for name, path in asdict(inputs).items() if path is not None}
    _need_events(paths)
    loaded = {
        name: rows.load(spark, path, Input(name, files.redact(path), getattr(settings, name)))
        for name, path in paths.items()
    }
    return assemble(spark, loaded, settings, before)


def prepare(
    settings: InputSettings,
    *,
    ratings: DataFrame | None = None,
    purchases: DataFrame | None = None,
    trust: DataFrame | None = None,
    users: DataFrame | None = None,
    items: DataFrame | None = None,
    labels: DataFrame | None = None,
) -> Dataset:
    """The same as `read`, from DataFrames, each of which is computed once."""
    given = zip(asdict(Inputs()), (ratings, purchases, trust, users, items, labels), strict=True)
    frames = {name: frame for name, frame in given if frame is not None}
    _need_events(frames)
    spark = next(iter(frames.values())).sparkSession
    loaded = {
        name: rows.load(spark, frame, Input(name, "DataFrame", getattr(settings, name)))
        for name, frame in frames.items()
    }
    return assemble(spark, loaded, settings, None)


def _need_events(names: Container[str]) -> None:
    if not any(name in names for name in EVENT_INPUTS):
        raise InputError("There is nothing to learn from. Give ratings, purchases or both.")
