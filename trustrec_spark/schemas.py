"""What the stages hand each other. Users and items are dense integers, in the order of their ids.

A stage's result is a DataFrame, or a frozen dataclass of DataFrames and one pydantic `facts`.
"""

from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel
from pyspark.sql import DataFrame, SparkSession

USERS = "user int, user_id {id}, attributes map<string,string>"
ITEMS = "item int, item_id {id}, title string, categories array<string>"
# One row per pair. `rating` is null for interest without a rating (a purchase beside real ratings,
# "read but not rated"), and the pseudo-rating when there are only purchases. `quantity` is null
# for a pair that was never bought. `time` is the rating's or first purchase's, in epoch seconds.
EVENTS = "user int, item int, rating float, quantity float, time long"
# One row per pair and no self-links. The weight is in [-1, 1] and not 0; below 0 is distrust.
LINKS = "truster int, trustee int, weight float"
LABELS = "user int, fake boolean"
REJECTED = "source string, row string, reason string"
SUSPECTS = (
    "user int, flagged boolean, score double, dtc double, ptp double, ts double, dgc double, "
    "reason string, target_item int"
)
# `levels` is the fuzzy trust vector of a direct edge. `path` is the strongest way from truster to
# trustee, and `social` says whether it starts with a declared link.
TRUST = (
    "truster int, trustee int, weight float, declared boolean, social boolean, direct float, "
    "indirect float, hops int, similarity float, implicit float, hybrid float, "
    "levels array<float>, path array<int>"
)
TRUST_LEVELS = ("very low", "low", "medium", "high", "very high")
# A rating is predicted as the two biases plus the dot product of `factors`, clipped to the scale.
FACTORS = "id int, bias float, factors array<float>, list_factors array<float>"
RECOMMENDATIONS = (
    "user int, rank int, item int, score float, predicted_rating float, reason string, "
    "via array<int>"
)
SIMILAR_ITEMS = "item int, rank int, similar_item int, score float"


def empty(spark: SparkSession, schema: Any) -> DataFrame:
    """A table with no rows, which starts no Python worker when it is read."""
    return spark.createDataFrame([], schema).limit(0)


class DataFacts(BaseModel):
    """The sizes and the scale of a data set. The counts are upper bounds once rows are left out."""

    users: int
    items: int
    events: int
    links: int
    explicit: bool  # False when the ratings are pseudo-ratings made from purchases
    scale: tuple[float, float]
    time_range: tuple[int, int] | None
    sources: dict[str, Any] = {}  # per input: how it was understood, rows used, merged, rejected


@dataclass(frozen=True)
class Dataset:
    """The result of ingest. A table that was not given is empty, never None."""

    users: DataFrame
    items: DataFrame
    events: DataFrame
    links: DataFrame
    labels: DataFrame
    rejected: DataFrame
    ignored: DataFrame  # EVENTS that only keep items off their own user's list; empty from ingest
    facts: DataFacts

    def without(self, suspects: DataFrame) -> "Dataset":
        """The data with flagged users' events ignored, and links from or to them gone."""
        flagged = suspects.where("flagged").select("user")
        links = self.links
        for end in ("truster", "trustee"):
            links = links.join(flagged.toDF(end), end, "left_anti")
        return replace(
            self,
            events=self.events.join(flagged, "user", "left_anti"),
            ignored=self.events.join(flagged, "user", "left_semi"),
            links=links.select(*self.links.columns),
        )


class ModelFacts(BaseModel):
    """What fitting chose and saw."""

    chosen: dict[str, float] = {}  # the list settings in force, tuned or set
    validation: dict[str, float] = {}  # "ndcg", "ndcg_popular", "users"; empty without tuning
    convergence: list[float] = []  # the rating model's training RMSE after each iteration
    seconds: dict[str, float] = {}
    priors: dict[str, Any] = {}  # the rating model's learned noise, covariances and trust strength
    unknown_user: list[float] = []  # [bias, factors] of an id that the run never saw
    unknown_item: list[float] = []


@dataclass(frozen=True)
class Model:
    """The result of the pmf stage: one FACTORS row for every user and every item."""

    user_factors: DataFrame
    item_factors: DataFrame
    facts: ModelFacts
