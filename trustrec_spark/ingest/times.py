"""Times as people write them, to epoch seconds. A time with no zone is UTC, on any machine."""

import re
from collections.abc import Iterable
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.ingest.kinds import Input
from trustrec_spark.ingest.numbers import mostly, try_cast

DAY_AND_MONTH = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|(?<!-)\d\d)(?!\d)"
MISSING = r"(?i)^(|null|none|nan|nat|n/?a|\\N|0000-00-00.*)$"
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_MONTH = f"(?i:({_MONTHS.replace(' ', '|')})[a-z]*)"
_COMPACT = r"^((?:19|20)\d\d)(0\d|1[012])([0-3]\d)(?:(\d\d)(\d\d)(\d\d)|\.0)?$"
_SERIAL = r"[345]\d{4}([.,]\d+)?"  # a spreadsheet's days since 1899-12-30, from 1982 to 2064
_EPOCH = r"^-?\d+([.,]\d*)?([eE]\+?\d+)?$"
_USUAL = r"^\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(\.\d+)?$"
_NO_ZONE = r"[ T]\d\d?:[\d:.]+$"
_DAY = 86_400
EARLIEST, LATEST = -2_208_988_800, 7_258_118_400  # the years 1900 and 2200


def is_time(text: str) -> bool:
    """Whether a value could hardly be anything but a time."""
    forms = rf"\d{{9,19}}(\.\d+)?$|\d{{4}}[-/.]\d\d?[-/.]\d|(\d\d?[- ])?{_MONTH}[- .]+\d"
    return bool(re.match(f"{forms}|{DAY_AND_MONTH}|{_COMPACT}", text))


def time_format(values: list[str]) -> str:
    """What a column's bare numbers mean, or "dates" when it holds none."""
    if mostly(re.compile(_COMPACT).match, values):
        return "yyyymmdd"
    if mostly(re.compile(_SERIAL).fullmatch, values):
        return "spreadsheet days"
    return "epoch" if mostly(re.compile(_EPOCH).match, values) else "dates"


def date_orders(values: Iterable[str]) -> dict[str, str]:
    """For each of day-first, month-first and "either", a date that can be read only that way."""
    found: dict[str, str] = {}
    for value in values:
        if match := re.match(DAY_AND_MONTH, value):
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
        cause = f"every date, such as {found['either']!r}, fits both day-first and month-first"
    else:
        return "day-first" if found else None
    raise source.error(cause, "date_order=day-first", "date_order=month-first")


def with_time(rows: DataFrame, form: str, order: str | None) -> DataFrame:
    """Adds `time` from `timestamp`: seconds with their fraction, or null if it is no time."""
    stamp, kind = F.col("timestamp"), rows.schema["timestamp"].dataType.typeName()
    if kind == "timestamp":
        return rows.withColumn("time", stamp.cast("double"))
    if kind in ("timestamp_ntz", "date"):
        span = F.expr("CAST(timestamp AS TIMESTAMP_NTZ) - TIMESTAMP_NTZ '1970-01-01 00:00:00'")
        return rows.withColumn("time", span.cast("decimal(20,6)").cast("double"))
    if kind != "string" and form in ("epoch", "spreadsheet days"):
        return rows.withColumn("time", _from_number(try_cast("timestamp", "double"), form))
    # The two usual forms are cast as they are. Only the other rows pay for rewriting.
    text = stamp.cast("string")
    counted, usual = text.rlike(_EPOCH) & F.lit(form != "yyyymmdd"), text.rlike(_USUAL)
    number = F.when(counted, try_cast("replace(string(timestamp), ',', '.')", "double"))
    iso = F.when(~counted & ~usual, _year_first(text, order))
    rows = rows.withColumns({"number": number, "iso": iso})
    rows = rows.withColumn("zoned", F.when(usual, F.concat(text, F.lit("Z"))).otherwise(_zoned()))
    afternoon = F.when(F.col("iso").rlike(r"(?i)\d\h?PM$"), _DAY / 2).otherwise(0)
    dated = try_cast("zoned", "timestamp").cast("double") + afternoon
    return rows.withColumn("time", F.coalesce(_from_number(F.col("number"), form), dated))


def _from_number(number: Column, form: str) -> Column:
    if form == "spreadsheet days":
        return F.round((number - 25_569) * _DAY)
    size = F.abs(number)  # seconds, milliseconds, microseconds and nanoseconds differ in size
    unit = F.when(size < 1e11, 1).when(size < 1e14, 1e3).when(size < 1e17, 1e6)
    return number / unit.when(size < 1e20, 1e9)


def _year_first(text: Column, order: str | None) -> Column:
    """The text with its date put as year-month-day; the month may still be a name."""
    rewrites = [
        (_COMPACT, "$1-$2-$3 $4:$5:$6"),
        (r"^(\d{4})[/.](\d\d?)[/.](\d\d?)", "$1-$2-$3"),
        (DAY_AND_MONTH, {"day-first": "$3-$2-$1", "month-first": "$3-$1-$2", None: "?"}[order]),
        (rf"^(\d\d?)[- ]{_MONTH}[- ,.]+(\d{{4}}|\d\d)", "$3-$2-$1"),
        (rf"^{_MONTH}[ .]+(\d\d?),? (\d{{4}})", "$3-$1-$2"),
        (r"^([7-9]\d-)", "19$1"),
        (r"^(\d\d-)", "20$1"),
        (r"^([^ ,T]{8,11})(?: ::)?$", "$1 00:00"),
        (r",? +(?=\d\d?:)", " "),
        (r"[ T](\d\d?:\d\d)(?![:\d])", " $1:00"),
    ]
    return _rewrite(text, rewrites)


def _zoned() -> Column:
    """The column `iso` with a month's number for its name, no AM or PM, and a zone."""
    iso = F.col("iso")
    month = f"string(int((instr('{_MONTHS}', lower(substr(iso, 6, 3))) + 3) / 4))"
    named = F.concat(F.substring(iso, 1, 5), F.expr(month), F.expr("substr(iso, 9)"))
    dated = F.when(iso.rlike(rf"^\d{{4}}-{_MONTH}"), named).when(iso.rlike(r"^\d{4}-\d\d?-"), iso)
    rewrites = [(r"(?i) 12(:.*[AP]M)", " 0$1"), (r"(?i)\h?[AP]M$", ""), (_NO_ZONE, "$0Z")]
    return _rewrite(dated, rewrites)


def _rewrite(text: Column, rewrites: list[tuple[str, str]]) -> Column:
    return reduce(lambda column, rule: F.regexp_replace(column, *rule), rewrites, text)
