"""The inputs of a run, and reading all of them."""

from dataclasses import dataclass
from functools import reduce

from pyspark.sql import DataFrame, SparkSession

from trustrec_spark import session
from trustrec_spark.blocks.spark import SparkGrid
from trustrec_spark.config.inputs import InputSettings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.errors import InputError
from trustrec_spark.ingest import questions, rows, sources
from trustrec_spark.ingest.dataset import EVENT_INPUTS, assemble
from trustrec_spark.ingest.kinds import DESCRIPTIONS, Input
from trustrec_spark.ingest.sources import Given
from trustrec_spark.jvm import threads
from trustrec_spark.schemas import DataFacts


@dataclass(frozen=True)
class Inputs:
    """Each is a file, a folder, a glob, a URI, `table:NAME` or a DataFrame."""

    ratings: Given | None = None
    purchases: Given | None = None
    trust: Given | None = None
    users: Given | None = None
    items: Given | None = None
    labels: Given | None = None

    def __post_init__(self) -> None:
        self.given()

    def given(self) -> dict[str, str | DataFrame]:
        """The inputs that are there, by name."""
        present = {name: value for name, value in vars(self).items() if value is not None}
        return {name: sources.checked(name, value) for name, value in present.items()}


def read(
    spark: SparkSession,
    inputs: Inputs,
    settings: InputSettings,
    before: int | None = None,
    extract_of: DataFacts | None = None,
) -> Dataset:
    """Reads the inputs. Events from the epoch second `before` on are left out; their ids stay.

    An extract of a data set holds a few users' rows. It is spared the checks that only a whole set
    passes, and where its dates or numbers are ambiguous they are read as that set's were.
    """
    is_session = hasattr(spark, "createDataFrame")  # Spark Connect's is no SparkSession
    for value, kind in ((inputs, Inputs), (settings, InputSettings), (spark, None)):
        if not (isinstance(value, kind) if kind else is_session):
            raise InputError(
                f"ingest.read takes a SparkSession, ingest.Inputs(ratings=...) and "
                f"Settings(...), in this order, and was given a {type(value).__name__}."
            )
    given = _with_events(inputs)
    session.check(spark, connect=all(isinstance(each, DataFrame) for each in given.values()))
    earlier = {n: s["understood"] for n, s in extract_of.sources.items()} if extract_of else {}
    named = {}
    for name, each in given.items():
        section = getattr(settings, name)
        if name in EVENT_INPUTS and ("items" in given or extract_of):
            unread = section.columns.model_copy(update=dict.fromkeys(DESCRIPTIONS, ("none",)))
            section = section.model_copy(update={"columns": unread})
        named[name] = Input(name, sources.location(each), section, earlier=earlier.get(name, {}))
    with sources.unchanged(spark, given), questions.asking(named.values()):
        _, loaded = threads.together(
            SparkGrid(spark, 1).each().computed,  # Python's workers start while the files are read
            lambda: threads.each(lambda name, source: rows.load(spark, given[name], source), named),
        )
        for name in loaded.keys() & {"users", "items", "labels"}:
            role = named[name].kind.ids[0]
            ids = [loaded[n].kept.selectExpr(f"string({role})") for n in EVENT_INPUTS if n in given]
            loaded[name] = loaded[name].with_first_row(given[name], reduce(DataFrame.union, ids))
        return assemble(spark, loaded, settings, before, extract_of is not None)


def prepare(settings: InputSettings, **frames: DataFrame | None) -> Dataset:
    """`read` for DataFrames, named as in `Inputs`, on their own session."""
    if not isinstance(settings, InputSettings) or frames.keys() - vars(Inputs()):
        names = ", ".join(f"{name}=" for name in vars(Inputs()))
        raise InputError(f"ingest.prepare takes Settings(...), and then any of {names}.")
    inputs = Inputs(**frames)
    for frame in _with_events(inputs).values():
        if isinstance(frame, DataFrame):
            return read(frame.sparkSession, inputs, settings)
    raise InputError("ingest.prepare takes DataFrames. Give paths to ingest.read.")


def _with_events(inputs: Inputs) -> dict[str, str | DataFrame]:
    if inputs.ratings is None and inputs.purchases is None:
        raise InputError("There is nothing to learn from. Give ratings, purchases or both.")
    return inputs.given()
