"""The aggregates behind a run's report. Their size does not grow with the data."""

from collections import Counter
from typing import Any

from pyspark.sql import functions as F

from trustrec_spark.explain import REASONS, item_label
from trustrec_spark.store import Run

TARGETS, SAMPLE_LENGTH = 8, 5


def summarise(run: Run) -> dict[str, Any]:
    flagged = run.facts("shilling")["flagged"]
    lists = run.table("recommend", "recommendations")
    reasons = (
        lists.groupBy("reason")
        .agg(F.count("*"), F.min(F.struct("rank", "user")).getField("user"))
        .collect()
    )
    users = sorted({user for _, _, user in reasons})
    rows = run.rows("recommend", "recommendations", user=users, rank=[*range(1, SAMPLE_LENGTH + 1)])
    rows.sort(key=lambda row: row["rank"])
    targets = _targets(run) if flagged else []
    items = [row["item"] for row in rows + targets if row["item"] is not None]
    people = users + [p for row in rows for p in row["via"] or ()] + [t["user"] for t in targets]
    title = {row["item"]: item_label(row) for row in run.rows("ingest", "items", item=items)}
    name = {row["user"]: row["user_id"] for row in run.rows("ingest", "users", user=people)}
    return {
        "flagged": flagged,
        "targets": targets,
        "network": _network(run),
        "reasons": [(REASONS[reason], count) for reason, count, _ in sorted(reasons)],
        "samples": {user: [row for row in rows if row["user"] == user] for user in users},
        "title": title,
        "name": name,
        "words": REASONS,
    }


def _targets(run: Run) -> list[dict[str, Any]]:
    """The most attacked items, each with one of its attackers."""
    groups = (
        run.table("shilling", "suspects")
        .where("flagged")
        .groupBy(F.col("target_item").alias("item"))
        .agg(F.count("*").alias("users"), F.min(F.struct("user", "reason")).alias("first"))
        .select("item", "users", "first.*")
    )
    return [row.asDict() for row in groups.orderBy(F.desc("users"), "item").head(TARGETS)]


def _network(run: Run) -> dict[str, list[tuple[str, int]]]:
    """Trust pairs by origin and by strength."""
    fifth = F.least(F.floor(F.col("weight") * 5), F.lit(4))
    origins: Counter[str] = Counter()
    strengths = [0] * 5
    groups = run.trust().groupBy(~F.col("declared"), F.coalesce("hops", F.lit(1)), fifth).count()
    for derived, hops, strength, count in sorted(groups.collect()):
        indirect = f"{hops} hops away" if hops > 1 else "similar taste"
        origins[indirect if derived else "declared"] += count
        strengths[strength] += count
    return {
        "origins": list(origins.items()),
        "strengths": [(f"{i / 5:.1f} to {(i + 1) / 5:.1f}", n) for i, n in enumerate(strengths)],
    }
