"""Which column is which, from the header, the settings and a sample of rows."""

import re

from trustrec_spark.ingest import rivals
from trustrec_spark.ingest.kinds import DESCRIPTIONS, Input
from trustrec_spark.ingest.rivals import ENOUGH_ROWS, Sample
from trustrec_spark.ingest.times import is_time
from trustrec_spark.ingest.values import flags, mostly, present, shape
from trustrec_spark.ingest.vocabulary import KIND_WORDS, fold, is_named

Places = dict[str, list[int]]  # each role's columns, from 0; in a row, the first filled one counts


def choose(sample: Sample, source: Input) -> Places:
    """Where a role is in doubt, this asks, and goes on with the likeliest column."""
    kind, width = source.kind, len(sample.columns)
    _stop_if_wide(sample, source)
    if width < len(kind.required):
        cause = f"it has {width} column(s), starting {sample.row()}, but needs "
        raise source.error(cause + ", ".join(kind.required), "separator=CHARACTER")
    places = _as_set(sample, source)
    if "event_type" in _free(places, source):
        _by_words(places, sample, source)
    if sample.is_named:
        _by_name(places, sample, source)
    else:
        _by_position(places, sample, source)
    for role in _free(places, source):
        may_ask = role in kind.required or (sample.is_named and not source.export)
        if may_ask and (found := rivals.ask_for(role, sample, places, source)) is not None:
            places[role] = [found]
    if "event_type" in places and "event_type" not in source.set_columns:
        rivals.ask_beside_status(sample, places, source)
    for role in (role for role in kind.required if role not in places):
        if not source.is_open(role) or not sample.spare(places):
            raise source.error(f"no column is left for the {role}: it starts {sample.row()}")
        places[role] = sample.spare(places)[:1]  # any will do to find the other questions
    return places


def taken(sample: Sample, places: Places) -> str:
    """The first rows, and the columns that were taken, for a message."""
    rows = ", ".join(sample.row(n) for n in range(min(3, len(sample.columns[0]))))
    roles = ", ".join(f"{role} = column {own[0] + 1}" for role, own in places.items())
    return f"It starts {rows}, and was read with {roles}"


def _free(places: Places, source: Input) -> list[str]:
    return [role for role in source.kind.roles if role not in places | source.set_columns]


def _as_set(sample: Sample, source: Input) -> Places:
    """The item's id may be its title as well. No other column has two roles."""
    names, width, places = sample.names or [], len(sample.columns), Places()
    for role, alternatives in source.set_columns.items():
        for wanted in () if alternatives == ("none",) else alternatives:
            found = [i for i, name in enumerate(names) if name == wanted]
            found = found or [i for i, name in enumerate(names) if fold(name) == fold(wanted)]
            found = [int(wanted) - 1] if wanted.isdecimal() else found
            if len(found) != 1 or not 0 <= found[0] < width:
                shown = ", ".join(names[:30]) or sample.row()
                cause = f"the {role} is set to {wanted!r}, which is not exactly one of: {shown}"
                raise source.error(cause, f"columns.{role}=POSITION (from 1 to {width})")
            if found[0] not in sample.spare(places) and role != "title":
                raise source.error(
                    f"column {wanted} is set twice", f"columns.{role}=NAME_OR_POSITION"
                )
            places.setdefault(role, []).append(found[0])
    return places


def _by_words(places: Places, sample: Sample, source: Input) -> None:
    """The type is any column of words like `view`, or one named like `purchased` of 0 and 1."""
    names = sample.names or []
    if source.candidates("event_type", names):
        return
    ids = (
        [i for role in source.kind.ids for i in source.candidates(role, names)] if names else [0, 1]
    )
    for i in sample.spare(places):
        words = mostly(lambda value: fold(value) in KIND_WORDS, sample.columns[i][:200])
        flag = names and is_named(names[i], "bought") and flags(sample.columns[i])
        if (words or flag) and i not in ids:
            places.setdefault("event_type", [i])


def _by_name(places: Places, sample: Sample, source: Input) -> None:
    names, kind = sample.names or [], source.kind

    def named(role: str) -> list[int]:
        spare = sample.spare(places)
        return source.candidates(role, [name if i in spare else "" for i, name in enumerate(names)])

    for role in _free(places, source):
        found = named(role)
        if role == "timestamp":  # `rated` and `ordered` may say whether, not when
            found = [
                i for i in found if not (fold(names[i]).endswith("ed") and flags(sample.columns[i]))
            ]
        elif role in kind.named_only and role in DESCRIPTIONS:
            found = [i for i in found if rivals.describes_items(i, sample, places)]
        elif role in ("cancelled", "returned", "part_of"):
            continue
        if role == "user_id" and source.name == "purchases" and found:
            visitors = [i for i in named("visitor_id") if rivals.can_stand_in(i, sample)][:1]
            if customers := [i for i in found if i not in visitors]:
                found = customers
                if len(customers) == 1:
                    places[role] = customers + visitors
                    continue
        if len(found) > 1 and role not in (*DESCRIPTIONS, "order_id"):
            cause = f"{sample.shown(found, 'and')} could each be the {role}"
            source.ask(cause, *sample.answers(role, found))
        if found:
            places[role] = found[:1]
    if len(kind.ids) == 1 and kind.ids[0] not in places and 0 in sample.spare(places) and names[0]:
        places[kind.ids[0]] = [0]
    quantity = places.get("quantity", []) if "quantity" not in source.set_columns else []
    if quantity and fold(names[quantity[0]]) == "weight" and _is_heaviness(sample, places):
        cause = f"{sample.shown(quantity)} could be how much was bought, or how heavy the item is"
        source.ask(cause, *sample.answers("quantity", quantity), ("columns.quantity", "none"))


