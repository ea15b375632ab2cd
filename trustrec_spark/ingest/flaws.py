"""What makes a row unusable."""

import re

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.ingest import history
from trustrec_spark.ingest.history import is_blank
from trustrec_spark.ingest.ids import as_type, written
from trustrec_spark.ingest.kinds import Input

MAX_ID = 1000
LONG_ID = f"an id is longer than the limit of {MAX_ID:,} characters"
NO_CUSTOMER, SELF_LINK, ZERO_WEIGHT = "no customer", "a link to oneself", "a weight of 0"
IGNORED, NO_ITEM = "unpaid, cancelled or ignored", "events without an item"
UNKNOWN_KIND, NO_KIND = "an unknown type", "no event_type"
PASSED_OVER = (IGNORED, NO_ITEM)
ONLY_COUNTED = (NO_CUSTOMER, *PASSED_OVER)  # these rows are as they should be, so are not kept
NORMAL = (SELF_LINK, ZERO_WEIGHT, *ONLY_COUNTED)  # no sign of a misread file
UNDECODED, OFF_SCALE = "an id does not decode", "off the scale"
BAD_TIME, BLANK = "the time is not a time", "the rating is blank"


def is_guest(kind: str, source: Input) -> Column:
    guests = [re.sub(r"\.0$", "", guest) for guest in getattr(source.settings, "guests", ())]
    return F.expr(written("user_id", kind)).isin(*guests, *(f"{guest}.0" for guest in guests))


def bad_value(source: Input) -> str:
    expected = "1 or 0" if source.name == "labels" else "a finite number"
    return f"the {source.kind.value} is not {expected}"


def tests_for(
    frame: DataFrame, source: Input, type_name: str, limits: tuple[float, float] | None
) -> list[tuple[Column, str]]:
    """What makes a row unusable. The first that holds is its reason."""
    tests, last, types, value = [], [], dict(frame.dtypes), F.col("value")
    if "kind" in types:
        tests.append((F.col("kind") == history.IGNORE, IGNORED))
    if "event_type" in types:
        last += [(is_blank("event_type"), NO_KIND), (F.isnull("kind"), UNKNOWN_KIND)]
    for role in source.kind.ids:
        if types[role].startswith(("array", "map", "struct")):
            cause = f"the {role} is {types[role][:60]}, not text or a number"
            raise source.error(f"{cause}, and each row needs one", f"columns.{role}=DOTTED.PATH")
        missing = F.expr(f"{role} IS NULL" + _also_missing(role, types[role]))
        if types[role] == "string":
            tests.append(
                (F.expr(f"octet_length({role}) > {MAX_ID} AND length({role}) > {MAX_ID}"), LONG_ID)
            )
            tests.append((F.col(role).contains("\ufffd"), UNDECODED))
        if (source.name, role) == ("purchases", "user_id"):  # last, as a basket still needs the row
            last.append((missing, NO_CUSTOMER))
        elif role == "item_id" and type_name and not history.is_status(type_name):
            tests.append((missing, NO_ITEM))
        else:
            tests.append((missing, f"no {role}"))
    if getattr(source.settings, "guests", ()):
        last.append((is_guest(types["user_id"], source), NO_CUSTOMER))
    if source.kind.value in types:
        unread = value.isNull() | ~(F.abs(value) < 1e30)
        if getattr(source.settings, "unrated", None) == "blank":
            unread &= ~is_blank("rating")
        elif source.name == "ratings":
            tests.append((unread & is_blank("rating"), BLANK))
        tests.append((unread, bad_value(source)))
    if limits:
        stored, (low, high) = rating(source).cast("float"), limits  # as the events hold it
        tests.append((~stored.between(_single(low), _single(high)), OFF_SCALE))
    if "timestamp" in types:
        tests.append((F.isnull("time") & ~is_blank("timestamp"), BAD_TIME))
    if source.name == "trust":
        same = as_type(frame, "truster", types["trustee"]) == F.col("trustee")
        tests += [(same, SELF_LINK), (value == 0, ZERO_WEIGHT)]
    return tests + last


def _also_missing(role: str, kind: str) -> str:
    if kind in ("float", "double"):
        return f" OR isnan({role})"
    return f" OR trim({role}) = ''" if kind == "string" else ""


def rating(source: Input) -> Column:
    """The value, or null where it is the one that means "not rated"."""
    value, unrated = F.col("value"), getattr(source.settings, "unrated", None)
    if unrated is None:
        return value
    return F.when(
        ~F.isnan(value) if unrated == "blank" else value.cast("float") != _single(unrated), value
    )


def _single(number: float) -> Column:
    return F.lit(float(number)).cast("float")
