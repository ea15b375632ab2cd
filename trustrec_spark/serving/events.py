"""The events that a caller hands to a model, checked and numbered."""

import math
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, date, datetime
from typing import Any

import pyarrow as pa

from trustrec_spark.config import Settings
from trustrec_spark.errors import InputError
from trustrec_spark.ingest.vocabulary import KIND_WORDS, fold
from trustrec_spark.schemas import KINDS, RATING, SHOP_KINDS, DataFacts

FIELDS = ("item_id", "event_type", "rating", "quantity", "timestamp")
MOST_EVENTS = 100_000
LATEST_SECOND = 10**11  # a larger number is in milliseconds, or smaller units still
EVENT_COLUMNS = pa.schema(
    {
        "user": pa.int32(),
        "item": pa.int32(),
        "kind": pa.int8(),
        "value": pa.float64(),
        "time": pa.float64(),
        "basket": pa.int64(),
    }
)


class EventReader:
    """It reads events as the run read its inputs: with its words for kinds, and on its scale."""

    def __init__(self, facts: DataFacts, settings: Settings) -> None:
        self.facts, self.unrated = facts, settings.ratings.unrated
        self.words = KIND_WORDS | {
            fold(word): kind for word, kind in settings.purchases.kinds.items()
        }
        self.now = facts.time_range[1] if facts.time_range else None

    def table(
        self, events: Iterable[Mapping[str, Any]], number_of: Callable[[Any], int | None]
    ) -> pa.Table:
        """EVENTS of user 0. One without a time comes after the run, and after those before it."""
        if isinstance(events, str | bytes | Mapping) or not isinstance(events, Iterable):
            raise InputError('events must be a list of dictionaries, such as [{"item_id": "a"}].')
        rows = []
        for place, event in enumerate(events):
            if place == MOST_EVENTS:
                raise InputError(f"A call takes at most {MOST_EVENTS:,} events.")
            try:
                _check_fields(event)
                found, item = self._kinds_and_values(event), number_of(event["item_id"])
                time = _seconds(event.get("timestamp"))
            except InputError as error:
                raise InputError(f"Event {place + 1}: {error}") from None
            if time is None and self.now is not None:
                time = self.now + 1 + place
            for kind, value in found if item is not None else ():
                rows.append((0, item, kind, value, time, None))
        columns = list(map(list, zip(*rows, strict=True))) or [[]] * len(EVENT_COLUMNS)
        return pa.Table.from_arrays(columns, schema=EVENT_COLUMNS)

    def _kinds_and_values(self, event: Mapping[str, Any]) -> list[tuple[int, float | None]]:
        """An event that has a rating and also a type or a quantity stands for two."""
        word, found = event.get("event_type"), list[tuple[int, float | None]]()
        rating, quantity = _number(event, "rating"), _number(event, "quantity")
        if rating is not None:
            found.append((RATING, self._on_the_scale(rating)))
        if word is None and quantity is None and (found or "purchases" not in self.facts.sources):
            return found or [(RATING, None)]  # interest without a rating
        kind = "purchase" if word is None else self.words.get(fold(str(word)))
        if kind is None:
            raise InputError(
                f"the event_type {word!r} is unknown. Use one of {', '.join(SHOP_KINDS)}."
            )
        amount = 1.0 if quantity is None else quantity
        if kind == "purchase" and amount <= 0:
            kind = "refund" if amount else "view"
        if kind != "ignore":
            found.append((KINDS.index(kind), -abs(amount) if kind == "refund" else amount))
        return found

    def _on_the_scale(self, rating: float) -> float | None:
        low, high = self.facts.scale
        if rating == self.unrated:
            return None
        if not self.facts.explicit:
            raise InputError("it has a rating, but the run learned from purchases alone.")
        if not low <= rating <= high:
            raise InputError(f"the rating {rating:g} is off the run's scale, {low:g} to {high:g}.")
        return rating


def _check_fields(event: Any) -> None:
    if not isinstance(event, Mapping) or event.get("item_id") is None:
        raise InputError("it must be a dictionary with an item_id.")
    if unknown := [name for name in event if name not in FIELDS]:
        raise InputError(f"{unknown[0]!r} is no field. An event has {', '.join(FIELDS)}.")


def _number(event: Mapping[str, Any], name: str) -> float | None:
    if (given := event.get(name)) is None:
        return None
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(given)):
            return number
    raise InputError(f"the {name} {given!r} is not a number.")


def _seconds(given: Any) -> float | None:
    """From epoch seconds or smaller units, a date, or ISO 8601. Without a zone, it is UTC."""
    if given is None:
        return None
    with suppress(TypeError, ValueError, OverflowError):
        if math.isfinite(number := float(given)):
            while abs(number) > LATEST_SECOND:
                number /= 1000
            return number
    with suppress(TypeError, ValueError):
        moment = datetime.fromisoformat(given.isoformat() if isinstance(given, date) else given)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    raise InputError(f"the timestamp {given!r} is no epoch time, datetime or ISO 8601 text.")
