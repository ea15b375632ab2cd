"""How much of a surge counts.

The events of a capped surge no longer tie the item to their accounts' other items. The earliest of
them still count towards its popularity, as a guest's order does. Purchases are never capped.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from trustrec_spark.blocks.exchange import concatenate, take
from trustrec_spark.blocks.values import Block, Blocked, shuffle, zip_map
from trustrec_spark.kernels import Array, hash_random
from trustrec_spark.shilling.signs import BY_SPECIFICITY, FEW_ITEMS, OF_TASTE

PER_REGULAR = 3  # events of a surge that count for each established user's in the same period
DAY = 86_400
LEAD = 7 * DAY  # a surge's period begins this long before its first event


class ItemEvents(NamedTuple):
    """Everybody's events on the items that have a surge."""

    user: Array
    item: Array
    time: Array  # in seconds since the log began, and 0 without one
    dislike: Array
    paid: Array
    signs: Array  # event × sign: whether its user bears a sign that has a large surge on the item
    doubted: Array  # whether it is part of a surge whose accounts look scripted or copied
    established: Array
    flagged: Array


class Capped(NamedTuple):
    """The events of the surges that are capped or, if they were paid for, only reported."""

    user: Array
    item: Array
    paid: Array
    counted: Array


class _Crowd(NamedTuple):
    members: Array  # whether each of an item's events is the crowd's
    unnoticed: int  # the size up to which it would have been left alone


def cap(events: Blocked[ItemEvents], unnoticed: Array, chance: float) -> Blocked[Capped]:
    """The block that owns an item decides on it. The answers return to the users' blocks.

    `unnoticed` is item × sign: the most bearers that would be no large surge.
    """
    blocks = events.grid.each()

    def to_items(own: ItemEvents, block: Block) -> list[ItemEvents]:
        return [take(own, rows) for rows in _owned(own.item, block.count)]

    def to_users(decided: Capped, block: Block) -> list[Capped]:
        return [take(decided, rows) for rows in _owned(decided.user, block.count)]

    by_item = shuffle(zip_map(to_items, events, blocks)).map(concatenate)
    decided = zip_map(partial(decide, chance=chance), by_item, events.grid.broadcast(unnoticed))
    return shuffle(zip_map(to_users, decided, blocks)).map(concatenate)


def decide(events: ItemEvents, unnoticed: Array, chance: float) -> Capped:
    """An item's likes and its dislikes are capped apart, and so are its paid and free events."""
    order = np.lexsort([hash_random.hashes(events.user), events.time, events.dislike, events.item])
    events = take(events, order)
    capped, counted = np.zeros((2, len(order)), bool)
    starts = np.flatnonzero(np.diff(2 * events.item.astype(np.int64) + events.dislike)) + 1
    for rows in filter(len, np.split(np.arange(len(order)), starts)):
        alike = take(events, rows)
        crowd = _crowd(alike, unnoticed[alike.item[0]])
        for group in (crowd.members & alike.paid, crowd.members & ~alike.paid):
            if group.any():
                surge, allowed = _surge_and_allowance(alike, group, crowd, chance)
                capped[rows[surge]] = True
                counted[rows[surge[~alike.flagged[surge]][:allowed]]] = True
    return take(Capped(events.user, events.item, events.paid, counted), np.flatnonzero(capped))


def onset(times: Array, most_before: int, chance: float) -> int:
    """How many of a group's events, in the order of their times, came before its surge.

    This is the likeliest point at which their rate rose, or 0 if it never rose beyond chance.
    """
    before = np.arange(min(most_before + 1, len(times)))
    after = len(times) - before
    span_before, span_after = times[before] + DAY, times[-1] - times[before] + DAY
    steady = xlogy(len(times), len(times) / (span_before + span_after))
    gain = xlogy(before, before / span_before) + xlogy(after, after / span_after) - steady
    gain[(after / span_after <= before / span_before) | (gain <= chance) | (times[before] == 0)] = 0
    return int(gain.argmax())


def _crowd(events: ItemEvents, unnoticed: Array) -> _Crowd:
    """A crowd bears many signs at once, and regulars bear some of them by chance.

    So a sign adds its bearers only if those who are not in already are many.
    """
    if events.doubted.any():
        return _Crowd(events.doubted | events.signs.any(axis=1), int(unnoticed.min()))
    members, limit = np.zeros(len(events.user), bool), 0
    for sign in BY_SPECIFICITY:
        bearers = events.signs[:, sign]
        many = min(unnoticed[sign], members.sum() / 2)
        if bearers.sum() > unnoticed[sign] and (bearers & ~members).sum() > many:
            members, limit = members | bearers, max(limit, int(unnoticed[sign]))
    if not np.delete(events.signs, OF_TASTE, axis=1).any():
        # With more cover the crowd would be cleared of these signs, and be capped only as short.
        limit = max(limit, int(np.nan_to_num(unnoticed[FEW_ITEMS], posinf=0)))
    return _Crowd(members, limit)


def _surge_and_allowance(
    events: ItemEvents, group: Array, crowd: _Crowd, chance: float
) -> tuple[Array, int]:
    """The rows of a group's surge, and how many of them count. Within its allowance it has none."""
    rows = np.flatnonzero(group)
    earlier = onset(events.time[rows], crowd.unnoticed, chance)
    surge = rows[earlier:]
    in_period = events.time >= events.time[surge[0]] - LEAD
    regulars = (events.established & ~crowd.members) | events.paid
    allowed = PER_REGULAR * int((regulars & in_period & ~group & ~events.flagged).sum())
    if events.doubted.any():
        return surge, allowed
    # A crowd keeps what it would have had if it were too small to notice, so growing never hurts.
    allowed = max(allowed, crowd.unnoticed - earlier)
    return surge if len(surge) > allowed else surge[:0], allowed


def _owned(ids: Array, blocks: int) -> list[Array]:
    """For each block, the positions of the ids that it owns."""
    owners = ids % blocks
    ends = np.cumsum(np.bincount(owners, minlength=blocks))
    return np.split(np.argsort(owners, kind="stable"), ends[:-1])
