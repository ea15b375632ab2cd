"""The shilling stage: measure everyone, apply a rule, and give the moderator the last word."""

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark import threads
from trustrec_spark.config.shilling import ShillingSettings
from trustrec_spark.schemas import Dataset
from trustrec_spark.shilling import paper, pools, profiles, signs, targets, verdict


def find_suspects(data: Dataset, settings: ShillingSettings) -> DataFrame:
    """One SUSPECTS row for every user. The score is in [0, 1], and 0.5 or more when flagged."""
    links = data.links.where("weight > 0")
    tasks = {"ratings": lambda: _judge_ratings(data, links, settings)}
    if data.facts.links:
        tasks["dtc"] = lambda: paper.clustering(links, settings.max_links).localCheckpoint()
        tasks["ptp, ts"] = lambda: paper.likeness(data, links).localCheckpoint()
    users = data.users.select("user")
    for part in threads.each(lambda _, task: task(), tasks).values():
        users = users.join(part, "user", "left")
    users = _with_missing(users, dtc="double", ptp="double", ts="double")
    users = users.withColumn("linked", F.expr("dtc IS NOT NULL"))
    users = users.fillna(0, ["size", "dgc", *paper.LINK_FEATURES])
    if settings.rule == "paper":
        users = users.localCheckpoint()
        users = users.join(paper.two_steps(users, settings), "user", "left")
    users = _with_missing(users, suspicion="double", reason="string", target_item="int")
    return _with_last_word(users.join(data.labels, "user", "left")).localCheckpoint()


def _judge_ratings(data: Dataset, links: DataFrame, settings: ShillingSettings) -> DataFrame:
    """`size` and `dgc` of each rater, and the default rule's `suspicion`, `reason` and target.

    Pseudo-ratings have no ends to aim at, and the largest belong to wholesalers: they get no rule.
    """
    summary = profiles.summarise(data)
    if settings.rule != "default" or not data.facts.explicit:
        return summary.users.select("user", "size", "dgc")
    population = pools.survey(summary)
    scored = pools.with_pool_scores(summary.users, population).localCheckpoint()
    members = signs.members(summary, scored, links).localCheckpoint()
    levels = targets.candidates(summary, members, population)
    accused = verdict.accuse(summary, members, levels, population.items)
    suspicion = "1 / (1 + exp(1 - greatest(pool[0], pool[1]) / 5)) AS suspicion"
    users = scored.selectExpr("user", "size", "dgc", suspicion)
    return users if accused is None else users.join(accused, "user", "left")


def _with_missing(users: DataFrame, **types: str) -> DataFrame:
    """Null columns for the steps that had nothing to work on."""
    missing = {name: F.lit(None).cast(types[name]) for name in types if name not in users.columns}
    return users.withColumns(missing)


def _with_last_word(users: DataFrame) -> DataFrame:
    flagged = "coalesce(fake, reason IS NOT NULL)"
    return users.selectExpr(
        "user",
        f"{flagged} AS flagged",
        f"coalesce(double(fake), (int({flagged}) + 0.999D * coalesce(suspicion, 0)) / 2) AS score",
        "dtc",
        "ptp",
        "ts",
        "dgc",
        "CASE fake WHEN true THEN 'Labelled fake.' WHEN false THEN 'Labelled genuine.' "
        "ELSE reason END AS reason",
        f"if({flagged}, target_item, NULL) AS target_item",
    )
