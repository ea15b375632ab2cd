"""From the start of a text file: its separator, its header, and the lines above its data."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import islice

from trustrec_spark.ingest.kinds import Input
from trustrec_spark.ingest.numbers import is_number, mostly
from trustrec_spark.ingest.quoting import LONG_LINE, MAX_LINE, Grammar

# Where two fit, the earlier wins: commas and spaces are the likelier to be part of a value.
SEPARATORS = ("\t", "::", ";", "|", ",", " ")
MAX_TITLE_LINES = 30
SAMPLE_ROWS = 1000
_ID_NAME = r"(?i)([a-z]+[_ ]|user|customer|item|product)id"


@dataclass(frozen=True)
class Dialect:
    """How a text file is laid out. `skipped` holds the header's line and those above it."""

    separator: str
    header: tuple[str, ...] | None
    skipped: tuple[str, ...]


def sample_lines(head: bytes, whole: bool, source: Input) -> list[str]:
    """The complete lines in the first bytes of a file."""
    text = head.decode(source.settings.encoding, "replace").removeprefix("\ufeff")
    if text.count("\0") > len(text) / 4:
        raise source.error("it is binary, or text that is not UTF-8", "encoding=utf-16")
    if head.startswith(b"PK\3\4") or len(re.findall("[\0-\x08\x0e-\x19]", text)) > len(text) / 25:
        raise source.error(
            "it is neither Parquet nor text. Save a workbook as CSV, unpack a zip file, "
            "and end a compressed file's name in .gz or .bz2"
        )
    if re.match(r'\s*(\[?\s*\{\s*"|<[?!]|<html)', text):
        raise source.error("it is JSON, XML or HTML. Save it as Parquet or CSV")
    lines = re.split(r"\r\n?|\n", text)
    if max(map(len, lines)) > MAX_LINE:
        raise source.error(LONG_LINE)
    return lines if whole else lines[:-1]


def find_header(lines: list[str], source: Input) -> Dialect | None:
    """The dialect, if one of the first lines names the input's columns."""
    if source.settings.header is False:
        return None
    best, most = None, 0
    for separator in _separators(source):
        if separator == " " and best:  # the words of a title are not a header
            break
        split = Grammar(separator).split
        rows = [split(line.removeprefix("# ")) for line in lines[: 2 * MAX_TITLE_LINES]]
        for number, names in enumerate(rows[:MAX_TITLE_LINES]):
            if (known := _known_names(rows, number, separator, source)) > most:
                best, most = Dialect(separator, tuple(names), tuple(lines[: number + 1])), known
    return best


def sniff(lines: list[str], source: Input) -> Dialect:
    """The dialect of a file, whether or not its columns have known names."""
    if dialect := find_header(lines, source):
        return dialect
    start = next((i for i, line in enumerate(lines) if not re.match("[#%] |sep=.$|$", line)), 0)
    separator = source.settings.separator or _sniff_separator(lines[start:], source)
    grammar = Grammar(separator)
    records = _records(lines[start:], grammar)
    rows = [grammar.split(record) for record in records]
    if not rows and source.name == "item list":  # a day with nothing to deny
        return Dialect(separator, source.kind.ids, ())
    if not rows:
        raise source.error("it is empty")
    # A title is a first line of one value, above a table of several.
    width = _width(rows)
    title = next((i for i, row in enumerate(rows) if sum(map(bool, row)) > 1 or width == 1), 0)
    has_header = source.settings.header
    if has_header is None:
        stands_out = not source.is_lookup and _stands_out(rows[title], rows[title + 1 :])
        has_header = stands_out or any(re.fullmatch(_ID_NAME, cell) for cell in rows[title])
    if not has_header:
        return Dialect(separator, None, tuple(lines[:start]))
    return Dialect(separator, tuple(rows[title]), (*lines[:start], *records[: title + 1]))


def sample_rows(lines: list[str], dialect: Dialect) -> list[list[str]]:
    """The first rows of data."""
    grammar = Grammar(dialect.separator)
    return [grammar.split(r) for r in _records(lines, grammar) if r not in dialect.skipped]


def sample_columns(rows: list[list[str]], dialect: Dialect) -> list[list[str]]:
    """The values in each of the table's columns."""
    width = len(dialect.header) if dialect.header else _width(rows)
    return [[row[i] if i < len(row) else "" for row in rows] for i in range(width)]


def _width(rows: list[list[str]]) -> int:
    """The most columns that more than a few rows fill."""
    widths = Counter(max((i for i, cell in enumerate(row, 1) if cell), default=0) for row in rows)
    common = [width for width, count in widths.items() if count > max(1, len(rows) / 10)]
    return max(common or widths, default=0)


def _records(lines: list[str], grammar: Grammar) -> list[str]:
    filled = (record for record in grammar.records(lines) if not re.match(grammar.blank, record))
    return list(islice(filled, SAMPLE_ROWS))


def _separators(source: Input) -> tuple[str, ...]:
    if source.settings.separator:
        return (source.settings.separator,)
    return SEPARATORS[:-1] if source.name == "item list" else SEPARATORS  # an id may hold spaces


def _known_names(rows: list[list[str]], number: int, separator: str, source: Input) -> int:
    """How many known names a row holds, or 0 if it is a title or data that holds them by chance."""
    names, required = rows[number], source.kind.required
    if len(names) < len(required):
        return 0
    found = {role: source.candidates(role, names) for role in source.kind.roles}
    known = set().union(*found.values())
    if len(known) > 1 and separator != " ":
        return len(known)
    below = [row for row in rows[number + 1 :] if any(row) and row != names]
    complete = all(found[role] for role in required)
    inside = number > 0 and all(rows[number - 1]) and len(rows[number - 1]) == len(names)
    fitting = not below or any(len(row) == len(names) for row in below[:3])
    repeated = any(row[i : i + 1] == [names[i]] for i in known for row in below)
    is_data = inside or repeated or (any(map(is_number, names)) and 0 not in known)
    return len(known) if complete and fitting and not is_data else 0


def _stands_out(first: list[str], rest: list[list[str]]) -> bool:
    """Whether a row holds only words, which never come again, above a column of numbers."""
    if any(map(is_number, first)) or set(filter(None, first)) & {c for row in rest for c in row}:
        return False
    return any(mostly(is_number, [r[i] for r in rest if r[i:]]) for i in range(len(first)))


def _sniff_separator(lines: list[str], source: Input) -> str:
    """`csv.Sniffer` knows single characters only, so quotes, `::` and runs of spaces are masked."""
    text = re.sub(r'"[^"]*"', "x", "\n".join(lines[:200])).replace("::", "\x1f")
    filled = [" ".join(filter(None, line.split(" "))) for line in text.split("\n")]
    text = "\n".join(line[:2000] for line in filled if re.search(r"\w", line))
    sniffer = csv.Sniffer()
    sniffer.preferred = [separator.replace("::", "\x1f") for separator in _separators(source)]
    try:
        found = sniffer.sniff(re.sub("[\"']", "x", text), "".join(sniffer.preferred)).delimiter
    except csv.Error:  # ragged rows, or a single column
        marks = sniffer.preferred if len(source.kind.required) > 1 else sniffer.preferred[:5]
        rows = text.split("\n")
        found = next((m for m in marks if sum(m in row for row in rows) > len(rows) / 2), "\t")
    return found.replace("\x1f", "::")
