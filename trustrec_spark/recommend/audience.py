"""For some items, the users who are likeliest to take each."""

from functools import partial

import numpy as np
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.blocks.frames import Columns, scatter, to_frame
from trustrec_spark.blocks.values import Blocked, zip_map
from trustrec_spark.config import Settings
from trustrec_spark.errors import InputError
from trustrec_spark.kernels import Array, topk
from trustrec_spark.kernels.ranking import rounded
from trustrec_spark.kernels.sparse import Csr, concat_per_row, empty, entry_numbers, index_of, union
from trustrec_spark.models.activity import OWN
from trustrec_spark.models.scorer import Scorer
from trustrec_spark.models.signals import Evidence
from trustrec_spark.recommend.items import ranked_columns
from trustrec_spark.recommend.people import People, Scene, scenes
from trustrec_spark.schemas import AUDIENCE, Dataset, Model

MOST_ITEMS = 5_000  # that are scored for every user; more are scored where they are candidates
PAIRS = 200_000  # in one chunk


def audience(
    data: Dataset,
    trust: DataFrame,
    model: Model,
    settings: Settings,
    items: DataFrame,
    top_n: int,
    eligible: DataFrame | None = None,
    excluded: DataFrame | None = None,
) -> DataFrame:
    """The AUDIENCE table for a DataFrame of `item`. A flagged user is in none.

    The score is an item's share of what the user will take, times how much they have taken of late.
    Who has the item already is left out, unless the data has repeat purchases. `eligible` and
    `excluded` are as for `recommend`.
    """
    if settings.lists.ranking != "blend":
        raise InputError('An audience needs a model with lists.ranking="blend", the default.')
    items = items if eligible is None else items.join(eligible, "item", "left_semi")
    ids = np.array(sorted(row.item for row in items.select("item").distinct().collect()), np.int32)
    scorer, again = Scorer.of(model.facts, novelty=0), data.facts.repeats > 0
    scene = scenes(data, trust, model, settings, eligible, excluded)
    flagged: Blocked[Array] = scene.grid.each().map(lambda _: np.zeros(0, np.int32))
    if data.suspects is not None:
        rows = scatter(data.blocks.grid, data.suspects.where("flagged").select("user"))
        flagged = rows.map(lambda table: table["user"].to_numpy())
    best = to_frame(zip_map(partial(_columns, scorer, again, ids, top_n), scene, flagged), AUDIENCE)
    rank = F.row_number().over(Window.partitionBy("item").orderBy(F.desc("score"), "user"))
    return best.withColumn("rank", rank).where(F.col("rank") <= top_n)


def _columns(
    scorer: Scorer, again: bool, ids: Array, k: int, scene: Scene, flagged: Array
) -> Columns:
    """Each item's best among one block's users."""
    best, place = empty(len(ids)), index_of(ids)
    asked = ids if len(ids) <= MOST_ITEMS else ids[:0]
    for people in scene.people.chunks(max(1, PAIRS // (len(asked) + 100))):
        scored = _scored(scorer, again, asked, scene, people).renumbered(place)
        served = (people.users.activity.events.sizes > 0) & ~np.isin(people.ids, flagged)
        by_item = scored.where(np.repeat(served, scored.sizes)).transposed(len(ids))
        by_item = by_item._replace(columns=people.ids[by_item.columns])
        best = topk.best(concat_per_row([best, by_item]), k)
    return ranked_columns(best, ids, ("item", "user"))


def _scored(scorer: Scorer, again: bool, ids: Array, scene: Scene, people: People) -> Csr:
    evidence = Evidence(people.users, scene.items.catalogue, scene.votes)
    activity, clock, height = people.users.activity, evidence.items.clock, len(people.ids)
    asked = Csr(
        np.arange(height + 1) * len(ids),
        np.tile(ids, height),
        np.ones(height * len(ids), np.float32),
    )
    asked = asked.where(entry_numbers(people.users.barred, asked) < 0)
    if not again:
        asked = asked.where(entry_numbers(activity.events, asked) < 0)
    shares = scorer.score(evidence, union([evidence.candidates(again=again), asked]), again)
    taken = (activity.items.values > 0) * (
        clock.faded(activity.last, clock.half_lives[-1]) if clock.mean_age else 1
    )
    if activity.own.size:
        taken = np.maximum(taken, activity.own[:, OWN.index("bought")])
    scores = shares.scaled(activity.items.sums(taken))
    return scores.with_values(rounded(scores.values))
