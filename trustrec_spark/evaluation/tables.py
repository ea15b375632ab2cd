"""The results as tables, for the terminal and the report."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyspark.sql import Row

ENOUGH_USERS = 100
_LEADING = ("ndcg", "hit_rate", "coverage", "rmse")
_INSTEAD = {
    "time": "Try --split last, which tests each user on what they did last, or an earlier --cut",
    "last": "Try --split random, which needs no times",
    "random": "Every split of this input is small, so compare several values of --seed",
    "given": "Give a larger --test, or try --split last or --split random",
}


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def summary(results: Sequence[Row], rated: bool) -> Iterator[TextTable]:
    """The few metrics that matter, and the first model's lead over each of the others."""
    group = "with history" if any(row.group == "with history" for row in results) else "all"
    rows = [r for r in results if r.group == group and (rated or not r.metric.startswith("rmse"))]
    leading = [row for metric in _LEADING for row in rows if row.metric == metric]
    yield _table(
        f"In short: {rows[0].users:,} test users {group.replace('all', 'in all')}", leading
    )
    leads = [
        [
            row.model if row.attack == "none" else f"{row.model}, attacked",
            row.metric.removesuffix("_lead"),
            f"{row.value:+.4f}",
            f"{row.low:+.4f} to {row.high:+.4f}",
            "better" if row.low > 0 else "worse" if row.high < 0 else "not clearly different",
        ]
        for row in rows
        if row.metric.endswith("_lead")
    ]
    if leads:
        first = results[0].model
        yield TextTable(
            f"The lead of {first}", ["over", "in", "lead", "95% interval", f"{first} is"], leads
        )


def too_few(results: Sequence[Row], split: str) -> str | None:
    """A warning where the split leaves too few users to tell models apart."""
    users = next((row.users for row in results if row.group == "with history"), 0)
    if users >= ENOUGH_USERS:
        return None
    return (
        f"Only {users} test users have any history in the training part, too few to judge by. "
        f"{_INSTEAD[split]}."
    )


def tables(results: Sequence[Row]) -> Iterator[TextTable]:
    """Every metric, for each kind of user."""
    for group in dict.fromkeys(row.group for row in results):
        rows = [row for row in results if row.group == group and not row.metric.endswith("_lead")]
        yield _table(f"{group.capitalize()}: {rows[0].users:,} test users", rows)


def _table(title: str, rows: Sequence[Row]) -> TextTable:
    """A row per model and attack, and a column per metric."""
    metrics = list(dict.fromkeys(row.metric for row in rows))
    cells = {(row.model, row.attack, row.metric): _cell(row) for row in rows}
    labels = ["model", "attack"] if any(row.attack != "none" for row in rows) else ["model"]
    return TextTable(
        title,
        [*labels, *metrics],
        [
            [*key[: len(labels)], *(cells.get((*key, metric), "") for metric in metrics)]
            for key in dict.fromkeys((row.model, row.attack) for row in rows)
        ],
    )


def as_text(table: TextTable) -> list[str]:
    lines = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [table.title, *("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines), ""]


def _cell(row: Row) -> str:
    return f"{row.value:.4f}" + ("" if row.low is None else f" ±{(row.high - row.low) / 2:.3f}")
