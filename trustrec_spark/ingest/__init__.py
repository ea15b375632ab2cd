"""Ingest: files as people save them, or the caller's DataFrames, to a Dataset with dense ids."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

from pyspark.sql import DataFrame, SparkSession

from trustrec_spark import files, threads
from trustrec_spark.config.inputs import InputSettings
from trustrec_spark.errors import InputError
from trustrec_spark.ingest import rows
from trustrec_spark.ingest.dataset import EVENT_INPUTS, assemble
from trustrec_spark.ingest.kinds import Input
from trustrec_spark.ingest.lookups import read_items, read_pairs
from trustrec_spark.ingest.storage import listing
from trustrec_spark.ingest.summary import describe
from trustrec_spark.schemas import Dataset

__all__ = ["Inputs", "describe", "listing", "prepare", "read", "read_items", "read_pairs"]
_NO_EVENTS = "There is nothing to learn from. Give ratings, purchases or both."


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
    return _ingest(spark, paths, settings, before)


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
    """The same as `read`, from DataFrames."""
    given = zip(asdict(Inputs()), (ratings, purchases, trust, users, items, labels), strict=True)
    frames = {name: frame for name, frame in given if frame is not None}
    if not frames:
        raise InputError(_NO_EVENTS)
    return _ingest(next(iter(frames.values())).sparkSession, frames, settings, None)


def _ingest(
    spark: SparkSession,
    inputs: Mapping[str, str | DataFrame],
    settings: InputSettings,
    before: int | None,
) -> Dataset:
    def load(name: str, given: str | DataFrame) -> rows.Rows:
        where = files.redact(given) if isinstance(given, str) else "DataFrame"
        return rows.load(spark, given, Input(name, where, getattr(settings, name)))

    if not inputs.keys() & EVENT_INPUTS:
        raise InputError(_NO_EVENTS)
    return assemble(spark, threads.each(load, inputs), settings, before)
