"""The ranker's score for given pairs, on the scale of each user's list."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.frames import Columns, scatter, to_frame
from trustrec_spark.blocks.lineage import computed
from trustrec_spark.blocks.values import Block, zip_map
from trustrec_spark.data.log import as_log
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr, empty, from_entries
from trustrec_spark.ranking.parameters import ListParameters
from trustrec_spark.ranking.rules import depth_of
from trustrec_spark.ranking.signals import Users
from trustrec_spark.ranking.trustees import Trustees
from trustrec_spark.recommend.scoring import CHUNK_USERS, Scoring, ScoringInputs, UserSide

STRANGER = -1  # stands for every user whom the model does not know
PAIRS_AT_ONCE = 200_000
_ARROW = pa.schema({"_user": pa.int32(), "_item": pa.int32(), "_score": pa.float32()})


def scored_pairs(scoring: Scoring, pairs: DataFrame) -> DataFrame:
    """`pairs` with a `prediction`. Their `user` and `item` are null where unknown.

    An unknown user is scored as somebody without events, and an unknown item gets 0.
    """
    grid, scorer, settings = scoring.data.blocks.grid, scoring.scorer, scoring.settings.recommend
    parameters = scoring.parameters
    user = F.coalesce("user", F.lit(STRANGER))
    wanted = scatter(grid, pairs.select(user.alias("user"), "item").dropna().distinct())

    def scores(inputs: ScoringInputs, side: UserSide, asked: Csr) -> Iterator[pa.Table]:
        """For the users who are asked about, a few at a time."""
        size = int(np.clip(PAIRS_AT_ONCE // asked.sizes.max(initial=1), 1, CHUNK_USERS))
        for first, some in zip(range(0, asked.height, size), side.chunks(size), strict=False):
            at = asked.between(first, first + size)
            if len(at.columns):
                evidence = inputs.evidence(some)
                candidates = evidence.candidates(depth_of(settings), settings.include_seen)
                found = scorer.score_any(evidence, candidates, at, settings.include_seen)
                yield pa.table([some.ids[at.row_of_entry], at.columns, found], _ARROW.names)

    def columns(inputs: ScoringInputs, rows: pa.Table, block: Block) -> Columns:
        users, items = rows["user"].to_numpy(), rows["item"].to_numpy()
        known, ones = users != STRANGER, np.ones(len(rows))
        height = len(inputs.users.ids)
        asked = from_entries(users[known] // block.count, items[known], ones[known], height)
        for_stranger = from_entries(0 * users[~known], items[~known], ones[~known], 1)
        parts = [
            *scores(inputs, inputs.users, asked),
            *scores(inputs, _stranger(parameters), for_stranger),
        ]
        return pa.concat_tables([_ARROW.empty_table(), *parts])

    found = zip_map(columns, scoring.inputs_with(wanted.map(_items)), wanted, grid.each())
    table = computed(to_frame(found, "_user int, _item int, _score float"))
    joined = pairs.join(table, (user == F.col("_user")) & (F.col("item") == F.col("_item")), "left")
    prediction = F.coalesce("_score", F.lit(0)).cast("double")
    return joined.select(*pairs.columns, prediction.alias("prediction"))


def _items(rows: pa.Table) -> Array:
    return rows["item"].to_numpy()


def _stranger(parameters: ListParameters) -> UserSide:
    activity = parameters.activity(as_log(empty(1), np.zeros(0)))
    factors = np.zeros((1, parameters.objective.rank), np.float32)
    users = Users(activity, factors, Trustees.nobody(1), barred=empty(1))
    return UserSide(np.array([STRANGER], np.int32), users, factors[:, :0])
