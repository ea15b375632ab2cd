"""An input's rows with their values read, each either usable or rejected for a reason."""

import re
import time
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import NumericType

from trustrec_spark.config.inputs import EventSettings, NumberSettings, RatingsSettings
from trustrec_spark.ingest import (
    flaws,
    history,
    scale,
    strays,
    tables,
    text,
    times,
    values,
)
from trustrec_spark.ingest.dialect import LONG_LINE
from trustrec_spark.ingest.kinds import ID_NAME, Input
from trustrec_spark.ingest.sizing import TableSize
from trustrec_spark.ingest.storage import reading
from trustrec_spark.ingest.tables import Table
from trustrec_spark.ingest.understood import Understood

_CURES = {
    flaws.UNDECODED: "encoding=NAME",
    flaws.BAD_TIME: "columns.timestamp=none",
    flaws.OFF_SCALE: "scale=[LOW,HIGH]",
    flaws.BLANK: "unrated=blank",
}
_EXTRAS = ("title", "categories", "brand", "attributes", "order_id", "kind")
_LABELS = values.FLAGS | {"fake": 1, "spam": 1, "genuine": 0}


@dataclass
class Rows:
    """`frame` has the ids, `value`, `time`, any extras, `reason` and, where that is set, `row`."""

    source: Input
    frame: DataFrame
    understood: Understood
    usable: int
    rejected: dict[str, int]
    bins: list[scale.Bin]
    table: Table  # that they were read from

    @property
    def kept(self) -> DataFrame:
        return self.frame.where("reason IS NULL") if self.rejected else self.frame

    @property
    def is_settled(self) -> bool:
        """Events in Parquet are quicker to read again than to keep."""
        is_events = isinstance(self.source.settings, EventSettings)
        return not (is_events and self.understood["format"] == "Parquet")

    @property
    def total(self) -> int:
        return self.usable + sum(self.rejected.values())

    def facts(self, used: int, browsing: int = 0) -> dict[str, Any]:
        """The account of the rows, given how many are left after merging and are browsing."""
        rejected = dict(sorted(self.rejected.items()))
        guests = rejected.pop(flaws.NO_CUSTOMER, 0)
        passed_over = {why: rejected.pop(why) for why in flaws.PASSED_OVER if why in rejected}
        return {
            "understood": self.understood,
            "rows": self.total,
            "used": used,
            "merged": self.usable - used - browsing,
            "browsing": browsing,
            "passed_over": passed_over,
            "guests": guests,
            "rejected": sum(rejected.values()),
            "rejected_by_reason": rejected,
        }

    def with_first_row(self, given: str | DataFrame, ids: DataFrame) -> "Rows":
        """Read again if the word that was taken for the header, such as `book`, is one of `ids`."""
        source, word = self.source, self.understood["columns"][self.source.kind.ids[0]]
        guessed = self.understood.get("header") and source.settings.header is None
        if not guessed or re.fullmatch(ID_NAME, word) or ids.where(ids[0] == word).isEmpty():
            return self
        settings = source.settings.model_copy(update={"header": False})
        return load(self.frame.sparkSession, given, replace(source, settings=settings))


class _Notation(NamedTuple):
    """How an input writes its values and times."""

    has_values: bool
    decimal: str | None
    times: times.Forms | None
    once_an_order: bool  # whether the status is written only in an order's first line


def load(spark: SparkSession, given: str | DataFrame, source: Input) -> Rows:
    """Reads and checks an input. What the first rows did not show takes a further pass.

    What is in doubt is left in `source.questions`.
    """
    declared = source.settings.scale if isinstance(source.settings, RatingsSettings) else None
    with reading(source):
        table = _informed(tables.read(spark, given, source))
        rows = _check(table, declared)
        if text.UNCLOSED in rows.rejected and not table.understood["joined"]:
            table = _informed(tables.read(spark, given, source, joined=True))
            rows = _check(table, declared)
        notation, value = _notation(table), source.kind.value
        if flaws.BAD_TIME in rows.rejected:
            table = table.with_examples("timestamp")
        if value and flaws.bad_value(source) in rows.rejected and not notation.decimal:
            table = table.with_examples(value)
        if flaws.NO_KIND in rows.rejected:
            table = table.with_examples("event_type")
        if _notation(table) != notation:
            rows = _check(table, declared)
        if bins := rows.bins:
            low, high = declared or scale.infer(bins)
            if any(each.low < low or each.high > high for each in bins):
                rows = _check(table, (low, high))
            rows.understood["scale"] = list(scale.widened(low, high))
            rows.understood["scale_is"] = "declared" if declared else "inferred"
            doubt = scale.doubt(rows.bins, not table.guess)
            if doubt and not declared and not source.is_open("rating"):
                source.ask(". ".join(filter(None, [doubt.cause, table.guess])), *doubt.answers)
        _stop_if_misread(rows)
    return rows


