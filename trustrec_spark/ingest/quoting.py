"""How a line divides into fields. The patterns serve Python on a sample and Spark on the whole."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

MAX_LINE = 1_000_000
LONG_LINE = f"a line is longer than the limit of {MAX_LINE:,} characters"
PADDING = " \t\u00a0\ufeff"
DOUBLED = r'"((?:[^"]++|"")*+)"'  # a quote inside is written twice, as in RFC 4180
ESCAPED = r'"((?:[^"\\]++|\\.)*+)"'  # or follows a backslash, as Spark and MySQL write it
BACKSLASHED = r'\\(["\\])'
_SPACES = r"[ \t]++(?!\d\d?:\d\d(?::\d\d)?(?:\s|$))"  # but for those between a date and its time


@dataclass(frozen=True)
class Grammar:
    """The regular expressions for one separator."""

    separator: str

    @cached_property
    def gap(self) -> str:
        return _SPACES if self.separator == " " else re.escape(self.separator)

    @cached_property
    def _closed(self) -> str:
        return rf"(?:{DOUBLED}|{ESCAPED})(?= *(?:{self.gap}|$))"

    @cached_property
    def field(self) -> str:
        """A field (group 1) and the separator after it. A quote in mid-field is plain text."""
        return rf"(?s) *+((?:{self._closed})?+(?:(?!{self.gap})[^\n])*+){self.gap}"

    @cached_property
    def unclosed(self) -> str:
        """A line that ends inside quotes."""
        opened = rf' *+(?!{self._closed})"(?:(?:[^"]++|"")*+|(?:[^"\\]++|\\.)*+)$'
        return rf"(?s)^(?:(?!{opened}){self.field.removeprefix('(?s)')})*+{opened}"

    @cached_property
    def blank(self) -> str:
        """A line of separators, empty quotes and spaces alone."""
        return rf'^(?:{self.gap}|""|[{PADDING}\x1a])*+$'

    def split(self, record: str) -> list[str]:
        """A record's values, without their quotes and padding."""
        padded = record.strip(" \ufeff") + self.separator
        return [_unquote(match[1].strip(PADDING)) for match in re.finditer(self.field, padded)]

    def records(self, lines: Iterable[str]) -> Iterator[str]:
        """Lines, joined where a quoted field spans them. A stray quote swallows no other line."""
        source, waiting = iter(lines), list[str]()

        def take() -> str | None:
            return waiting.pop() if waiting else next(source, None)

        while (first := take()) is not None:
            parts, size = [first], len(first)
            is_open = '"' in first and bool(re.match(self.unclosed, first))
            while is_open and size <= MAX_LINE and (line := take()) is not None:
                parts.append(line)
                size += len(line) + 1
                is_open = '"' not in line or bool(re.match(self.unclosed, "\n".join(parts)))
            record = "\n".join(parts)
            if len(parts) > 1 and (is_open or re.sub(self.field, "", record + self.separator)):
                waiting.extend(reversed(parts[1:]))
                record = first
            yield record


def _unquote(value: str) -> str:
    if not value.startswith('"'):
        return value
    if match := re.fullmatch(DOUBLED, value):
        value = match[1].replace('""', '"')
    elif match := re.fullmatch(ESCAPED, value, re.DOTALL):
        value = re.sub(BACKSLASHED, r"\1", match[1])
    return value.strip(PADDING)
