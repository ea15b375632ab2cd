"""One question for every role: could a column that was left unread be the right one for it?

Reading past such a column gives lists that look fine and are wrong, so the run stops and shows the
candidates. Setting the role's column, to `none` if need be, answers the question for good.
"""

import re
import shlex
import time
from collections import Counter
from collections.abc import Mapping

from trustrec_spark.errors import InputError
from trustrec_spark.ingest.history import WORDS
from trustrec_spark.ingest.kinds import Input, fold
from trustrec_spark.ingest.tables import Table
from trustrec_spark.ingest.times import is_time
from trustrec_spark.ingest.values import mostly, present

Samples = Mapping[str, list[str]]  # the first values of some columns, by their names
FEW_VALUES = 12  # no log has more kinds of event
CHANGING_PAIRS = 3  # that differ in a column, as when one item is viewed and then bought
EARLIEST_EPOCH = 631_152_000  # 1990
_KIND_NAME = (
    "((transaction|record|row)?(type|kind)|verb|op|operation"
    "|(event|action|activity|behaviou?r|feedback|interaction)(type|kind)?)(id|code|name)?"
)
_OTHER_EVENTS = {"read", "like", "play", "watch", "impression", "browse", "checkout", "visit"}
_ID_NAMES = {
    "user_id": "user|customer|client|member|visitor|anonymous|session|cookie|device|guest"
    "|browser|fingerprint|track|^.?.?id$",
    "item_id": "item|product|sku|article|variant|stock|asin|isbn|ean|gtin|upc",
}


def ask_about_kind_and_time(table: Table, source: Input) -> None:
    open_roles = set(source.kind.roles) - source.told.keys()
    if "event_type" in open_roles and (rivals := _kinds(table)):
        raise _question("event_type", "what happened in each row", rivals, table, source)
    if "timestamp" in open_roles - table.sample.keys():
        rivals = {name: values for name, values in table.unread.items() if _are_times(values)}
        if rivals:
            raise _question("timestamp", "when it happened", rivals, table, source)


def ask_about_id(role: str, doubt: str, table: Table, source: Input, any_name: bool) -> None:
    """For an id column that gives cause for `doubt`. Rivals with a fitting name are preferred."""
    rivals = {name: values for name, values in table.unread.items() if _are_ids(values)}
    named = {name: rivals[name] for name in rivals if re.search(_ID_NAMES[role], fold(name))}
    rivals = named or (rivals if any_name else {})
    if rivals and role not in source.told:
        raise _question(role, f"the {role.removesuffix('_id')}, and {doubt}", rivals, table, source)


def _question(role: str, meaning: str, rivals: Samples, table: Table, source: Input) -> InputError:
    rivals = dict(list(rivals.items())[:3])
    shown = " or ".join(_with_values(name, values) for name, values in rivals.items())
    cause, current = f"{shown} is not read, but could be {meaning}", "none"
    if role in table.sample:
        current = table.understood["columns"][role]
        cause += f". The {role} is now {_with_values(current, table.sample[role])}"
    answers = (shlex.quote(name.removeprefix("column ")) for name in [*rivals, current])
    return source.error(cause, *(f"columns.{role}={answer}" for answer in answers))


def _with_values(name: str, values: list[str]) -> str:
    commonest = [repr(value[:30]) for value, _ in Counter(values).most_common(4)]
    return f"{name!r} ({', '.join(commonest)})"


def _kinds(table: Table) -> Samples:
    """The unread columns of a few values that are named, worded or change like an event's type."""
    few = {n: v for n, v in table.unread.items() if 0 < len(set(present(v))) <= FEW_VALUES}
    if "event_type" in table.sample:  # it may be an order's status, beside the real type
        if _shows_browsing(table.sample["event_type"]):
            return {}
        return {name: values for name, values in few.items() if _shows_browsing(values)}
    pairs = list(zip(table.sample["user_id"], table.sample["item_id"], strict=True))
    return {
        name: values
        for name, values in few.items()
        if re.fullmatch(_KIND_NAME, fold(name))
        or _words(values) & (WORDS.keys() | _OTHER_EVENTS)
        or _changes_within_pairs(pairs, values)
    }


def _words(values: list[str]) -> set[str]:
    """The words in values such as `clicks`, `product_view` or `AddToCart`, in the singular."""
    spaced = (re.sub("(?<=[a-z])(?=[A-Z])", " ", value).lower() for value in set(values))
    return {word.removesuffix("s") for value in spaced for word in re.findall("[a-z]+", value)}


def _shows_browsing(values: list[str]) -> bool:
    return any(WORDS.get(word) in ("view", "cart", "wishlist") for word in _words(values))


def _changes_within_pairs(pairs: list[tuple[str, str]], values: list[str]) -> bool:
    if any(re.fullmatch(r"\d+[.,]\d+", value) for value in values):  # a price
        return False
    seen = {(pair, value) for pair, value in zip(pairs, values, strict=False) if all(pair)}
    return len(seen) - len({pair for pair, _ in seen}) >= CHANGING_PAIRS


def _are_times(values: list[str]) -> bool:
    """A long number may be a code, so it counts only as a time between 1990 and now."""

    def fits(value: str) -> bool:
        if not re.fullmatch(r"\d{9,}(\.\d+)?", value):
            return is_time(value)
        return any(EARLIEST_EPOCH < float(value) / 1000**n < time.time() for n in range(4))

    return mostly(fits, values)


def _are_ids(values: list[str]) -> bool:
    """Nearly full, varied, and neither prices, dates nor e-mail addresses."""
    given = present(values)
    other = re.compile(r".*@.*|-?\d+[.,]\d*[1-9]\d*|\d+[-/.]\d+[-/.]\d+.*")
    return (
        len(given) >= 0.9 * len(values)
        and len(set(given)) > 2
        and not mostly(other.fullmatch, given)
    )
