"""`trustrec predict`, `recommend` and `audience`: a table from a published run."""

from collections.abc import Callable

import click
from pyspark.sql import DataFrame, SparkSession

from trustrec_spark.cli import options
from trustrec_spark.cli.console import say
from trustrec_spark.config.loader import load
from trustrec_spark.errors import InputError
from trustrec_spark.jvm import files
from trustrec_spark.runs import Run

output_option = options.path_option("--output", "A new or empty folder for the Parquet.", True)


@click.command()
@options.run_option
@options.path_option("--pairs", "user_id, item_id", required=True)
@output_option
def predict(run: str, pairs: str, output: str) -> None:
    """Predict a rating and a score for each row of --pairs, whether its ids are known or not."""
    from trustrec_spark import pipeline

    _write([pairs, run], output, lambda spark: pipeline.predict(spark, run, pairs))
    say(f"Predictions: {output}")


@click.command()
@options.run_option
@options.path_option("--ratings", options.INPUTS["ratings"])
@options.path_option("--purchases", options.INPUTS["purchases"])
@options.path_option("--trust", options.INPUTS["trust"])
@output_option
@options.settings
def recommend(
    run: str, output: str, config: str | None, assignments: tuple[str, ...], **paths: str | None
) -> None:
    """Make lists for the users in these files, known or new, from the run's model."""
    from trustrec_spark import ingest
    from trustrec_spark.runs import on_demand

    def lists(spark: SparkSession) -> DataFrame:
        stored = Run.open(spark, run)
        settings = load(config, assignments, under=stored.settings())
        return on_demand.lists(stored, ingest.Inputs(**paths), settings)

    _write([*paths.values()], output, lists)
    say(f"Recommendations: {output}")


@click.command()
@options.run_option
@options.path_option("--items", "The item ids to find users for.", required=True)
@click.option(
    "--top-n", type=click.IntRange(1), default=100, show_default=True, help="Users per item."
)
@output_option
def audience(run: str, items: str, top_n: int, output: str) -> None:
    """Find the users who are likeliest to take each item."""
    from trustrec_spark.runs import on_demand

    _write([run], output, lambda spark: on_demand.audience(Run.open(spark, run), items, top_n))
    say(f"Audiences: {output}")


def _write(read: list[str | None], output: str, make: Callable[[SparkSession], DataFrame]) -> None:
    with options.spark_for(read, graphframes=False) as spark:
        files.check_writable(spark, output)
        if files.children(spark, output):
            raise InputError(f"{output} exists, and is left alone. Give a new --output.")
        make(spark).write.mode("append").parquet(output)
