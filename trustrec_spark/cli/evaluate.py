"""`trustrec evaluate`."""

import logging
from dataclasses import asdict
from functools import partial
from typing import Any

import click

from trustrec_spark import files
from trustrec_spark.cli import options
from trustrec_spark.cli.console import say
from trustrec_spark.config import Settings
from trustrec_spark.config.loader import load
from trustrec_spark.errors import InputError

CHARTS = {"ndcg": "NDCG, all users: higher is better", "rmse": "RMSE, all users: lower is better"}


@click.command()
@options.inputs
@options.path_option("--output", "Each evaluation gets a new folder in this one.", required=True)
@options.settings
@click.option("--models", metavar="A,B", help="By default, the model in the settings and popular.")
@click.option("--without-trust", is_flag=True, help="Also score each model with no trust.")
@click.option("--split", type=click.Choice(["random", "time"]), default="random", show_default=True)
@click.option("--attack", metavar="KIND", help="Also score each model under this push attack.")
@click.option(
    "--attack-size",
    type=click.FloatRange(0, 1, min_open=True),
    default=0.05,
    show_default=True,
    help="Fake users, as a share of the real ones.",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Of the random split and attack.")
def evaluate(
    inputs: Any,
    output: str,
    config: str | None,
    assignments: tuple[str, ...],
    models: str | None,
    without_trust: bool,
    split: str,
    attack: str | None,
    attack_size: float,
    seed: int,
) -> None:
    """Score models side by side on held-out data."""
    from trustrec_spark import evaluation, ingest, shilling

    settings = load(config, assignments)
    compared: dict[str, Settings] = {}
    for name in map(str.strip, (models or f"{settings.model},popular").lower().split(",")):
        compared[name] = load(config, assignments, model=name)
        if without_trust and compared[name].network.weight != "none":
            alone = load(config, [*assignments, "network.weight=none"], model=name)
            compared[f"{name} without trust"] = alone
    if attack is not None and attack not in shilling.ATTACKS:
        raise InputError(f"--attack {attack}: the kinds are {', '.join(shilling.ATTACKS)}.")
    plan = {"kind": attack, "size": attack_size, "seed": seed}
    with options.spark_for(asdict(inputs).values()) as spark:
        files.check_writable(spark, output)
        data = ingest.read(spark, inputs, settings)
        for line in ingest.describe(data.facts):
            logging.getLogger(__name__).info("%s", line)
        if split == "time":
            before = partial(ingest.read, spark, inputs, settings)
            parts = evaluation.time_split(data, before, settings.purchases.scaling)
        else:
            parts = evaluation.random_split(data, seed)
        fakes = shilling.Attack.model_validate(plan) if attack else None
        _publish(evaluation.evaluate(parts, compared, fakes), output, split, settings)


def _publish(results: Any, output: str, split: str, settings: Settings) -> None:
    from trustrec_spark import report
    from trustrec_spark.evaluation.tables import as_text, tables
    from trustrec_spark.store.output import fresh_name

    rows, folder = results.collect(), f"{output.rstrip('/')}/evaluations/{fresh_name()}"
    for table in tables(rows):
        say(*as_text(table))
    charts = {
        title: [
            (row.model if row.attack == "none" else f"{row.model}, attacked", row.value)
            for row in rows
            if (row.group, row.metric) == ("all", metric)
        ]
        for metric, title in CHARTS.items()
    }
    page = {"tables": tables(rows), "charts": charts, "split": split, "k": settings.recommend.top_n}
    results.write.parquet(f"{folder}/results")
    html = report.render("evaluation.html", **page)
    files.write_text(results.sparkSession, f"{folder}/report.html", html)
    say(f"Results: {folder}/results", f"Report:  {folder}/report.html")
