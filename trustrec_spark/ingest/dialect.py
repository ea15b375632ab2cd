"""From the start of a text file: its separator, its header, and the lines above its data."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from trustrec_spark.ingest.kinds import DESCRIPTIONS, ID_NAME, Input
from trustrec_spark.ingest.times import is_time
from trustrec_spark.ingest.values import is_number, mostly, shape

# Where two fit, the earlier wins: commas and spaces are the likelier to be part of a value.
SEPARATORS = ("\t", "::", ";", "|", ",", " ")
PADDING = " \t\u00a0"
CLOCK = r"\d\d?:\d\d(?::\d\d)?"  # after a space, it is still part of its date
MAX_LINE = 1_000_000
LONG_LINE = f"a line is longer than the limit of {MAX_LINE:,} characters"
MAX_TITLE_LINES = 30
SAMPLE_ROWS = 1000


@dataclass(frozen=True)
class Dialect:
    """How a text file is laid out. `skipped` holds the header's line and the title's."""

    separator: str
    header: tuple[str, ...] | None
    skipped: tuple[str, ...]


def sample_lines(head: bytes, whole: bool, source: Input) -> list[str]:
    """The complete lines in the first bytes of a file."""
    text = head.decode(source.settings.encoding, "replace").replace("\ufeff", "")
    if re.match(r"\ufffd\ufffd(.\0|\0.)|(\0?[^\0]\0){4}", text):
        raise source.error("it is text that is not UTF-8", "encoding=utf-16")
    controls = len(re.findall("[\0\x02-\x08\x0e-\x19]", text))
    if head.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")) or controls > len(text) / 25:
        raise source.error(
            "it is neither Parquet nor text. Save a workbook as CSV, unpack a zip file, "
            "and end a compressed file's name in .gz or .bz2"
        )
    if re.match(r"\s*(\[\s*\{|\{\s*\n|<[?!]|<html)", text):
        raise source.error("it is one JSON document, XML or HTML. Save it as JSON lines or CSV")
    lines = re.split(r"\r\n?|\n", text)
    if max(map(len, lines)) > MAX_LINE:
        raise source.error(LONG_LINE)
    return lines if whole else lines[:-1]


def split(record: str, separator: str) -> list[str]:
    """A record's values, without their quotes and padding."""
    if separator == " ":
        record = re.sub(rf"[ \t]+(?={CLOCK}(\s|$))", "\x1e", record.strip()).replace("\t", " ")
    values = next(_reader([record], separator, strict=False), [])
    return [v.replace("\x1f", separator).replace("\x1e", " ").strip(PADDING) for v in values]


def records(lines: Iterable[str], separator: str) -> Iterator[str]:
    """Lines, joined where a quoted field spans them, and with a backslashed quote written twice.

    A stray quote swallows no other line.
    """
    source, waiting = iter(lines), list[str]()

    def take() -> str | None:
        return waiting.pop() if waiting else next(source, None)

    def feed(taken: list[str], backslashed: bool) -> Iterator[str]:
        line: str | None = taken[0]
        size = 0
        while line is not None and size <= MAX_LINE:
            yield _doubled(line) if backslashed else line
            size += len(line) + 1
            if (line := take()) is not None:
                taken.append(line)

    while (record := take()) is not None:
        for backslashed in (False, True) if '"' in record else ():
            taken = [record]
            try:
                next(_reader(feed(taken, backslashed), separator, strict=True))
            except csv.Error:
                waiting.extend(reversed(taken[1:]))
            else:
                record = "\n".join(map(_doubled, taken) if backslashed else taken)
                break
        yield record


def _doubled(line: str) -> str:
    return re.sub(r'\\(["\\])', lambda match: match[1].replace('"', '""'), line)


def _reader(lines: Iterable[str], separator: str, strict: bool) -> Iterator[list[str]]:
    """`csv` takes one character for a separator, and has a limit of its own on a field."""
    csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE))
    mark = separator if len(separator) == 1 else "\x1f"
    masked = (line.replace(separator, mark) for line in lines)
    return csv.reader(masked, delimiter=mark, skipinitialspace=True, strict=strict)


