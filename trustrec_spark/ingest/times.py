"""Times as people write them, to epoch seconds. A time with no zone is UTC, on any machine."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from pyspark.sql import Column
from pyspark.sql import functions as F

from trustrec_spark.ingest.kinds import Input
from trustrec_spark.ingest.values import mostly
from trustrec_spark.ingest.vocabulary import ZONES

DAY = 86_400
_DAY_AND_MONTH = r"(\d\d?)[-/.](\d\d?)[-/.](\d{4}|(?<!-)\d\d)(?!\d)"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_COMPACT = r"(19|20)\d\d(0\d|1[012])[0-3]\d(\d{6}|\.0)?"
_SERIAL = r"[345]\d{4}([.,]\d+)?"  # a spreadsheet's days since 1899-12-30, from 1982 to 2064
_EPOCH = r"-?\d+([.,]\d*)?([eE]\+?\d+)?"
_ISO = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d(\.\d+)?)?"
_ZONE_NAME = r"(?i)(?:(?<=\d)|(?<=\d )|(?<=[ap]m ))(?![ap]m)([a-z]{3,4})$"
_MAX_PATTERNS = 20
# The parts of a written time: each as a regular expression, and as a pattern of Spark's.
_DATES = [
    *((rf"\d{{4}}[{s}]\d\d?[{s}]\d\d?", f"yyyy{s}M{s}d") for s in "-/."),
    *((rf"\d\d?[{s}]\d\d?[{s}]\d{{4}}", f"?{s}?{s}yyyy") for s in "-/."),
    *((rf"\d\d?[{s}]\d\d?[{s}]\d\d", f"?{s}?{s}yy") for s in "/."),
    *(
        (rf"\d\d?{s}{_MONTH}[.,]*{s}\d{{{n}}}", f"d{s}MMM{s}{'y' * n}")
        for s in "- "
        for n in (4, 2)
    ),
    (rf"{_MONTH}\.? \d\d?,? \d{{4}}", "MMM d yyyy"),
]
_CLOCKS = [
    (gap + rf"\d\d?:\d\d{seconds}{half}", f"{joint}{'h' if half else 'H'}:mm{letters}{a}")
    for gap, joint in ((",? +", " "), ("T", "'T'"))
    for seconds, letters in (("", ""), (r":\d\d", ":ss"), (r":\d\d\.\d{1,9}", ":ss.SSSSSSSSS"))
    for half, a in (("", ""), ("[ \u202f][ap]m", " a"), ("[ap]m", "a"))
]
_ZONES = [
    (gap + zone, gap + letters)
    for zone, letters in (
        (r"(Z|[-+]\d\d:\d\d)", "XXX"),
        (r"[-+]\d\d(\d\d)?", "X"),
    )
    for gap in ("", " ")
]


class Forms(NamedTuple):
    """How a column writes its times: what a bare number means, and the dates that occur."""

    numbers: str | None
    order: str | None
    patterns: tuple[tuple[str, str], ...]  # a regular expression, and the pattern that reads it
    zones: tuple[str, ...]  # the names of zones that they end in

    def __str__(self) -> str:
        return f"{self.order or ''} dates".strip() if self.patterns else self.numbers or "dates"


def is_time(text: str) -> bool:
    """Whether a value could hardly be anything but a time."""
    dates = "|".join(regex for regex, _ in _DATES)
    return bool(re.match(rf"(?i)\d{{9,19}}(\.\d+)?$|{_COMPACT}$|({dates})(?!\d)", text))


def date_orders(values: Iterable[str]) -> dict[str, str]:
    """For each of day-first, month-first and "either", a date that can be read only that way."""
    found: dict[str, str] = {}
    for value in values:
        if match := re.match(_DAY_AND_MONTH, value):
            first, second = int(match[1]), int(match[2])
            if min(first, second) <= 12 and max(first, second) <= 31:
                order = "day-first" if first > 12 else "month-first" if second > 12 else "either"
                found.setdefault("same" if first == second else order, value)
    return found


def date_order(values: Iterable[str], source: Input) -> str | None:
    """The one order that fits the dates. None when there are none like 1/12/2010."""
    found = date_orders(values)
    sure = [order for order in ("day-first", "month-first") if order in found]
    if len(sure) == 1:
        return sure[0]
    if sure:
        cause = f"{found[sure[0]]!r} is day-first but {found[sure[1]]!r} is month-first"
    elif "either" in found:
        if known := re.match("(day|month)-first", source.earlier.get("time", "")):
            return known[0]
        cause = f"every date, such as {found['either']!r}, fits both day-first and month-first"
    else:
        return "day-first" if found else None
    source.ask(cause, ("date_order", "day-first"), ("date_order", "month-first"))
    return "day-first"


def forms(values: list[str], order: str | None, source: Input) -> Forms:
    """The forms that a sample shows."""
    zones = {
        name[1].upper()
        for value in values
        if ":" in value and (name := re.search(_ZONE_NAME, value.strip()))
    }
    if unknown := zones - ZONES.keys():
        raise source.error(
            f"its times end in the zone {min(unknown)}, which is unknown or has several meanings. "
            "Write an offset such as +05:30 in its place, or leave it out"
        )
    values = [re.sub(_ZONE_NAME, "Z", value.strip()) for value in values]
    bare = [value for value in values if re.fullmatch(_EPOCH, value) and value.strip("0.")]
    kinds = {"yyyymmdd": _COMPACT, "spreadsheet days": _SERIAL, "epoch": _EPOCH}
    numbers = next((n for n, r in kinds.items() if mostly(re.compile(r).fullmatch, bare)), None)
    numbers = numbers or ("epoch" if any(re.fullmatch(_EPOCH, v) for v in values) else None)
    alike = {re.sub(r"\d", "0", value.strip()) for value in values}
    found = Counter(filter(None, (_pattern(value, order) for value in sorted(alike))))
    patterns = sorted(pattern for pattern, _ in found.most_common(_MAX_PATTERNS))
    return Forms(numbers, order, tuple(patterns), tuple(sorted(zones)))


def _pattern(value: str, order: str | None) -> tuple[str, str] | None:
    if re.fullmatch(_ISO, value):
        return _ISO, "ISO"
    regex, pattern = "(?i)", ""
    for parts in (_DATES, _CLOCKS, _ZONES):
        fitting = [(m.end(), *part) for part in parts if (m := re.match(regex + part[0], value))]
        if not fitting:
            return None
        end, more, letters = max(fitting)
        regex, pattern = regex + more, pattern + letters
        if end == len(value):
            first, second = "Md" if order == "month-first" else "dM"
            return regex, pattern.replace("?", first, 1).replace("?", second)
    return None


def seconds(column: str, kind: str, found: Forms) -> Column:
    """Epoch seconds with their fraction, or null where the column holds no time."""
    if kind == "timestamp":
        return F.col(column).cast("double")
    if kind in ("timestamp_ntz", "date"):
        return _as_utc(column)
    if kind != "string" and found.numbers != "yyyymmdd":
        return _from_number(F.expr(f"try_cast({column} AS double)"), found.numbers)
    written = f"trim(string({column}))"
    for zone in found.zones:
        written = f"regexp_replace({written}, '(?i)(?<![a-z]){zone}$', '{ZONES[zone]}')"
    text, ways = F.expr(written), []
    if found.numbers == "yyyymmdd":
        digits = F.expr(f"rpad(string(try_cast({written} AS decimal(14))), 14, '0')")
        ways.append((_COMPACT, _parsed(digits, "yyyyMMddHHmmss")))
    elif found.numbers:
        number = F.expr(f"try_cast(replace({written}, ',', '.') AS double)")
        ways.append((_EPOCH, _from_number(number, found.numbers)))
    for regex, pattern in found.patterns:
        ways.append((regex, _as_utc(written) if pattern == "ISO" else _parsed(text, pattern)))
    read = (F.when(text.rlike(f"^(?:{regex})$"), time) for regex, time in ways)
    return F.coalesce(*read, F.lit(None).cast("double"))


def _as_utc(sql: str) -> Column:
    span = f"try_cast({sql} AS timestamp_ntz) - TIMESTAMP_NTZ '1970-01-01 00:00:00'"
    return F.expr(f"double(try_cast({span} AS decimal(18, 6)))")


def _parsed(text: Column, pattern: str) -> Column:
    if "MMM" in pattern:
        text = F.regexp_replace(text, f"(?i){_MONTH}[.]?", "$1")
    text = F.regexp_replace(text, r",?\h+", " ")
    if not pattern.endswith("X"):
        text, pattern = F.concat(text, F.lit(" Z")), f"{pattern} X"
    time = F.try_to_timestamp(text, F.lit(pattern)).cast("double")
    if "yyyy" in pattern:
        return time
    return F.when(time < 36_525 * DAY, time).otherwise(time - 36_525 * DAY)  # 70 is 1970, not 2070


def _from_number(number: Column, form: str | None) -> Column:
    if form == "spreadsheet days":
        return F.round((number - 25_569) * DAY)
    size = F.abs(number)  # seconds, milliseconds, microseconds and nanoseconds differ in size
    unit = F.when(size < 1e11, 1).when(size < 1e14, 1e3).when(size < 1e17, 1e6)
    return number / unit.when(size < 1e20, 1e9)
