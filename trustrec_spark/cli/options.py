"""What the commands share: the options for inputs and settings, and a Spark session."""

import logging
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import click
from pyspark.sql import SparkSession

from trustrec_spark import session
from trustrec_spark.errors import InputError

Command = Callable[..., None]
INPUTS = {
    "ratings": "user_id, item_id, rating[, timestamp]",
    "purchases": "user_id, item_id[, quantity][, timestamp]",
    "trust": "truster, trustee[, weight]",
    "users": "user_id, then any attributes",
    "items": "item_id, then any attributes, such as title",
    "labels": "user_id, and whether that user is known to be fake",
}
RULES = {
    "--allow-items": "Recommend only these item ids. A column that --users has too limits a row.",
    "--deny-items": "Never recommend these item ids. A column that --users has too limits a row.",
    "--exclude": "user_id, item_id: never recommend that item to that user.",
    "--boost": "item_id, weight: multiply that item's score.",
}
run_option = click.option(
    "--run", required=True, metavar="DIR", help="An output folder (its latest run), or one run."
)


def inputs(command: Command) -> Command:
    """Adds --ratings and the other inputs. The command gets `inputs`, an `ingest.Inputs`."""

    @wraps(command)
    def wrapped(**given: Any) -> None:
        from trustrec_spark.ingest import Inputs

        paths = {name: given.pop(name) for name in INPUTS}
        if not (paths["ratings"] or paths["purchases"]):
            raise InputError("Give --ratings, --purchases or both.")
        command(inputs=Inputs(**paths), **given)

    for name, columns in reversed(INPUTS.items()):
        path_option(f"--{name}", columns)(wrapped)
    return wrapped


def rules(command: Command) -> Command:
    """Adds --allow-items and the other rules."""
    for name, text in reversed(RULES.items()):
        command = path_option(name, text)(command)
    return command


def path_option(name: str, text: str, required: bool = False) -> Callable[[Any], Any]:
    """A path that may be given once, and not empty, as an unset shell variable would leave it."""

    def only(ctx: click.Context, option: click.Parameter, paths: tuple[str, ...]) -> str | None:
        if len(paths) > 1 or "" in paths:
            raise InputError(f"{name} takes one path. For several files, give a folder or a glob.")
        return paths[0] if paths else None

    return click.option(
        name, metavar="PATH", help=text, required=required, multiple=True, callback=only
    )


def settings(command: Command) -> Command:
    """Adds --config and --set. The command gets `config` and `assignments`, for `loader.load`."""
    command = click.option(
        "--set",
        "assignments",
        multiple=True,
        metavar="SECTION.KEY=VALUE",
        help="One setting; repeatable, and it beats the file.",
    )(command)
    return click.option("--config", metavar="FILE", help="Settings as TOML.")(command)


@contextmanager
def spark_for(paths: Iterable[str | None], graphframes: bool = True) -> Iterator[SparkSession]:
    """A session sized for these inputs. A local JVM's output is shown only after a failure."""
    log = logging.getLogger(__name__)
    logging.getLogger("DataFrameQueryContextLogger").disabled = True
    with tempfile.TemporaryFile() as jvm_output:
        try:
            log.info("Spark is starting", extra={"running": "Spark is starting"})
            spark = session.start(session.local.text_bytes(paths), jvm_output, graphframes)
            log.info("Spark %s is ready", spark.version, extra={"finished": True})
            yield spark
        except Exception as error:
            jvm_output.seek(0)
            lines = jvm_output.read().decode(errors="replace").splitlines()
            if errors := [s for s in lines if "error" in s.lower() and "level" not in s]:
                error.add_note("\n".join(["Spark's last errors:", *errors[-5:]]))
            raise
