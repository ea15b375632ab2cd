"""One question for every role: could a column that has no role be the right one for it?

Reading past such a column gives lists that look fine and are wrong. So the run stops and shows the
candidates. Setting the role's column, to `none` if need be, answers the question for good.
"""

import re
import time
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from trustrec_spark.ingest.kinds import Input
from trustrec_spark.ingest.times import is_time
from trustrec_spark.ingest.values import flags, is_number, mostly, present
from trustrec_spark.ingest.vocabulary import HINTS, KIND_WORDS, LIKELY_KINDS, fold, is_named

ENOUGH_ROWS = 20  # to tell a pattern from chance
FEW_VALUES = 12  # no log has more kinds of event
CHANGING_PAIRS = 3  # that differ in a column, as when one item is viewed and then bought
EARLIEST_EPOCH = 631_152_000  # 1990
MOST_SHOWN = 6  # candidates for one role
_MEANINGS = {"event_type": "what happened in each row", "timestamp": "when it happened"}

Taken = Mapping[str, list[int]]  # the columns that have a role


class Sample(NamedTuple):
    """The names of a table's columns, if it has a header, and the first values of each."""

    names: list[str] | None
    columns: list[list[str]]

    @property
    def is_named(self) -> bool:
        """Headers such as `0,1,2` and `_c0,_c1,_c2` only number the columns."""
        return bool(self.names) and not all(re.fullmatch(r"_?c?\d+", n) for n in self.names or ())

    def label(self, i: int) -> str:
        return self.names[i] if self.names and self.names[i] else f"column {i + 1}"

    def spare(self, places: Taken) -> list[int]:
        used = {i for own in places.values() for i in own}
        return [i for i in range(len(self.columns)) if i not in used]

    def row(self, number: int = 0) -> str:
        return repr([values[number][:40] for values in self.columns[:12] if values[number:]])

    def shown(self, found: list[int], joint: str = "or") -> str:
        """Some columns by name, each with its commonest values."""

        def values(i: int) -> str:
            return ", ".join(repr(v[:30]) for v, _ in Counter(self.columns[i]).most_common(3))

        return f" {joint} ".join(f"{self.label(i)!r} ({values(i)})" for i in found[:MOST_SHOWN])

    def setting(self, i: int) -> str:
        """What names a column in the settings: its name if that is its alone, or its position."""
        name = self.label(i)
        is_own = self.is_named and (self.names or []).count(name) == 1
        return name if is_own and name != "none" and not name.isdecimal() else str(i + 1)

    def answers(self, role: str, found: list[int]) -> list[tuple[str, str]]:
        return [(f"columns.{role}", self.setting(i)) for i in found[:MOST_SHOWN]]


def ask_for(role: str, sample: Sample, places: Taken, source: Input) -> int | None:
    """Ask about a role that no column has, if it is needed or has candidates. Gives the best."""
    spare, needed = sample.spare(places), role in source.kind.required
    fitting = [i for i in spare if _could_be(role, i, sample, places, source)]
    found = _hinted(role, fitting, sample) or fitting or (spare if needed else [])
    if not found:
        return None
    if not needed:
        cause = (
            f"{sample.shown(found)} is not read, but could be {_MEANINGS.get(role, f'the {role}')}"
        )
        answers = *sample.answers(role, found), (f"columns.{role}", "none")
        is_plausible = role != source.kind.value or bool(_hinted(role, found, sample))
        source.ask(cause, *answers, likely=len(found) == 1 and is_plausible)
        return found[0] if is_plausible else None
    cause = f"no column is known to be the {role}. It could be {sample.shown(found)}"
    is_sure = len(found) == 1 and bool(_hinted(role, found, sample))
    source.ask(cause, *sample.answers(role, found), likely=is_sure)
    return found[0] if is_sure else None


def ask_beside_status(sample: Sample, places: Taken, source: Input) -> None:
    """What was taken for the type of event may be an order's status, beside the real type."""

    def shows_browsing(i: int) -> bool:
        values = set(sample.columns[i])
        kinds = {likely_kind(value) for value in values} if len(values) <= FEW_VALUES else set()
        return bool(kinds & {"view", "cart", "wishlist"})

    current, found = places["event_type"], list(filter(shows_browsing, sample.spare(places)))
    if (
        found
        and not shows_browsing(current[0])
        and is_named(sample.label(current[0]), "event_type")
    ):
        _ask_instead("event_type", _MEANINGS["event_type"], found, sample, current, source)


def ask_about_id(role: str, doubt: str, sample: Sample, places: Taken, source: Input) -> None:
    """For an id column that gives cause for `doubt`. A user's rival needs a name that fits."""
    found = [i for i in sample.spare(places) if _are_ids(sample.columns[i])]
    found = [i for i in found if not mostly(lambda value: "@" in value, sample.columns[i])]
    found = _hinted(role, found, sample) or (found if role == "item_id" else [])
    if found and role not in source.set_columns:
        meaning = f"the {role.removesuffix('_id')}, and {doubt}"
        _ask_instead(role, meaning, found, sample, places[role], source)


