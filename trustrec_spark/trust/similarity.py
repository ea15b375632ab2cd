"""The pair measures as DataFrames, for callers of the Python API."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.exchange import Fetched, fetch
from trustrec_spark.blocks.frames import Columns, sparse_blocks, to_frame
from trustrec_spark.blocks.values import Block, Blocked, in_one_task, zip_map
from trustrec_spark.config.models import NetworkSettings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.kernels import topk
from trustrec_spark.kernels.pairs import MEASURES, SIZE
from trustrec_spark.kernels.sparse import Csr, union
from trustrec_spark.similarity.items import ItemStats, item_stats
from trustrec_spark.similarity.users import SPARE, Similarity, UserProfiles

SCHEMA = "user int, other int, size int, other_size int, " + ", ".join(
    f"{name} float" for name in MEASURES
)


def pair_similarity(data: Dataset, given: DataFrame) -> DataFrame:
    """Both users' sizes and every measure, for each row (user, other)."""
    entries = given.select("user", "other", F.lit(1.0))
    wanted = sparse_blocks(data.blocks.grid, entries, data.facts.users)
    return to_frame(_join(Similarity(data.facts), data.blocks.ratings, wanted), SCHEMA)


def nearest(
    data: Dataset, measure: str = "jaccard", k: int = 20, settings: NetworkSettings | None = None
) -> DataFrame:
    """As `pair_similarity`, for each user's k best by a measure, among those above 0."""
    similarity = Similarity(data.facts, settings or NetworkSettings())
    return to_frame(_join(similarity, data.blocks.ratings, None, measure, k), SCHEMA)


@in_one_task
def _join(
    similarity: Similarity,
    ratings: Blocked[Csr],
    wanted: Blocked[Csr] | None,
    measure: str = "",
    k: int = 0,
) -> Blocked[Columns]:
    stats = item_stats(ratings, similarity.facts.items)
    users = zip_map(similarity.describe, ratings, stats).cache()
    wanted = wanted or similarity.search(users, stats, [measure], SPARE * k).map(union).cache()
    others = fetch(users, wanted.map(lambda pairs: pairs.columns))

    def columns(
        own: UserProfiles, theirs: Fetched[UserProfiles], items: ItemStats, pairs: Csr, block: Block
    ) -> Columns:
        found = similarity.measure(own, theirs, items, pairs) | {
            "user": block.ids(similarity.facts.users)[pairs.row_of_entry],
            "other": pairs.columns,
            "size": own.profiles[pairs.row_of_entry, SIZE],
            "other_size": theirs.rows.profiles[theirs.index[pairs.columns], SIZE],
        }
        if not measure:
            return found
        best = topk.best_entries(pairs.with_values(found[measure]), k)
        return {name: column[best.columns[best.values > 0]] for name, column in found.items()}

    return zip_map(columns, users, others, stats, wanted, ratings.grid.each())