def _is_heaviness(sample: Sample, places: Places) -> bool:
    """Whether `weight` may describe the item: it is 0, or a shop's, or the same in all its rows."""
    if "item_id" not in places:
        return True
    item, weights = places["item_id"][0], sample.columns[places["quantity"][0]]
    items = sample.columns[item]
    fixed = len(set(weights)) > 1 and len(set(zip(items, weights, strict=False))) == len(set(items))
    zero = any(re.fullmatch(r"0[.,]?0*", weight) for weight in weights)
    return fixed or zero or bool(re.search("sku|product|stock|article", fold(sample.label(item))))


def _by_position(places: Places, sample: Sample, source: Input) -> None:
    kind, columns, width = source.kind, sample.columns, len(sample.columns)
    if source.name == "item list" and width > 1 and len(columns[0]) == 1:
        raise source.error(f"its one line is {sample.row()}. Put each id on its own line")
    places_were_set = any(wanted != ("none",) for wanted in source.set_columns.values())
    pairs, first = len(kind.ids) > 1, 0
    ring = source.name == "trust" and width == 3 and len(set(columns[2])) <= 10
    if (
        pairs
        and kind.ids[0] not in source.set_columns
        and width > 2
        and not ring
        and _counts_rows(columns)
    ):
        first = 1
        for place, role in enumerate(kind.roles[: min(width - 1, 3)], first):
            cause = (
                f"its first column numbers the rows, so {sample.shown([place])} may be the {role}"
            )
            source.ask(cause, *sample.answers(role, [place]), likely=True)
    times = [i for i in range(first + len(kind.ids), width) if mostly(is_time, columns[i])]
    crowded = width - first > 4 or (
        width - first == 4
        and "timestamp" in _free(places, source)
        and mostly(_is_small, columns[-1])
    )
    if pairs and crowded and kind.value not in source.set_columns:
        role = kind.value or kind.ids[1]
        found = [i for i in sample.spare(places) if i >= first + 2 and i not in times] or [
            width - 1
        ]
        cause = f"it has no header, and {sample.shown(found)} could be the {role}"
        source.ask(cause, *sample.answers(role, found))
    for position, role in enumerate(kind.roles, first):
        if role == "timestamp":
            times = [i for i in times if i in sample.spare(places)]
            if len(times) > 1 and role not in source.set_columns:
                cause = f"{sample.shown(times, 'and')} could each be the timestamp"
                source.ask(cause, *sample.answers(role, times))
            position = times[0] if times else width if places_were_set else position
        elif role in kind.named_only or position in times or (role == "categories" and width != 3):
            continue
        if role in _free(places, source) and position in sample.spare(places):
            places[role] = [position]


def _counts_rows(columns: list[list[str]]) -> bool:
    """Whether the first column counts up, and not just through the raters of one item."""
    first = present(columns[0])
    counts = any(first == [str(n + k) for n in range(len(first))] for k in (0, 1))
    return counts and len(first) >= ENOUGH_ROWS and len(set(columns[1])) > 2


def _stop_if_wide(sample: Sample, source: Input) -> None:
    """A matrix with a column for each item, or each user's items along one line."""
    kind, (names, columns) = source.kind, sample
    if len(kind.ids) < 2 or kind.ids[1] in source.set_columns or len(columns) < 4:
        return
    if names and source.candidates(kind.ids[1], names):
        return
    cells = [present(values[1:50] or values) for values in columns[1:50]]
    matrix = len(columns) > 5 and all(mostly(_is_small, values) for values in cells if values)
    ragged = len({len(present(values)) for values in columns[1:]}) > 2 and not names
    lists = ragged and len({shape(value) for values in cells for value in values}) == 1
    if any(cells) and (matrix or lists):
        raise source.error(
            f"it has one row for each {kind.ids[0]}, such as {sample.row()}, but one row per "
            f"user and item is needed: {', '.join(kind.required)}"
        )


def _is_small(text: str) -> bool:
    return bool(re.fullmatch(r"-?(\d|10)([.,]\d+)?", text))
