"""The shilling stage: measure everyone, apply a rule, and give the moderator the last word."""

import logging

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.exchange import Fetched, fetch
from trustrec_spark.blocks.frames import BlockedTable, Columns, dense_blocks, to_frame
from trustrec_spark.blocks.lineage import computed
from trustrec_spark.blocks.values import Block, Blocked, in_one_task, zip_map
from trustrec_spark.config.shilling import ShillingSettings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.jvm import threads
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.schemas import SUSPECTS, DataFacts
from trustrec_spark.shilling import classifier, findings, paper, rule
from trustrec_spark.similarity.items import ItemStats, item_stats
from trustrec_spark.similarity.users import Similarity, UserProfiles

log = logging.getLogger(__name__)
_MEASURED = (
    "user int, linked boolean, has_ratings boolean, "
    "dtc double, ptp double, ts double, dgc double, suspicion double, "
    "reason string, target_item int, held_items array<int>, counted_items array<int>, "
    "surge_items array<int>, surge_reasons array<string>"
)
_RATED = "user int, rating float, item_mean float"
GENUINE, UNLABELLED, FAKE = -1, 0, 1


def find_suspects(data: Dataset, settings: ShillingSettings) -> DataFrame:
    """One SUSPECTS row for every user. The score is in [0, 1], and 0.5 or more when flagged."""
    try:
        return computed(suspects_of(data, settings).frame())
    finally:
        data.blocks.release()


def suspects_of(data: Dataset, settings: ShillingSettings) -> BlockedTable:
    """The SUSPECTS table on blocks."""
    labels = _labels(data)
    users = _measured(data, settings, labels)
    judged = None
    if settings.rule == "paper":
        judged = paper.two_steps(users.cached().frame(), settings)
    elif settings.rule == "default" and data.may_have("labels") and not data.labels.isEmpty():
        users = users.cached()
        judged = classifier.judge(data, users.frame(), settings.min_labels)
    if judged is not None:
        users = BlockedTable.of_frame(data.blocks.grid, judged.select(users.schema.names))
    return BlockedTable.of_columns(zip_map(_with_last_word, users.rows, labels), SUSPECTS).cached()


def _labels(data: Dataset) -> Blocked[Array]:
    """GENUINE, UNLABELLED or FAKE for each user."""
    if not data.may_have("labels"):
        return _zeros(data)
    return _per_user(data, data.labels.selectExpr("user", f"IF(fake, {FAKE}, {GENUINE})"))


def _measured(data: Dataset, settings: ShillingSettings, labels: Blocked[Array]) -> BlockedTable:
    """Each user's features, and what the default rule finds."""
    blocks, facts = data.blocks, data.facts
    links = blocks.links.map(lambda rows: rows.where(rows.values > 0))
    ratings = blocks.ratings

    def by_the_rule() -> Blocked[Columns]:
        if settings.rule != "default":
            return links.map(lambda rows: findings.nothing(rows.height))
        released = data.numbers_of(settings.released_items)
        if unknown := [item_id for item_id in settings.released_items if item_id not in released]:
            log.warning("shilling.released_items: the data has no item %s", ", ".join(unknown))
        paid = zip_map(lambda own, bought: own.where(bought > 0), ratings, blocks.pairs.quantities)
        fake = labels.map(lambda own: own == FAKE)
        accounts = zip_map(rule.Accounts, ratings, blocks.times, paid, links, fake)
        return rule.judge(accounts, facts, list(released.values()))

    def clustering() -> Blocked[Array]:
        if not facts.links:
            return _zeros(data)
        return _per_user(data, paper.clustering(data.links, settings.max_links))

    def of_ratings() -> tuple[Blocked[Columns], Blocked[Array]]:
        stats = item_stats(ratings, facts.items)
        rated = to_frame(zip_map(_with_item_means, ratings, stats, ratings.grid.each()), _RATED)
        return _pair_features(ratings, links, stats, facts), _per_user(
            data, paper.global_consistency(rated)
        )

    def joined(
        own: Csr, found: Columns, features: Columns, dtc: Array, dgc: Array, block: Block
    ) -> Columns:
        of_user = {"user": block.ids(facts.users), "has_ratings": own.drop_nan().sizes > 0}
        return {**of_user, "dtc": dtc, "dgc": dgc, **features, **found}

    found, dtc, (features, dgc) = threads.together(by_the_rule, clustering, of_ratings)
    columns = zip_map(joined, ratings, found, features, dtc, dgc, blocks.grid.each())
    return BlockedTable.of_columns(columns, _MEASURED)


def _with_item_means(ratings: Csr, items: ItemStats, block: Block) -> Columns:
    rated = ratings.drop_nan()
    users = rated.row_of_entry * block.count + block.index
    return {"user": users, "rating": rated.values, "item_mean": items.means[rated.columns]}


def _per_user(data: Dataset, values: DataFrame) -> Blocked[Array]:
    """Rows of (user, value) as an array, with 0 for a user who has none."""
    vectors = values.select("user", F.array(values[1]))
    return dense_blocks(data.blocks.grid, vectors, data.facts.users, 1).map(np.ravel)


def _zeros(data: Dataset) -> Blocked[Array]:
    users = data.facts.users
    return data.blocks.grid.each().map(lambda block: np.zeros(len(block.ids(users))))


@in_one_task
def _pair_features(
    ratings: Blocked[Csr], links: Blocked[Csr], stats: Blocked[ItemStats], facts: DataFacts
) -> Blocked[Columns]:
    if not facts.links:
        return links.map(lambda rows: dict.fromkeys(["linked", "ptp", "ts"], np.zeros(rows.height)))
    similarity = Similarity(facts)

    def measure(
        own: UserProfiles, others: Fetched[UserProfiles], items: ItemStats, trusted: Csr
    ) -> Columns:
        measures, sizes = similarity.measure(own, others, items, trusted), own.ratings.sizes
        return {
            "linked": trusted.sizes > 0,
            "ptp": paper.shared_items(trusted, measures["common"], sizes),
            "ts": paper.trust_similarity(trusted, measures["cosine"], sizes),
        }

    users = zip_map(similarity.describe, ratings, stats).cache()
    return zip_map(measure, users, fetch(users, links.map(lambda rows: rows.columns)), stats, links)


def _with_last_word(measured: pa.Table, labels: Array) -> Columns:
    """One block's SUSPECTS, in which a label overrules everything else."""
    users = measured.sort_by("user")
    columns = {name: users[name].combine_chunks() for name in users.column_names}
    accused = columns["reason"].is_valid().to_numpy(zero_copy_only=False)
    flagged = np.where(labels == UNLABELLED, accused, labels == FAKE)
    score = (flagged + 0.999 * columns["suspicion"].to_numpy()) / 2
    reason = pc.if_else(labels == GENUINE, "Labelled genuine.", columns["reason"])
    for name in findings.LISTS:
        no_items = pa.scalar([], columns[name].type)
        columns[name] = pc.if_else(labels == GENUINE, no_items, columns[name])
    return columns | {
        "flagged": flagged,
        "score": np.where(labels == UNLABELLED, score, flagged),
        "reason": pc.if_else(labels == FAKE, "Labelled fake.", reason),
        "target_item": pc.if_else(flagged, columns["target_item"], None),
    }