def likely_kind(value: str) -> str | None:
    """The type of event that a value such as `clicks` or `product_view` suggests, if only one."""
    known = KIND_WORDS | LIKELY_KINDS
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", value).lower())
    kinds = {known.get(word) or known.get(word.removesuffix("s")) for word in words} - {None}
    return known.get(fold(value)) or (kinds.pop() if len(kinds) == 1 else None)


def can_stand_in(i: int, sample: Sample) -> bool:
    """A visitor with a small number for an id could be taken for the customer of that number."""
    return not mostly(re.compile(r"\d{1,9}(\.0)?").fullmatch, sample.columns[i])


def describes_items(i: int, sample: Sample, places: Taken) -> bool:
    """Whether a column of a log is about the item. A `name` or `title` may be anything else's.

    So its name must say so, or the rows that different users have of one item must agree on it.
    """
    if not re.fullmatch("name|title|description|tags", fold(sample.label(i))):
        return True
    if "item_id" not in places or "user_id" not in places:
        return False
    users, items = (sample.columns[places[role][0]] for role in ("user_id", "item_id"))
    rows = {row for row in zip(items, users, sample.columns[i], strict=False) if row[2]}
    distinct = len({item for item, _, _ in rows})
    repeats = len({(item, user) for item, user, _ in rows}) - distinct
    return len({(item, value) for item, _, value in rows}) - distinct < repeats / 5


def _ask_instead(
    role: str, meaning: str, found: list[int], sample: Sample, current: list[int], source: Input
) -> None:
    cause = f"{sample.shown(found)} is not read, but could be {meaning}"
    cause += f". The {role} is now {sample.shown(current)}"
    answers: list[tuple[str, str | list[str]]] = [*sample.answers(role, found + current[:1])]
    if role == "user_id":  # the rival may stand in where the present column is empty
        answers.insert(1, (f"columns.{role}", list(map(sample.setting, [*current, found[0]]))))
    source.ask(cause, *answers)


def _hinted(role: str, found: list[int], sample: Sample) -> list[int]:
    """Those whose name hints at the role. A nested field's own name counts most."""
    names = {i: sample.label(i) for i in found}
    if role in HINTS:
        own = [i for i in found if is_named(names[i].rpartition(".")[2], role)]
        return own or [i for i in found if re.search(HINTS[role], fold(names[i]))]
    return []


def _could_be(role: str, i: int, sample: Sample, places: Taken, source: Input) -> bool:
    values, is_hinted = sample.columns[i], bool(_hinted(role, [i], sample))
    if role in source.kind.ids:
        return bool(present(values)) and not _are_times(values) and (is_hinted or _are_ids(values))
    if role == "timestamp":
        return _are_times(values)
    if role == "event_type":
        few = 0 < len(set(present(values))) <= FEW_VALUES
        return few and (
            is_hinted
            or any(likely_kind(value) not in (None, "ignore") for value in set(values))
            or _changes_within_pairs(values, sample, places)
        )
    if role in ("order_id", "quantity") and is_hinted and "." in sample.label(i):
        return True
    if role != source.kind.value or (not mostly(is_number, values) and not flags(values)):
        return False
    # Passing over whole numbers below 0 would turn distrust into trust, and returns into sales.
    signed = r"-\d.*" if len(sample.spare(places)) == 1 else r"-\d+(\.0+)?"
    says_which = flags(values) == {0, 1} and "event_type" not in places and sample.names
    return (
        source.kind.needs_value
        or any(re.fullmatch(signed, value) for value in values)
        or bool(says_which and says_which[i])
    )


def _changes_within_pairs(values: list[str], sample: Sample, places: Taken) -> bool:
    is_price = any(re.fullmatch(r"\d+[.,]\d+", value) for value in values)
    if is_price or "user_id" not in places or "item_id" not in places:
        return False
    users, items = (sample.columns[places[role][0]] for role in ("user_id", "item_id"))
    rows = {row for row in zip(users, items, values, strict=False) if row[0] and row[1]}
    return len(rows) - len({row[:2] for row in rows}) >= CHANGING_PAIRS


def _are_times(values: list[str]) -> bool:
    """A long number may be a code, so it counts only as a time between 1990 and now."""

    def fits(value: str) -> bool:
        if not re.fullmatch(r"\d{9,}(\.\d+)?", value):
            return is_time(value)
        return any(EARLIEST_EPOCH < float(value) / 1000**n < time.time() for n in range(4))

    return mostly(fits, values)


def _are_ids(values: list[str]) -> bool:
    """Nearly full, varied, and neither prices nor dates."""
    given, other = present(values), re.compile(r"-?\d+[.,]\d*[1-9]\d*|\d+[-/.]\d+[-/.]\d+.*")
    is_full = len(given) >= 0.9 * len(values)
    return is_full and len(set(given)) > 2 and not mostly(other.fullmatch, given)
