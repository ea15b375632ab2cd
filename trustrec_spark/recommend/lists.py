"""Everyone's list, blockwise: score the candidates, apply the rules, and say why."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from trustrec_spark.blocks.frames import Columns, to_frame
from trustrec_spark.blocks.values import Blocked, zip_map
from trustrec_spark.config import Settings
from trustrec_spark.errors import InputError
from trustrec_spark.kernels import topk
from trustrec_spark.kernels.ranking import rounded
from trustrec_spark.kernels.sparse import Csr, empty, entry_numbers
from trustrec_spark.models.attributes import categories_of
from trustrec_spark.models.scorer import Scorer
from trustrec_spark.models.signals import USUAL_DEPTH, Evidence
from trustrec_spark.recommend import papers, reasons
from trustrec_spark.recommend.cut import Cut
from trustrec_spark.recommend.items import ranked_columns
from trustrec_spark.recommend.neighbourhood import Neighbourhood, neighbourhoods
from trustrec_spark.recommend.people import CHUNK_USERS, People, Scene, scenes
from trustrec_spark.recommend.ratings import predictions_at
from trustrec_spark.schemas import BUY_AGAIN, RECOMMENDATIONS, DataFacts, Dataset, Model

# As its predicted rating falls through the middle of the scale, an item's score sinks to nothing.
MIDDLE, SUNK = (0.45, 0.55), 1e-6


@dataclass(frozen=True)
class Lists:
    facts: DataFacts
    settings: Settings
    scorer: Scorer

    def columns(self, scene: Scene, categories: Csr, near: Neighbourhood | None) -> Columns:
        """One block's rows of the RECOMMENDATIONS table."""
        cut = Cut.of(self.settings.recommend, scene.items.catalogue.popular, categories)
        if self.settings.lists.ranking != "blend":
            return papers.list_columns(self.facts, self.settings, scene, near, cut)
        chunks = scene.people.chunks(
            max(1, CHUNK_USERS * USUAL_DEPTH // max(cut.depth, USUAL_DEPTH))
        )
        return _stacked(self._ranked(scene, people, cut) for people in chunks)

    def again(self, scene: Scene) -> Columns:
        """One block's rows of the BUY_AGAIN table."""

        def chunk(people: People) -> Columns:
            evidence = Evidence(people.users, scene.items.catalogue, scene.votes)
            scored = self.scorer.score(evidence, evidence.candidates(again=True), again=True)
            activity = people.users.activity
            own = scored.where(entry_numbers(activity.items.where(activity.bought), scored) >= 0)
            best = topk.best(own.with_values(rounded(own.values)), self.settings.recommend.top_n)
            return ranked_columns(best, people.ids, ("user", "item"))

        return _stacked(map(chunk, scene.people.chunks()))

    def _ranked(self, scene: Scene, people: People, cut: Cut) -> Columns:
        evidence = Evidence(people.users, scene.items.catalogue, scene.votes)
        again, (low, high) = self.settings.recommend.include_seen, self.facts.scale
        scored = self.scorer.score(evidence, evidence.candidates(cut.depth, again), again)
        if self.facts.explicit:
            predicted = predictions_at(people.ratings, scene.items.ratings, scored)
            # Those who took the item without rating it count as liking it, so that a few bad
            # ratings cannot sink a bestseller.
            height = np.clip((predicted - low) / (high - low), 0, 1)
            height += (1 - height) * evidence.items.unrated_share[scored.columns]
            wanted = np.interp(height, MIDDLE, [SUNK, 1])
            # A newcomer's prediction is little more than the item's mean, which the ranker knows.
            wanted[np.repeat(people.users.newcomer, scored.sizes)] = 1
            scored = scored.with_values(scored.values * wanted)
        best = cut.lists(people.users, scored)
        predicted = predictions_at(people.ratings, scene.items.ratings, best)
        return {
            **ranked_columns(best, people.ids, ("user", "item")),
            "predicted_rating": np.clip(predicted, low, high),
            **reasons.of_the_ranker(self.facts, evidence, best),
        }


def recommend(
    data: Dataset,
    trust: DataFrame,
    model: Model,
    settings: Settings,
    eligible: DataFrame | None = None,
    excluded: DataFrame | None = None,
) -> DataFrame:
    """The RECOMMENDATIONS table.

    If they are given, only items in `eligible` enter a list, and no (user, item) in `excluded`.
    """
    check_rules(data, settings)
    grid, capped = data.blocks.grid, settings.recommend.max_per_category
    categories = grid.broadcast(categories_of(data) if capped else empty(data.facts.items))
    near: Blocked[Neighbourhood | None] = grid.none()
    if settings.pmf.predictor == "neighbours" and settings.lists.ranking != "blend":
        near = neighbourhoods(data, trust, model)
    scene = scenes(data, trust, model, settings, eligible, excluded)
    columns = zip_map(_lists(data, model, settings).columns, scene, categories, near)
    return to_frame(columns, RECOMMENDATIONS)


def buy_again(
    data: Dataset,
    trust: DataFrame,
    model: Model,
    settings: Settings,
    eligible: DataFrame | None = None,
    excluded: DataFrame | None = None,
) -> DataFrame:
    """The BUY_AGAIN table: of what each user has bought, what they are likeliest to buy next."""
    scene = scenes(data, trust, model, settings, eligible, excluded)
    return to_frame(scene.map(_lists(data, model, settings).again), BUY_AGAIN)


def check_rules(data: Dataset, settings: Settings) -> None:
    """A rule that cannot apply is a stop, since the lists would look as if it had."""
    if settings.recommend.max_per_category and data.items.where("size(categories) > 0").isEmpty():
        raise InputError(
            "recommend.max_per_category is set, but no item has a category. Give --items with a "
            "column of them, name that column with --set items.columns.categories=NAME, or leave "
            "the setting out."
        )


def _lists(data: Dataset, model: Model, settings: Settings) -> Lists:
    return Lists(data.facts, settings, Scorer.of(model.facts, settings.lists.novelty))


def _stacked(chunks: Iterable[Columns]) -> Columns:
    table = pa.concat_tables([pa.table(dict(columns)) for columns in chunks])
    return dict(zip(table.column_names, table.combine_chunks().columns, strict=True))
