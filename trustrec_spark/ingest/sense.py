"""Checks after reading: whether what was read can be what was meant."""

import re
from collections.abc import Iterable

from pyspark.sql import functions as F

from trustrec_spark.ingest import rivals
from trustrec_spark.ingest.flaws import NO_CUSTOMER
from trustrec_spark.ingest.ids import Numbering
from trustrec_spark.ingest.rivals import ENOUGH_ROWS
from trustrec_spark.ingest.rows import Rows
from trustrec_spark.ingest.vocabulary import GUEST_IDS

_NEARLY_ALL = 0.95
_ENOUGH_ROWS = 50  # in fewer, ids need not repeat
_OUTSIZED_SHARE, _OUTSIZED_TIMES = 0.05, 20  # of all rows, and of the mean user's
_FAR_AHEAD = 5  # times the rows of the second busiest user


def check_events(rows: Rows, users: Numbering, items: Numbering) -> None:
    """Stops where ids do not repeat or most rows have no user, if another column may be meant."""
    source, understood, table = rows.source, rows.understood, rows.table
    if source.is_open(*source.kind.ids):
        return
    # Any few words can pass for purchases: an error page, or a pointer to a file.
    prose = understood.get("separator") == " " and len(understood["columns"]) == 2
    for role, numbering in zip(source.kind.ids, (users, items), strict=True):
        distinct, guessed = (
            numbering.count(source.name),
            table.guess and role not in source.set_columns,
        )
        once = distinct >= _NEARLY_ALL * rows.usable > 0
        if guessed and once and (prose or rows.usable >= _ENOUGH_ROWS):
            cause = (
                f"it has {distinct:,} different values of {role} in {rows.usable:,} rows, so the "
                f"columns may not be what they seem. {table.guess}"
            )
            raise source.error(cause, f"columns.{role}=POSITION, and so for the other columns")
        if once and rows.usable >= ENOUGH_ROWS:
            doubt = f"{rows.usable:,} rows have {distinct:,} different {role.removesuffix('_id')}s"
            rivals.ask_about_id(role, doubt, table.columns, table.places, source)
    if (guests := rows.rejected.get(NO_CUSTOMER, 0)) > rows.usable:
        doubt = f"{guests:,} of {rows.total:,} rows have none"
        rivals.ask_about_id("user_id", doubt, table.columns, table.places, source)
    most, customers = users.most.get(source.name, 0), users.count(source.name)
    if customers and most >= rows.usable * max(_OUTSIZED_SHARE, _OUTSIZED_TIMES / customers):
        _check_outsized_user(rows, users)


def _check_outsized_user(rows: Rows, users: Numbering) -> None:
    """One id with a large share of the rows may stand for every guest."""
    source = rows.source
    busiest = users.table.orderBy(F.desc(source.name), "id").select("id", source.name)
    (name, most), (_, second) = busiest.head(2)
    cause = f"user {name!r} has {most / rows.usable:.0%} of the rows"
    unanswered = getattr(source.settings, "guests", None) is None
    if unanswered and most >= _FAR_AHEAD * second and re.fullmatch(GUEST_IDS, str(name), re.I):
        cause += ", and may stand for every guest. If it is one person, say that there are none"
        source.ask(cause, ("guests", str(name)), ("guests", []), likely=True)
    rows.understood["remarks"].append(
        f"{cause}; if that id means 'no customer', use --set {source.name}.guests=ID"
    )


def check_unseen(ratings: Rows, pairs: int, users: Numbering, items: Numbering) -> None:
    """Stops at a whole matrix of users by items, whose zeros stand for no event."""
    source, rated = ratings.source, sum(each.rows for each in ratings.bins if each.high)
    sides = users.count("ratings"), items.count("ratings")
    whole = min(sides) >= 5 and pairs >= _NEARLY_ALL * sides[0] * sides[1]
    if (
        whole
        and rated < _NEARLY_ALL * ratings.usable
        and not getattr(source.settings, "scale", None)
    ):
        low, high = ratings.understood.get("scale", (0, 1))
        if low >= 0:
            column = ratings.understood["columns"]["rating"].removeprefix("column ")
            raise source.error(
                "nearly every user has a row for every item, so nothing is left to recommend. If a "
                "0 or a blank means that nothing happened, leave those rows out, or give the file "
                f"as --purchases with --set purchases.columns.quantity={column}. If they are "
                "ratings, set recommend.include_seen=true and declare the scale",
                f"scale=[{low:g},{high:g}]",
            )


def check_match(rows: Rows, numbering: Numbering, events: Iterable[str]) -> None:
    """Notes the share of an input's ids that the events hold too. It must share some."""
    name = rows.source.name
    total = numbering.count(name)
    matched = sum(n for held, n in numbering.inputs.items() if name in held and held & {*events})
    rows.understood["matched"] = matched / total
    if not matched and (name == "trust" or (name == "items" and total >= ENOUGH_ROWS)):
        role = rows.source.kind.ids[0]
        example = rows.frame.select(role).head(1)[0][0]
        raise rows.source.error(
            f"none of its {total:,} ids, such as {example!r}, is in the ratings or "
            "purchases. Ids are compared as written, so 7, 007 and 7.0 differ",
            f"columns.{role}=NAME_OR_POSITION",
        )