def find_header(lines: list[str], source: Input) -> Dialect | None:
    """The dialect, if one of the first lines names the input's columns."""
    if source.settings.header is False:
        return None
    best, most = None, 0
    for separator in _separators(source):
        if separator == " " and best:  # the words of a title are not a header
            break
        rows = [split(line.removeprefix("# "), separator) for line in lines[: 2 * MAX_TITLE_LINES]]
        for number, names in enumerate(rows[:MAX_TITLE_LINES]):
            if (known := _known_names(rows, number, separator, source)) > most:
                below = rows[number + 1 :]
                title = [lines[n] for n in range(number) if not _is_like(rows[n], below, source)]
                best, most = Dialect(separator, tuple(names), (*title, lines[number])), known
    return best


def sniff(lines: list[str], source: Input) -> Dialect:
    """The dialect of a file, whether or not its columns have known names."""
    if dialect := find_header(lines, source):
        return dialect
    start = next((i for i, line in enumerate(lines) if not re.match("[#%] |sep=.$|$", line)), 0)
    separator = source.settings.separator or _sniff_separator(lines[start:], source)
    filled = _filled(lines[start:], separator)
    rows = [row for _, row in filled]
    if not rows and source.is_lookup:  # a day with nothing to deny
        return Dialect(separator, source.kind.required, ())
    if not rows:
        raise source.error("it is empty")
    # A title is a first line of one value, above a table of several.
    width = _width(rows)
    title = next((i for i, row in enumerate(rows) if sum(map(bool, row)) > 1 or width == 1), 0)
    first, rest = rows[title], rows[title + 1 :]
    has_header = source.settings.header
    if has_header is None:
        named = any(re.fullmatch(ID_NAME, cell) for cell in first)
        stands_out = not source.is_lookup and _stands_out(first, rest)
        has_header = named or stands_out
        if _is_numbered(first, rest, separator, source):
            return Dialect(separator, None, (filled[title][0],))
    if not has_header:
        return Dialect(separator, None, tuple(lines[:start]))
    return Dialect(separator, tuple(first), (*lines[:start], *(r for r, _ in filled[: title + 1])))


def sample_rows(lines: list[str], dialect: Dialect) -> list[list[str]]:
    """The first rows of data."""
    return [row for text, row in _filled(lines, dialect.separator) if text not in dialect.skipped]


def sample_columns(rows: list[list[str]], dialect: Dialect) -> list[list[str]]:
    """The values in each of the table's columns."""
    width = len(dialect.header) if dialect.header else _width(rows)
    return [[row[i] if i < len(row) else "" for row in rows] for i in range(width)]


def _width(rows: list[list[str]]) -> int:
    """The most columns that more than a few rows fill."""
    widths = Counter(max((i for i, cell in enumerate(row, 1) if cell), default=0) for row in rows)
    common = [width for width, count in widths.items() if count > max(1, len(rows) / 10)]
    return max(common or widths, default=0)


def _filled(lines: list[str], separator: str) -> list[tuple[str, list[str]]]:
    rows = ((text, split(text.strip("\x1a"), separator)) for text in records(lines, separator))
    return list(islice((pair for pair in rows if any(pair[1])), SAMPLE_ROWS))


def _separators(source: Input) -> tuple[str, ...]:
    if source.settings.separator:
        return (source.settings.separator,)
    return SEPARATORS[:-1] if source.name == "item list" else SEPARATORS  # an id may hold spaces


