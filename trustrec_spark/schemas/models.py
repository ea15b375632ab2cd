"""The tables of the pmf and recommend stages."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from pyspark.sql import DataFrame

# A rating is predicted as the two biases plus the dot product of `factors`, clipped to the scale.
# Where no rating model was fitted, `bias`, `factors` and `predicted_rating` are null.
FACTORS = "id int, bias float, factors array<float>, list_factors array<float>"
RECOMMENDATIONS = (
    "user int, rank int, item int, score float, predicted_rating float, reason string, "
    "via array<int>, because int"
)
# The rows of the allow and deny lists that hold for some users only: those with these attributes.
AVAILABILITY = "item int, allow boolean, segment map<string,string>"
BOOSTS = "item int, weight float"
BUY_AGAIN = "user int, rank int, item int, score float"
AUDIENCE = "item int, rank int, user int, score float"
# `popularity` holds the fields of `items.popularity.Popularity`. The neighbours, and the terms that
# describe the item, are in the form of `blocks.matrices`.
ITEM_SIGNALS = "item int, disliked boolean, popularity array<float>, " + ", ".join(
    f"{name}_items binary, {name}_scores binary"
    for name in ("together", "alike", "after", "before", "ease", "terms")
)
# What a server needs of a user besides their events, with their `Trustees` and `LeftOut.held`.
PROFILES = (
    "user int, flagged boolean, rating_factors array<float>, list_factors array<float>, "
    "attributes map<string,string>, "
) + ", ".join(
    f"{name}_items binary, {name}_scores binary"
    for name in ("declared", "reached", "one_way", "held")
)
SIMILAR_ITEMS = "item int, rank int, similar_item int, score float"
POPULAR = "category string, rank int, item int, score float"
BOUGHT_TOGETHER = "item int, rank int, other_item int, score float, baskets bigint"


class ModelFacts(BaseModel):
    """What fitting chose and saw."""

    chosen: dict[str, float] = {}  # the list settings in force
    validation: dict[str, float] = {}  # "ndcg", "ndcg_popular", "users"; empty on tiny data
    rankers: dict[str, str] = {}  # as JSON text, by name; one that is absent has fixed weights
    learned_from: tuple[int, int] = (0, 0)  # the events and the present when they were learned
    clock: tuple[int, int] = (0, 0)  # the data's present, and its events' mean age in seconds
    usual_events: float = 0.0  # of a user
    convergence: list[float] = []  # the rating model's training RMSE after each iteration
    seconds: dict[str, float] = {}
    priors: dict[str, Any] = {}  # the rating model's learned noise, covariances and trust strength
    unknown_user: list[float] = []  # [bias, factors] of an id that the run never saw
    unknown_item: list[float] = []

    @property
    def predicts_ratings(self) -> bool:
        return bool(self.unknown_user)


@dataclass(frozen=True)
class Model:
    """The tables of the pmf stage, with one FACTORS row for every user and every item."""

    user_factors: DataFrame
    item_factors: DataFrame
    facts: ModelFacts
    item_signals: DataFrame | None = None  # an earlier release kept them only for the ranker

    def tables(self) -> dict[str, DataFrame]:
        tables = {"user_factors": self.user_factors, "item_factors": self.item_factors}
        return tables | ({} if self.item_signals is None else {"item_signals": self.item_signals})

    def map_tables(self, change: Callable[[DataFrame], DataFrame]) -> "Model":
        return Model(facts=self.facts, **{name: change(t) for name, t in self.tables().items()})
