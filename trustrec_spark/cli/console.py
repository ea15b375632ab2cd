"""What reaches the screen: a live line on a terminal, dated lines in a log, and never a secret."""

import logging
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import click
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from trustrec_spark.jvm.files import redact


def say(*lines: str, err: bool = False) -> None:
    for line in lines:
        click.echo(_safe(line), err=err)


def show(*lines: str) -> None:
    """Lines that hold users' own text: nothing is masked, and nothing in them starts a line."""
    for line in lines:
        click.echo(re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", line))


@contextmanager
def progress() -> Iterator[None]:
    """Show the package's log on standard error. A record with `running` starts a step."""
    log = logging.getLogger("trustrec_spark")
    handler = _Terminal() if sys.stderr.isatty() else _Lines()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    quiet = logging.NullHandler()  # py4j logs a traceback for each call to a JVM that has died
    logging.root.addHandler(quiet)
    try:
        yield
    finally:
        logging.root.removeHandler(quiet)
        log.removeHandler(handler)
        handler.close()


def _safe(text: str) -> str:
    """Without credentials, and without control characters that a title could bring."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", " ", redact(text))


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {record.getMessage()}", err=True)


class _Terminal(logging.Handler):
    """A step's spinner stays under the other lines until a record with `finished`."""

    def __init__(self) -> None:
        super().__init__()
        columns = SpinnerColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
        console = Console(stderr=True, markup=False, emoji=False, highlight=False)
        self.live = Progress(*columns, console=console, transient=True, redirect_stdout=False)

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "running") or hasattr(record, "finished"):
            self.close()
        if hasattr(record, "running"):
            self.live.add_task(record.running)
            self.live.start()
        else:
            self.live.console.print(_safe(record.getMessage()), soft_wrap=True)

    def close(self) -> None:
        for task in self.live.task_ids:
            self.live.remove_task(task)
            self.live.stop()
