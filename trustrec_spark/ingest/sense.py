"""Checks after reading: whether what was read can be what was meant."""

import re
import shlex
from collections.abc import Iterable

from pyspark.sql import functions as F

from trustrec_spark.ingest import questions
from trustrec_spark.ingest.columns import ENOUGH_ROWS
from trustrec_spark.ingest.flaws import NO_CUSTOMER
from trustrec_spark.ingest.ids import Numbering
from trustrec_spark.ingest.rows import Rows

_NEARLY_ALL = 0.95
_ENOUGH_ROWS = 50  # in fewer, ids need not repeat
_OUTSIZED_SHARE, _OUTSIZED_TIMES = 0.05, 20  # of all rows, and of the mean user's
_FAR_AHEAD = 5  # times the rows of the second busiest user
_STAND_INS = (
    r"(?i)(0+|-1|9{4,})(\.0)?"
    r"|\W*(n|null|none|nan|n/?a|guest|anon\w*|unknown|undefined|not set)?\W*"
)


def check_events(rows: Rows, users: Numbering, items: Numbering) -> None:
    """Stops where ids do not repeat or most rows have no user, if another column may be meant."""
    source, understood, table = rows.source, rows.understood, rows.table
    # Any few words can pass for purchases: an error page, or a pointer to a file.
    prose = understood.get("separator") == " " and len(understood["columns"]) == 2
    for role, numbering in zip(source.kind.ids, (users, items), strict=True):
        distinct, guessed = numbering.count(source.name), table.guess and role not in source.told
        once = distinct >= _NEARLY_ALL * rows.usable > 0
        if guessed and once and (prose or rows.usable >= _ENOUGH_ROWS):
            cause = (
                f"it has {distinct:,} different values of {role} in {rows.usable:,} rows, so the "
                f"columns may not be what they seem. {table.guess}"
            )
            raise source.error(cause, f"columns.{role}=POSITION, and so for the other columns")
        if once and rows.usable >= ENOUGH_ROWS:
            doubt = f"{rows.usable:,} rows have {distinct:,} different {role.removesuffix('_id')}s"
            questions.ask_about_id(role, doubt, table, source, any_name=role == "item_id")
    if (guests := rows.rejected.get(NO_CUSTOMER, 0)) > rows.usable:
        doubt = f"{guests:,} of {rows.total:,} rows have none"
        questions.ask_about_id("user_id", doubt, table, source, any_name=False)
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
    if unanswered and most >= _FAR_AHEAD * second and re.fullmatch(_STAND_INS, str(name)):
        cures = f"guests={shlex.quote(str(name))}", "guests=[] if it is one person"
        raise source.error(f"{cause}, and may stand for every guest", *cures)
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
    """Notes the share of an input's ids that the events hold too. Links must share some."""
    name = rows.source.name
    total = numbering.count(name)
    matched = sum(n for held, n in numbering.inputs.items() if name in held and held & {*events})
    rows.understood["matched"] = matched / total
    if not matched and name == "trust":
        example = rows.frame.select("truster").head(1)[0][0]
        raise rows.source.error(
            f"none of its {total:,} ids, such as {example!r}, is a user in the ratings or "
            "purchases. Ids are compared as written, so 7, 007 and 7.0 differ",
            "columns.truster=NAME_OR_POSITION",
        )