def _informed(table: Table) -> Table:
    """No decision rests on first rows that hold no value, or dates that fit either order."""
    source = table.source
    for role in table.sample.keys() & {source.kind.value, "timestamp"}:
        orders = times.date_orders(table.sample[role]).keys()
        date_order = getattr(source.settings, "date_order", None)
        unsettled = orders and not date_order and not orders & {"day-first", "month-first"}
        if unsettled or not values.present(table.sample[role]):
            table = table.with_examples(role)
    return table


def _notation(table: Table) -> _Notation:
    source = table.source
    settings, sample, role = source.settings, table.sample, source.kind.value or ""
    found, mark, forms = values.present(sample.get(role, [])), None, None
    if role in sample and isinstance(settings, NumberSettings) and not _is_numeric(table, role):
        separator = table.understood.get("separator", "")
        unread = table.columns.spare(table.places)
        others = [value for i in unread for value in table.columns.columns[i][:100]]
        mark = settings.decimal or values.decimal_mark(found, others, separator, source)
    if "timestamp" in sample and isinstance(settings, EventSettings):
        order = settings.date_order or times.date_order(sample["timestamp"], source)
        forms = times.forms(sample["timestamp"], order, source)
    statuses = sample.get("event_type", []) if "order_id" in sample else []
    once_an_order = len(values.present(statuses)) < len(statuses)
    once_an_order &= history.is_status(table.understood["columns"].get("event_type", ""))
    return _Notation(bool(found) or source.kind.needs_value, mark, forms, once_an_order)


def _is_numeric(table: Table, role: str) -> bool:
    return isinstance(table.rows.schema[role].dataType, NumericType)


def _check(table: Table, limits: tuple[float, float] | None) -> Rows:
    source, notation, types = table.source, _notation(table), dict(table.rows.dtypes)
    understood: Understood = {"path": source.where, **table.understood, "remarks": []}
    read = {"value": _value(table, source, notation), "time": F.lit(None).cast("double")}
    if notation.decimal:
        understood["decimal"] = notation.decimal
    if notation.times:
        understood["time"] = str(notation.times)
        read["time"] = times.seconds("timestamp", types["timestamp"], notation.times)
    frame = history.from_first_lines(table.rows) if notation.once_an_order else table.rows
    frame, type_name = frame.withColumns(read), understood["columns"].get("event_type", "")
    if source.name == "purchases":
        frame = history.with_kind(frame, type_name, source)
    found = [
        F.when(test, reason) for test, reason in flaws.tests_for(frame, source, type_name, limits)
    ]
    frame = frame.withColumn("reason", F.coalesce("flaw", *found))
    row = F.substring(table.shown, 1, 10_000)
    if "event_type" in types:  # for the message
        is_unknown = F.col("reason") == flaws.UNKNOWN_KIND
        row = F.when(is_unknown, F.expr("string(event_type)")).otherwise(row)
    wanted = ~F.col("reason").isin(*flaws.ONLY_COUNTED)
    wanted |= F.lit(source.name == "labels")  # they are checked again
    ids = [F.col(role) for role in source.kind.ids]
    if getattr(source.settings, "guests", ()):
        ids[0] = F.when(~flaws.is_guest(types["user_id"], source), ids[0]).alias("user_id")
    frame = frame.select(
        *ids,
        flaws.rating(source).alias("value"),
        *(["time"] if notation.times else []),
        *(name for name in _EXTRAS if name in frame.columns),
        "reason",
        F.when(wanted, row).alias("row"),
    )
    size = TableSize(table.small)
    rows = Rows(source, frame, understood, 0, {}, [], table)
    if rows.is_settled:  # by user, but guests' rows are spread by their item
        first, last = source.kind.ids[0], source.kind.ids[-1]
        frame = size.settled(frame, F.expr(f"coalesce(string({first}), string({last}))"))
    if not notation.times:
        frame = frame.withColumn("time", read["time"])
    return _counted(replace(rows, frame=frame), size)


