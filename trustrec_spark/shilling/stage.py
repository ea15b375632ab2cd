"""The shilling stage: measure everyone, apply a rule, and give the moderator the last word."""

import logging

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark import threads
from trustrec_spark.blocks.exchange import Fetched, fetch
from trustrec_spark.blocks.frames import Columns, sparse_blocks, to_frame
from trustrec_spark.blocks.lineage import settled
from trustrec_spark.blocks.values import Block, Blocked, in_one_task, zip_map
from trustrec_spark.config.shilling import ShillingSettings
from trustrec_spark.kernels.sparse import Csr
from trustrec_spark.schemas import DataFacts, Dataset
from trustrec_spark.shilling import classifier, findings, paper, rule, scripts
from trustrec_spark.similarity.items import ItemStats, item_stats
from trustrec_spark.similarity.users import Similarity, Users

log = logging.getLogger(__name__)
_FINDINGS = (
    "user int, linked boolean, ptp double, ts double, suspicion double, reason string, "
    "target_item int, held_items array<int>, counted_items array<int>, surge_items array<int>, "
    "surge_reasons array<string>"
)


def find_suspects(data: Dataset, settings: ShillingSettings) -> DataFrame:
    """One SUSPECTS row for every user. The score is in [0, 1], and 0.5 or more when flagged."""
    users, dtc = threads.together(
        lambda: _from_blocks(data, settings),
        lambda: data.facts.links and paper.clustering(data.links, settings.max_links),
    )
    users = users.join(paper.global_consistency(data.events), "user", "left")
    if dtc:
        users = users.join(dtc, "user", "left").fillna(0, "dtc")
    else:
        users = users.withColumn("dtc", F.lit(0.0))
    if settings.rule == "paper":
        users = paper.two_steps(settled(users, "user"), settings)
    learned = None
    if settings.rule == "default" and data.may_have("labels") and not data.labels.isEmpty():
        users = settled(users, "user")
        learned = classifier.learn(data, users, settings.min_labels)
    if learned is not None:
        reason = F.coalesce("reason", F.when(F.col("learned") >= 0.5, classifier.REASON))
        users = users.join(learned, "user", "left").withColumns(
            {"reason": reason, "suspicion": F.coalesce("learned", "suspicion")}
        )
    return settled(_with_last_word(users.join(data.labels, "user", "left")), "user")


def held_back(suspects: DataFrame) -> DataFrame:
    """HELD_BACK for each item whose surge was capped or reported."""
    events = suspects.selectExpr(
        "flagged", "held_items", "counted_items", "inline(arrays_zip(surge_items, surge_reasons))"
    ).withColumnsRenamed({"surge_items": "item", "surge_reasons": "reason"})
    free = F.expr("array_contains(held_items, item)")
    counted = ~F.col("flagged") & (~free | F.expr("array_contains(counted_items, item)"))
    return events.groupBy("item").agg(
        F.count("*").alias("accounts"),
        F.min("reason").alias("reason"),
        F.when(F.bool_or(free), "capped").otherwise("reported").alias("action"),
        F.count_if(counted).alias("counted"),
    )


def checked(facts: DataFacts, settings: ShillingSettings) -> str:
    """What the stage looked at, as a sentence for the report."""
    if settings.rule == "none":
        return "Nothing was checked, since shilling.rule is none."
    if settings.rule == "paper":
        if not facts.links:
            return "Nothing was checked, since the paper's rule needs trust links."
        return "Trust links and ratings were checked by the paper's rule."
    seen = {"ratings": facts.explicit, "times": facts.time_range, "trust links": facts.links}
    more = ", ".join(name for name, given in seen.items() if given)
    sought = "scripted or copied profiles, and for surges on an item"
    if facts.users < scripts.FEWEST_PROFILES:
        sought = "copied profiles and for surges on an item; the users are too few to show scripts"
    return f"Who has what{f' (with {more})' if more else ''} was checked for {sought}."


def _from_blocks(data: Dataset, settings: ShillingSettings) -> DataFrame:
    """The _FINDINGS table: the default rule, and the features that compare pairs of users."""
    blocks, facts = data.blocks, data.facts
    links = blocks.links.map(lambda rows: rows.where(rows.values > 0))
    if settings.rule == "default":
        released = data.numbers_of(settings.released_items)
        if unknown := [item_id for item_id in settings.released_items if item_id not in released]:
            log.warning("shilling.released_items: the data has no item %s", ", ".join(unknown))
        found = rule.judge(_accounts(data, links), facts, list(released.values()))
    else:
        found = links.map(
            lambda rows: {"suspicion": np.zeros(rows.height), **findings.nothing(rows.height)}
        )

    def join(judged: Columns, features: Columns, block: Block) -> Columns:
        return {"user": block.ids(facts.users), **features, **judged}

    features = _pair_features(blocks.ratings, links, facts)
    return to_frame(zip_map(join, found, features, blocks.grid.each()), _FINDINGS)


@in_one_task
def _pair_features(
    ratings: Blocked[Csr], links: Blocked[Csr], facts: DataFacts
) -> Blocked[Columns]:
    if not facts.links:
        return links.map(lambda rows: dict.fromkeys(["linked", "ptp", "ts"], np.zeros(rows.height)))
    similarity, stats = Similarity(facts), item_stats(ratings, facts.items)

    def measure(own: Users, others: Fetched[Users], items: ItemStats, trusted: Csr) -> Columns:
        measures, sizes = similarity.measure(own, others, items, trusted), own.ratings.sizes
        return {
            "linked": trusted.sizes > 0,
            "ptp": paper.shared_items(trusted, measures["common"], sizes),
            "ts": paper.trust_similarity(trusted, measures["cosine"], sizes),
        }

    users = zip_map(similarity.describe, ratings, stats).cache()
    return zip_map(measure, users, fetch(users, links.map(lambda rows: rows.columns)), stats, links)


def _accounts(data: Dataset, links: Blocked[Csr]) -> Blocked[rule.Accounts]:
    blocks, fake = data.blocks, links.map(lambda rows: np.zeros(rows.height, bool))
    if data.may_have("labels"):
        labelled = data.labels.where("fake").select("user", F.lit(0), F.lit(1))
        rows = sparse_blocks(blocks.grid, labelled, data.facts.users)
        fake = rows.map(lambda own: own.sizes > 0)
    return zip_map(rule.Accounts, *blocks.events, blocks.paid, links, fake)


def _with_last_word(users: DataFrame) -> DataFrame:
    """SUSPECTS, in which a label overrules everything else."""
    flagged = "coalesce(fake, reason IS NOT NULL)"
    return users.selectExpr(
        "user",
        f"{flagged} AS flagged",
        f"coalesce(double(fake), (int({flagged}) + 0.999D * suspicion) / 2) AS score",
        *paper.LINK_FEATURES,
        "coalesce(dgc, 0) AS dgc",
        "CASE fake WHEN true THEN 'Labelled fake.' WHEN false THEN 'Labelled genuine.' "
        "ELSE reason END AS reason",
        f"if({flagged}, target_item, NULL) AS target_item",
        *(f"if(NOT fake, array(), {held}) AS {held}" for held in findings.LISTS),
    )
