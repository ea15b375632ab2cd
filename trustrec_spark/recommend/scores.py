"""What the lists are ordered by, for any given pairs."""

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.frames import Columns, scatter, to_frame
from trustrec_spark.blocks.lineage import computed
from trustrec_spark.blocks.values import Block, zip_map
from trustrec_spark.data.log import as_log
from trustrec_spark.kernels.sparse import Csr, empty, from_entries
from trustrec_spark.ranking.lists import ListMaker, UserRows, UserSide, user_side
from trustrec_spark.ranking.model import Factors
from trustrec_spark.ranking.trustees import Trustees, Votes
from trustrec_spark.recommend.scoring import CHUNK_USERS, Scoring, ScoringInputs

STRANGER = -1  # stands for every user whom the model does not know
PAIRS_AT_ONCE = 200_000
_ARROW = pa.schema({"_user": pa.int32(), "_item": pa.int32(), "_score": pa.float32()})


def with_scores(scoring: Scoring, pairs: DataFrame) -> DataFrame:
    """`pairs` with a `score`. Their `user` and `item` are null where unknown.

    An unknown user is scored as somebody without events, and an unknown item gets 0.
    """
    grid, facts, scorer = scoring.data.blocks.grid, scoring.data.facts, scoring.scorer
    parameters, stranger = scoring.parameters, _stranger(scoring)
    by_popularity = scoring.settings.lists.ranking == "popularity"
    user = F.coalesce("user", F.lit(STRANGER))
    wanted = scatter(grid, pairs.select(user.alias("user"), "item").dropna().distinct())

    def scores(maker: ListMaker, some: UserSide, votes: Votes, at: Csr) -> pa.Table:
        if by_popularity:
            found = maker.items.catalogue.popularity.of_late[at.columns]
        else:
            found = maker.scores(some, maker.lists(some, votes, maker.rules.settings.top_n), at)
        return pa.table([some.ids[at.row_of_entry], at.columns, found], _ARROW.names).cast(_ARROW)

    def columns(inputs: ScoringInputs, rows: pa.Table, block: Block) -> Columns:
        maker, parts = ListMaker(facts, scorer, inputs.items, inputs.rules), [_ARROW.empty_table()]
        users, items = rows["user"].to_numpy(), rows["item"].to_numpy()
        height = len(block.ids(facts.users))  # the stranger gets the row after the others
        asked = from_entries(
            np.where(users == STRANGER, height, users // block.count),
            items,
            np.ones(len(rows)),
            height + 1,
        )
        size = int(np.clip(PAIRS_AT_ONCE // asked.sizes.max(initial=1), 1, CHUNK_USERS))
        for some in (
            *inputs.chunks(size),
            user_side(stranger, parameters, inputs.rules.availability.unknown),
        ):
            at = asked.take(np.where(some.ids == STRANGER, height, some.ids // block.count))
            if len(at.columns):
                parts.append(scores(maker, some, inputs.votes, at))
        return pa.concat_tables(parts)

    found = zip_map(columns, scoring.inputs_for(wanted), wanted, grid.each())
    table = computed(to_frame(found, "_user int, _item int, _score float"))
    joined = pairs.join(table, (user == F.col("_user")) & (F.col("item") == F.col("_item")), "left")
    return joined.select(
        *pairs.columns, F.coalesce("_score", F.lit(0)).cast("double").alias("score")
    )


def _stranger(scoring: Scoring) -> UserRows:
    ratings = np.array([scoring.model.facts.unknown_user], np.float32)
    factors = Factors(ratings, np.zeros((1, scoring.parameters.objective.rank), np.float32))
    no_events = as_log(empty(1), np.zeros(0))
    return UserRows(
        np.array([STRANGER], np.int32), no_events, factors, Trustees.nobody(1), empty(1)
    )