def _counted(rows: Rows, size: TableSize) -> Rows:
    """The rows with their counts and their ratings' bins, and without stray times."""
    horizon, week = int(time.time()) + 2 * times.DAY, 7 * times.DAY
    rating = "IF(reason IS NULL, value, NULL)" if rows.source.name == "ratings" else "double(NULL)"
    used = f"IF(reason IS NULL OR reason = '{flaws.NO_CUSTOMER}', time, NULL)"
    possible = f"time BETWEEN {strays.EARLIEST} AND {strays.LATEST}"
    groups = (
        size.gathered(rows.frame)
        .selectExpr("reason", f"{rating} AS rating", f"{used} AS time")
        .groupBy(
            "reason",
            F.expr("floor(sign(rating) * log1p(abs(rating)) * 100)"),
            F.expr(f"IF({possible}, floor((time - {horizon}) / {week}), NULL)"),
        )
        .agg(
            *map(
                F.expr,
                ("min(rating)", "max(rating)", "min(time)", "max(time)", "count(*)", "count(time)"),
            )
        )
        .collect()
    )
    counts: Counter[Any] = Counter()
    bins: dict[int, scale.Bin] = {}
    weeks: dict[int, strays.Week] = {}
    for reason, height, number, low, high, first, last, count, _ in groups:
        counts[reason] += count
        if height is not None:
            bins[height] = scale.Bin(*_joined((low, high, count), bins.get(height)))
        if number is not None:
            weeks[number] = strays.Week(*_joined((first, last, count), weeks.get(number)))
    kept, frame = strays.without_strays(list(weeks.values()), horizon), rows.frame
    if stray := sum(group[-1] for group in groups) - sum(each.rows for each in kept):
        start, end = (kept[0].first, kept[-1].last) if kept else (strays.EARLIEST, strays.LATEST)
        frame = frame.withColumn("time", F.when(F.col("time").between(start, end), F.col("time")))
        days = " to ".join(time.strftime("%Y-%m-%d", time.gmtime(t)) for t in (start, end))
        remark = f"{stray:,} stray times, far outside {days}: their rows have no time"
        rows.understood["remarks"].append(remark)
        rows.understood["stray_times"] = stray
    usable = counts.pop(None, 0)
    return replace(rows, frame=frame, usable=usable, rejected=dict(counts), bins=[*bins.values()])


def _joined(one: tuple[float, float, int], other: Any) -> tuple[float, float, int]:
    return (min(one[0], other[0]), max(one[1], other[1]), one[2] + other[2]) if other else one


def _value(table: Table, source: Input, notation: _Notation) -> Column:
    role = source.kind.value
    if role not in table.sample or not notation.has_values:
        return F.lit(1.0)
    word = F.expr(f"trim(string({role}))")
    if source.name == "labels":
        return values.looked_up(F.lower(word), _LABELS)
    if _is_numeric(table, role):
        value = F.col(role).cast("double")
    else:
        value = values.plain_number(word, notation.decimal).cast("double")
    if "event_type" in table.sample:  # a view has no quantity
        return F.when(history.is_blank(role), 1.0).otherwise(value)
    return value


def _stop_if_misread(rows: Rows) -> None:
    source = rows.source
    for limit in (LONG_LINE, flaws.LONG_ID):
        if limit in rows.rejected:
            raise source.error(f"{limit}, in the row that starts {_example(rows, limit)}")
    if flaws.UNKNOWN_KIND in rows.rejected:
        unknown = rows.frame.where(F.col("reason") == flaws.UNKNOWN_KIND).select("row").distinct()
        words = unknown.orderBy("row").head(history.MOST_UNKNOWN)
        history.ask_about_words([row[0][:40] for row in words], source)
    expected = (*flaws.NORMAL, flaws.UNKNOWN_KIND)
    malformed = {reason: n for reason, n in rows.rejected.items() if reason not in expected}
    if source.is_lookup:  # an id that is missing is only unknown
        malformed = {reason: n for reason, n in malformed.items() if not reason.startswith("no ")}
    if (count := sum(malformed.values())) > source.settings.max_rejected * rows.total:
        reason = max(sorted(malformed), key=malformed.__getitem__)
        read_as = ", ".join(f"{k} = {v}" for k, v in rows.understood["columns"].items())
        cause = (
            f"{count:,} of {rows.total:,} rows are malformed, and the limit is "
            f"{source.settings.max_rejected:.0%}. The commonest reason is '{reason}', as in "
            f"{_example(rows, reason)}, read with {read_as}"
        )
        role = next((role for role in source.kind.roles if role in reason), "ROLE")
        cure = _CURES.get(reason, f"columns.{role}=NAME_OR_POSITION")
        raise source.error(cause, cure, "max_rejected=SHARE")


def _example(rows: Rows, reason: str) -> str:
    return repr(rows.frame.where(F.col("reason") == reason).select("row").head(1)[0][0][:120])
