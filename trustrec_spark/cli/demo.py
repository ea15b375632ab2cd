"""`trustrec demo`."""

import shlex
import tempfile
from pathlib import Path

import click

from trustrec_spark.cli import options
from trustrec_spark.cli.console import say
from trustrec_spark.cli.run import summary
from trustrec_spark.errors import InputError
from trustrec_spark.runs import Run
from trustrec_spark.runs.explain import explain, item_label


@click.command()
@click.option("--output", metavar="DIR", help="A new local folder. Default: a temporary one.")
def demo(output: str | None) -> None:
    """Generate a small community with an attack in it, run on it, and show what was found."""
    from trustrec_spark import ingest, pipeline
    from trustrec_spark.evaluation.community import community

    folder = Path(output or tempfile.mkdtemp(prefix="trustrec-demo-"))
    if folder.is_file() or any(folder.glob("*")):
        raise InputError(f"{folder} exists, and is left alone. Give a new --output.")
    planted = community()
    paths = planted.write(folder / "input")
    with options.spark_for(paths.values()) as spark:
        pipeline.run(spark, pipeline.Request(ingest.Inputs(**paths)), str(folder))
    run = Run.open(None, str(folder))
    fakes = run.rows(run.published("suspects"), user_id=planted.fakes)
    caught = sum(row["flagged"] for row in fakes)
    wrongly = run.facts("shilling")["flagged"] - caught
    (target,) = run.items(item_id=[planted.target])
    say(
        "",
        f"{len(fakes)} fake profiles were planted to push {item_label(target)}.",
        f"{caught} of them were flagged, and {wrongly} real users.",
        "",
        "A newcomer, with trust links and no ratings:",
        *explain(run, planted.newcomer)[:15],
        "       ...",
        "",
        *summary(run),
        f"Input:  {folder / 'input'}",
        f"Next:   trustrec explain --run {shlex.quote(str(folder))} --user u001",
    )
