"""One stop for everything that the inputs leave open, with a settings file to fill in."""

import json
import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from trustrec_spark.errors import InputError
from trustrec_spark.ingest.kinds import Input, Question


@contextmanager
def asking(inputs: Collection[Input]) -> Iterator[None]:
    """Stops with the questions that reading raised. They may be why anything else went wrong."""
    try:
        yield
    except InputError:
        stop_if_asked(inputs)
        raise
    stop_if_asked(inputs)


def stop_if_asked(inputs: Collection[Input]) -> None:
    asked = [source for source in inputs if source.questions]
    if not asked:
        return
    lines, config = [], []
    for source in asked:
        lines += [str(_told(source, question)) for question in source.questions.values()]
        config += [f"[{source.name}]", *map(_config_line, source.questions.values())]
    check = "Replace each ? and check the rest" if '"?"' in "".join(config) else "Check it"
    lines += ["", f"Or save the following, and give it as --config FILE. {check}.", "", *config]
    raise InputError("\n".join(lines)) from None


def _told(source: Input, question: Question) -> InputError:
    def word(value: Any) -> str:
        is_plain = isinstance(value, str) and re.fullmatch(r"[A-Za-z_.,][\w.,-]*|[1-9]\d*", value)
        return value if is_plain else shlex.quote(_toml(value))

    answers = question.answers  # the settings file shows them all
    shown = answers[:1] if question.likely and len(answers) > 2 else answers
    return source.error(question.cause, *(f"{key}={word(value)}" for key, value in shown))


def _config_line(question: Question) -> str:
    """Where the file does not speak for one answer, a guess could give a wrong reading."""
    (key, first), *others = answers = question.answers
    path = ".".join(part if part.isascii() else _toml(part) for part in key.split("."))
    shown = ", ".join(
        _toml(value) if other == key else f"or instead {other} = {_toml(value)}"
        for other, value in (others if question.likely else answers)
    )
    if question.likely:
        return f"{path} = {_toml(first)}" + (shown and f"  # or {shown.removeprefix('or ')}")
    return f'{path} = "?"  # {shown}'


def _toml(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
