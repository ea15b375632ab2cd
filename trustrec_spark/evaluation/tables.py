"""The results as one table per kind of user, for the terminal and the report."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pyspark.sql import Row


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def tables(results: Sequence[Row]) -> Iterator[Table]:
    """A row per model and attack, and a column per metric."""
    for group in dict.fromkeys(row.group for row in results):
        rows = [row for row in results if row.group == group]
        metrics = list(dict.fromkeys(row.metric for row in rows))
        cells = {(row.model, row.attack, row.metric): _cell(row) for row in rows}
        labels = ["model", "attack"] if any(row.attack != "none" for row in rows) else ["model"]
        yield Table(
            f"{group.capitalize()}: {rows[0].users:,} test users",
            [*labels, *metrics],
            [
                [*key[: len(labels)], *(cells.get((*key, metric), "") for metric in metrics)]
                for key in dict.fromkeys((row.model, row.attack) for row in rows)
            ],
        )


def as_text(table: Table) -> list[str]:
    lines = [table.header, *table.rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [table.title, *("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines), ""]


def _cell(row: Row) -> str:
    return f"{row.value:.4f}" + ("" if row.low is None else f" ±{(row.high - row.low) / 2:.3f}")
