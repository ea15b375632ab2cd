"""`trustrec run`."""

from typing import Any

import click

from trustrec_spark.cli import options
from trustrec_spark.cli.console import say
from trustrec_spark.config.loader import load
from trustrec_spark.errors import InputError
from trustrec_spark.runs import Run
from trustrec_spark.runs.report.summary import held_back
from trustrec_spark.runs.run import REPORT

STAGES = ("ingest", "shilling", "trust", "pmf", "recommend", "publish")
NAMED = 5  # items of each action that the summary names
ACTIONS = {
    "capped": "a surge is capped, and {counted:,} of its {accounts:,} accounts count",
    "reported": "a surge of purchases is reported; {counted:,} of {accounts:,} accounts count",
    "disliked": "in no list, since those who took it dislike it",
}


@click.command()
@options.inputs
@options.path_option("--output", "The folder that runs are published in.", required=True)
@options.settings
@options.rules
@click.option("--warm-start", is_flag=True, help="Start from the latest run's model.")
@click.option("--run-id", metavar="ID", help="Name the run. The same id again resumes it.")
@click.option(
    "--until", type=click.Choice(STAGES), default="publish", help="The last stage to run."
)
def run(
    output: str,
    config: str | None,
    assignments: tuple[str, ...],
    run_id: str | None,
    until: str,
    **given: Any,
) -> None:
    """Run every stage, then publish everyone's recommendations."""
    from trustrec_spark import pipeline

    if until != "publish" and run_id is None:
        raise InputError("A single stage needs --run-id, which ties it to the other stages.")
    request = pipeline.Request(settings=load(config, assignments), **given)
    with options.spark_for(request.paths().values(), request.needs_graphframes()) as spark:
        result = pipeline.run(spark, request, output, run_id, until)
    say(*(summary(result) if "rows" in result.manifest else [f"{until} is done in {result.path}"]))


def summary(run: Run) -> list[str]:
    users, rows = run.facts("ingest")["users"], run.manifest["rows"]
    found = run.facts("shilling")
    outcome = f" {found['flagged']:,} flagged as fake."
    return [
        f"{rows['recommendations']:,} recommendations for {users:,} users.",
        found["checked"] + ("" if found["checked"].startswith("Nothing") else outcome),
        *_held_back(run),
        *_since_last_night(run.manifest["tonight"]),
        f"Run:    {run.path}",
        f"Report: {run.path}/{REPORT}",
    ]


def _held_back(run: Run) -> list[str]:
    """The largest few of each action, by title."""
    rows, total = held_back(run), run.manifest["rows"]["held_back"]
    lines = []
    for action, words in ACTIONS.items():
        for row in [row for row in rows if row["action"] == action][:NAMED]:
            lines.append(f"  {row['label']}: {words.format(**row)}")
    if total > len(lines):
        lines.append(f"  and {total - len(lines):,} more")
    return [f"In held_back/: {total:,}", *lines] if total else []


def _since_last_night(tonight: dict[str, Any]) -> list[str]:
    if tonight["hit_rate"] is None or tonight["hit_rate_bestsellers"] is None:
        return []
    words = (
        "The lists of run {compared_with} hit {hit_rate:.1%} of the {active_users:,} users who "
        "took something new; recent bestsellers would have hit {hit_rate_bestsellers:.1%}."
    )
    return [words.format(**tonight)]
