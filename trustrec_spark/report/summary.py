"""The aggregates behind a run's report. Their size does not grow with the data."""

from collections import Counter
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from pyspark.sql import functions as F

from trustrec_spark import threads
from trustrec_spark.explain import REASONS, labels, told
from trustrec_spark.store import Run

TARGETS, HELD_BACK, SAMPLE_LENGTH = 8, 20, 5


def summarise(run: Run) -> dict[str, Any]:
    flagged = run.facts("shilling")["flagged"]
    by_reason = (
        run.to_group("recommend", "recommendations")
        .groupBy("reason")
        .agg(F.count("*"), F.min(F.col("rank").cast("long") * 2**32 + F.col("user")) % 2**32)
    )
    reasons, network, targets, held = threads.together(
        by_reason.collect,
        lambda: _network(run),
        lambda: _targets(run) if flagged else [],
        lambda: held_back(run),
    )
    users, ranks = sorted({user for _, _, user in reasons}), [*range(1, SAMPLE_LENGTH + 1)]
    rows = run.rows("recommend", "recommendations", user=users, rank=ranks)
    rows.sort(key=lambda row: row["rank"])
    title = labels(run, {r.get(key) for r in rows + targets + held for key in ("item", "because")})
    people = users + [p for row in rows for p in row["via"] or ()] + [t["user"] for t in targets]
    name = {row["user"]: row["user_id"] for row in run.rows("ingest", "users", user=people)}
    for row in rows:
        friends = [str(name[person]) for person in row["via"] or ()]
        row["told"] = told(row, title, friends, run.facts("ingest")["explicit"])
    return {
        "flagged": flagged,
        "targets": targets,
        "held": held,
        "checked": run.facts("shilling")["checked"],
        "network": network,
        "reasons": [(REASONS[reason], count) for reason, count, _ in sorted(reasons)],
        "samples": {user: [row for row in rows if row["user"] == user] for user in users},
        "title": title,
        "name": name,
    }


def held_back(run: Run) -> list[dict[str, Any]]:
    """For each action, its items with the most accounts."""
    rows = run.rows("recommend", "held_back") if run.size("recommend", "held_back") else []
    rows.sort(key=lambda row: (row["action"], -row["accounts"], row["item"]))
    by_action = groupby(rows, itemgetter("action"))
    return [row for _, group in by_action for row in islice(group, HELD_BACK)]


def _targets(run: Run) -> list[dict[str, Any]]:
    """The most attacked items, each with one of its attackers."""
    groups = (
        run.to_group("shilling", "suspects")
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
    pairs = run.to_group("trust", "trust")
    groups = pairs.groupBy(~F.col("declared"), F.coalesce("hops", F.lit(1)), fifth).count()
    for derived, hops, strength, count in sorted(groups.collect()):
        indirect = f"{hops} hops away" if hops > 1 else "similar taste"
        origins[indirect if derived else "declared"] += count
        strengths[strength] += count
    return {
        "origins": list(origins.items()),
        "strengths": [(f"{i / 5:.1f} to {(i + 1) / 5:.1f}", n) for i, n in enumerate(strengths)],
    }
