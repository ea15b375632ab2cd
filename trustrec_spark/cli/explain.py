"""`trustrec explain`."""

from contextlib import nullcontext

import click

from trustrec_spark.cli import options
from trustrec_spark.cli.console import show
from trustrec_spark.jvm import files
from trustrec_spark.runs import Run
from trustrec_spark.runs import explain as words


@click.command()
@options.run_option
@click.option("--user", required=True, metavar="ID", help="The user's id, as in the input.")
@click.option("--paths", is_flag=True, help="Show inferred trust, even if the user has no links.")
def explain(run: str, user: str, paths: bool) -> None:
    """Show one user's list, who and what it came through, and any suspicion."""
    with options.spark_for([], False) if files.is_uri(run) else nullcontext() as spark:
        show(*words.explain(Run.open(spark, run), user, paths))
