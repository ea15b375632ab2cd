"""Everyone's list, blockwise: a few users at a time."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.frames import BlockedTable, Columns
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.items.lists import ranked_columns
from trustrec_spark.ranking.lists import ListMaker, UserSide, predictions_at
from trustrec_spark.ranking.signals import USUAL_DEPTH
from trustrec_spark.ranking.trustees import Votes
from trustrec_spark.recommend import papers
from trustrec_spark.recommend.neighbourhood import Neighbourhood
from trustrec_spark.recommend.scoring import CHUNK_USERS, Scoring, ScoringInputs
from trustrec_spark.schemas import BUY_AGAIN, RECOMMENDATIONS


def lists_of(scoring: Scoring, near: Blocked[Neighbourhood] | None) -> BlockedTable:
    """The RECOMMENDATIONS table. `near` is for the models that predict from neighbours."""
    facts, settings, scorer = scoring.data.facts, scoring.settings, scoring.scorer
    length = settings.recommend.top_n

    def columns(inputs: ScoringInputs, own: Neighbourhood | None, block: Block) -> Columns:
        maker = ListMaker(facts, scorer, inputs.items, inputs.rules)
        if settings.lists.ranking != "blend":
            return _stacked(
                papers.list_columns(
                    maker, settings, some, own and own.take(some.ids // block.count)
                )
                for some in inputs.segments
            )
        chunks = inputs.chunks(max(1, CHUNK_USERS * USUAL_DEPTH // max(length, USUAL_DEPTH)))
        return _stacked(_ranked(maker, some, inputs.votes) for some in chunks)

    grid = scoring.data.blocks.grid
    neighbours: Blocked[Neighbourhood | None] = near or grid.none()
    found = zip_map(columns, scoring.inputs, neighbours, grid.each())
    return BlockedTable.of_columns(found, RECOMMENDATIONS)


def buy_again_of(scoring: Scoring) -> BlockedTable:
    """The BUY_AGAIN table."""
    facts, scorer, length = scoring.data.facts, scoring.scorer, scoring.settings.recommend.top_n

    def columns(inputs: ScoringInputs) -> Columns:
        maker = ListMaker(facts, scorer, inputs.items, inputs.rules)
        return _stacked(
            ranked_columns(
                maker.bought_again(some, inputs.votes, length), some.ids, ("user", "item")
            )
            for some in inputs.chunks()
        )

    return BlockedTable.of_columns(scoring.inputs.map(columns), BUY_AGAIN)


def _ranked(maker: ListMaker, some: UserSide, votes: Votes) -> Columns:
    listed = maker.lists(some, votes, maker.rules.settings.top_n)
    predicted = pa.nulls(len(listed.best.columns), pa.float32())
    if some.ratings.shape[1]:
        predicted = predictions_at(some.ratings, maker.items.ratings, listed.best)
        predicted = np.clip(predicted, *maker.facts.scale)
    return {
        **ranked_columns(listed.best, some.ids, ("user", "item")),
        "predicted_rating": predicted,
        **maker.reasons(some, listed, listed.best),
    }


def _stacked(chunks: Iterable[Columns]) -> Columns:
    table = pa.concat_tables([pa.table(dict(columns)) for columns in chunks])
    return dict(zip(table.column_names, table.combine_chunks().columns, strict=True))
