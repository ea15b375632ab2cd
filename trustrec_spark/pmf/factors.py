"""Both factor models, fitted on one blocking of the events."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.als.lists import ListObjective, embed, usual_regularisation
from trustrec_spark.als.loop import ITEMS, USERS, alternate, block_sides, block_trust
from trustrec_spark.als.ratings import RatingObjective
from trustrec_spark.blocks.mail import Grid, Inbox, Letter, Mail
from trustrec_spark.blocks.spark import Columns, SparkGrid, array_column
from trustrec_spark.config import Settings
from trustrec_spark.schemas import FACTORS, DataFacts, Dataset, Model, ModelFacts
from trustrec_spark.signals.votes import regularising

WARM_SHARE = 1 / 6  # of the iterations


def factorise(
    data: Dataset,
    trust: DataFrame,
    settings: Settings,
    facts: ModelFacts,
    previous: Model | None = None,
    blocks: int | None = None,
) -> Model:
    """The list model with the settings `facts.chosen`, if it is needed; then the rating model."""
    grid = SparkGrid(data.events.sparkSession, data.facts, blocks)
    mean, deviation = data.events.agg(F.avg("rating"), F.stddev_pop("rating")).collect()[0]
    mean = sum(data.facts.scale) / 2 if mean is None else mean
    ratings = RatingObjective(settings.pmf, mean, deviation or 1.0, facts.priors)
    lists = None
    if settings.lists.ranking == "blend":
        lists = list_objective(data.facts, settings.lists.rank, facts.chosen)
    fitting = _Fitting(data.facts, lists, ratings, settings.lists.iterations, previous is not None)
    pulls = regularising(trust) if settings.pmf.alpha is None else trust
    inputs = [
        grid.ratings(data.events),
        grid.matrix(pulls.select("truster", "trustee", "weight"), data.facts.users, "trust"),
    ]
    if previous:
        inputs += [
            _earlier(grid, fitting, USERS, previous.user_factors, data.facts.users),
            _earlier(grid, fitting, ITEMS, previous.item_factors, data.facts.items),
        ]
    fitted = grid.keep(grid.run(fitting.program, *inputs))
    learned = grid.first(lambda box: box["facts"], fitted)
    return Model(
        user_factors=grid.gather(partial(_columns, USERS), FACTORS, fitted),
        item_factors=grid.gather(partial(_columns, ITEMS), FACTORS, fitted),
        facts=facts.model_copy(update=learned),
    )


def list_objective(facts: DataFacts, rank: int, chosen: dict[str, float]) -> ListObjective:
    scale = facts.scale if facts.explicit else None
    return ListObjective(
        scale, rank, chosen["confidence"], chosen["regularisation"], chosen["trust_pull"]
    )


@dataclass(frozen=True)
class _Fitting:
    facts: DataFacts
    lists: ListObjective | None
    ratings: RatingObjective
    list_iterations: int
    warm: bool

    def program(self, grid: Grid, events: Mail, trust: Mail, *earlier: Mail) -> Mail:
        pull, share = block_trust(grid, trust), WARM_SHARE if self.warm else 1
        sides = block_sides(grid, events, self.facts.users, self.facts.items)
        users, items = (grid.merge(side, pull, *earlier[n : n + 1]) for n, side in enumerate(sides))
        fitted, settings = [], self.ratings.settings
        if self.lists:
            iterations = math.ceil(self.list_iterations * share)
            fitted.append(alternate(grid, self.lists, iterations, users, items))
        if settings.features and settings.embedding:
            regularisation = usual_regularisation(self.facts.events) * 0.6
            tastes = embed(grid, sides[0], sides[1], settings.embedding, regularisation)
            users, items = grid.merge(users, tastes[0]), grid.merge(items, tastes[1])
        iterations = math.ceil(settings.iterations * share)
        fitted.append(alternate(grid, self.ratings, iterations, users, items))
        return grid.step(self._publish, *fitted)

    def _publish(self, box: Inbox) -> Iterator[Letter]:
        solved = {name: box[f"rating {name}"] for name in (USERS, ITEMS)}
        for name, total in ((USERS, self.facts.users), (ITEMS, self.facts.items)):
            rows = self.ratings.published(name, solved[name].vectors)
            tastes = box[f"list {name}"].vectors if self.lists else rows[:, :0]
            yield box.block, f"published {name}", (box.ids(total), rows, tastes)
        users, items = solved[USERS].sums, solved[ITEMS].sums
        errors = np.maximum(solved[ITEMS].errors, 0) / max(items["ratings"], 1)
        facts: dict[str, Any] = {
            "convergence": (np.sqrt(errors) * self.ratings.deviation).tolist(),
            "priors": self.ratings.learned(users, items),
            "unknown_user": self.ratings.unknown(USERS, users),
            "unknown_item": self.ratings.unknown(ITEMS, items),
        }
        yield box.block, "facts", facts


def _earlier(grid: SparkGrid, fitting: _Fitting, name: str, table: DataFrame, total: int) -> Mail:
    widths = {
        f"previous rating {name}": fitting.ratings.settings.rank + 1,
        f"previous list {name}": fitting.lists.rank if fitting.lists else 0,
    }
    return grid.dense(factor_rows(table), total, **widths)


def factor_rows(table: DataFrame) -> DataFrame:
    """A FACTORS table as (id, [bias, factors], list factors)."""
    rows = F.concat(F.array("bias"), "factors").alias("rating_row")
    return table.select("id", rows, "list_factors")


def _columns(name: str, box: Inbox) -> Columns:
    ids, rows, tastes = box[f"published {name}"]
    return {
        "id": ids,
        "bias": rows[:, 0],
        "factors": array_column(rows[:, 1:]),
        "list_factors": array_column(tastes),
    }