def _known_names(rows: list[list[str]], number: int, separator: str, source: Input) -> int:
    """How many known names a row holds, or 0 if it is a title or data that holds them by chance."""
    names, required = rows[number], source.kind.required
    if len(names) < len(required) or not any(re.search("[a-zA-Z]", name) for name in names):
        return 0
    if source.with_header(names).export:
        return len(names)
    roles = [
        role for role in source.kind.roles if role not in DESCRIPTIONS or source.name == "items"
    ]
    found = {role: source.candidates(role, names) for role in roles}
    known = set().union(*found.values())
    below = [row for row in rows[number + 1 :] if any(row) and row != names]
    fitting = not below or any(len(row) == len(names) for row in below[:3])
    complete = all(found[role] for role in required)
    if len(known) > 1 and (
        separator != " " or (complete and (fitting or len(known) == len(names)))
    ):
        return len(known) if any(found[role] for role in source.kind.ids) else 0
    inside = number > 0 and all(rows[number - 1]) and len(rows[number - 1]) == len(names)
    inside = inside and not any(re.fullmatch(ID_NAME, names[i]) for i in known)
    repeated = any(row[i : i + 1] == [names[i]] for i in known for row in below)
    is_data = inside or repeated or (any(map(is_number, names)) and 0 not in known)
    return len(known) if complete and fitting and not is_data else 0


def _is_like(row: list[str], below: list[list[str]], source: Input) -> bool:
    """Whether a row above the header is data: most of its cells look like some in their column."""
    seen = {(i, shape(cell)) for each in below for i, cell in enumerate(each)}
    alike = sum((i, shape(cell)) in seen for i, cell in enumerate(row) if cell)
    fits = any(len(each) == len(row) for each in below)
    return fits and alike >= max(len(source.kind.required), sum(map(bool, row)) * 2 / 3)


def _stands_out(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a row holds only words, which never come again, above numbers or times."""

    def is_value(cell: str) -> bool:
        return is_number(cell) or is_time(cell)

    if any(map(is_value, first)) or set(filter(None, first)) & {c for row in rest for c in row}:
        return False
    return any(mostly(is_value, [r[i] for r in rest if r[i:]]) for i in range(len(first)))


def _is_numbered(first: list[str], rest: list[list[str]], separator: str, source: Input) -> bool:
    """Whether a row is 0,1,2 as pandas names columns, and not user 0's rating of item 1."""
    if len(first) < 2 or first != list(map(str, range(len(first)))) or len(rest) < 10:
        return False
    if not all(
        any(re.fullmatch(r"\d", "".join(r[i : i + 1])) for r in rest) for i in range(len(first))
    ):
        return True  # some column has no other value of one digit
    if separator != "," or source.is_lookup or (source.name == "trust" and len(first) == 2):
        return False
    users = Counter(row[0] for row in rest)
    if "0" not in users:
        return len(users) <= len(rest) / 3  # everyone else has several rows
    cause = f"its first line, {','.join(first)}, could be data or the header that pandas writes"
    raise source.error(cause, "header=true", "header=false")


def _sniff_separator(lines: list[str], source: Input) -> str:
    """The one that gives the most lines one width. Spaces must do so by a clear margin."""
    lines = [line[:2000] for line in lines[:200] if re.search(r"\w", line)]
    scores = {}
    for separator in _separators(source):
        widths = Counter(len(split(line, separator)) for line in lines)
        if widths.total() - widths[1] > len(lines) / 2:
            width, count = max(widths.items(), key=lambda pair: (pair[0] > 1, pair[1]))
            evenness = round(count / len(lines), 1) - 0.3 * (separator == " ")
            scores[separator] = (width >= len(source.kind.required), evenness)
    best = max(scores, key=scores.__getitem__, default="\t")
    for mark in "$~^#!*¦§\x01" if not source.is_lookup else "":
        fields = min((split(line, best)[0].count(mark) + 1 for line in lines), default=0)
        names = split(lines[0], mark) if lines else []
        if fields > 2 or (fields > 1 and source.candidates(source.kind.ids[0], names)):
            shown = "'\"\\u0001\"'" if mark == "\x01" else f"'{mark}'"
            raise source.error(f"its fields seem to be divided by {mark!r}", f"separator={shown}")
    return best
