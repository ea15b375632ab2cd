"""What a run's report shows besides the manifest. Its size does not grow with the data."""

from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from trustrec_spark.runs.explain import REASONS, in_words, item_label, labels
from trustrec_spark.runs.run import Run

HELD_BACK, SAMPLE_LENGTH = 20, 5


def summarise(run: Run) -> dict[str, Any]:
    shilling, lists, network = run.facts("shilling"), run.facts("recommend"), run.facts("trust")
    held = held_back(run)
    return {
        "flagged": shilling["flagged"],
        "checked": shilling["checked"],
        "targets": _targets(run, shilling["targets"]),
        "held": held,
        "network": {name: list(counts.items()) for name, counts in network.items()},
        "reasons": [(REASONS[reason], count) for reason, count in lists["reasons"].items()],
        "samples": _samples(run, lists["examples"]),
    }


def held_back(run: Run) -> list[dict[str, Any]]:
    """For each action, its items with the most accounts, each with its `label`."""
    table = run.published("held_back")
    rows = run.rows(table) if table.rows else []
    rows.sort(key=lambda row: (row["action"], -row["accounts"], row["item_id"]))
    by_action = groupby(rows, itemgetter("action"))
    rows = [row for _, group in by_action for row in islice(group, HELD_BACK)]
    title = labels(run, {row["item_id"] for row in rows})
    return [row | {"label": title[row["item_id"]]} for row in rows]


def _targets(run: Run, targets: list[dict[str, Any]]) -> list[dict[str, Any]]:
    items = [target["item"] for target in targets if target["item"] is not None]
    title = {row["item"]: item_label(row) for row in run.items(item=items)}
    name = {row["user"]: row["user_id"] for row in run.users(user=[t["user"] for t in targets])}
    return [
        target
        | {"label": title.get(target["item"], "no single item"), "user_id": name[target["user"]]}
        for target in targets
    ]


def _samples(run: Run, users: list[int]) -> dict[Any, list[tuple[str, str]]]:
    """The start of some users' lists: each item's label, and why it is there."""
    user_ids = sorted(row["user_id"] for row in run.users(user=users))
    ranks = list(range(1, SAMPLE_LENGTH + 1))
    rows = run.rows(run.published("recommendations"), user_id=user_ids, rank=ranks)
    title = labels(run, {row[key] for row in rows for key in ("item_id", "because_item_id")})
    samples: dict[Any, list[tuple[str, str]]] = {user_id: [] for user_id in user_ids}
    for row in sorted(rows, key=itemgetter("rank")):
        friends = [str(person) for person in row["via_users"] or ()]
        why = in_words(row, title, friends, run.facts("ingest")["explicit"])
        samples[row["user_id"]].append((title[row["item_id"]], why))
    return samples
