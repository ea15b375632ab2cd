"""Find profiles that are near copies of another, without comparing all pairs.

A profile is stood for by its rarest items. Two users are compared only if they share two of their
very rarest, which a copy does even when some items were dropped or added.
"""

from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from trustrec_spark.blocks.exchange import concatenate, routes, take
from trustrec_spark.blocks.values import Block, Blocked, shuffle, zip_map
from trustrec_spark.kernels import Array, hash_random
from trustrec_spark.kernels.sparse import Csr, entry_numbers
from trustrec_spark.kernels.topk import best_entries

SKETCH, KEYED = 16, 4  # rarest items that are compared, and whose pairs are keys
NEIGHBOURS = 3  # of the users with one key, each is compared with this many on either side
KEPT, ADDED = 0.75, 0.02  # the chances that a copy keeps an item or a rating, and adds an item
CERTAINTY = 3.5  # the log odds that a match gives, and that the lack of one takes away
PAIRS_AT_ONCE = 200_000


class Sketches(NamedTuple):
    users: Array
    sizes: Array  # of the whole profiles
    unique: Array  # the number of items that nobody else has, which are not in the sketch
    excluded: Array  # who cannot be an original
    rarest: Csr  # the columns are places in the order of rarity


class Rarity(NamedTuple):
    place: Array  # of each item, the rarest first
    share: Array  # of all events, by place
    unique: int  # places of items with one user or none
    users: int  # who have events
    rated: bool  # whether the values are ratings

    @classmethod
    def of(cls, counts: Array, users: int, rated: bool) -> "Rarity":
        order = np.lexsort([hash_random.hashes(np.arange(len(counts))), counts])
        place = np.argsort(order).astype(np.int32)
        return cls(place, counts[order] / max(counts.sum(), 1), (counts <= 1).sum(), users, rated)


def log_odds(
    profiles: Blocked[Csr], excluded: Blocked[Array], rarity: Blocked[Rarity]
) -> Blocked[Array]:
    """That each profile is a copy: ±CERTAINTY, or 0 where it is too short for a match to tell."""
    blocks = profiles.grid.each()
    sketches = zip_map(_sketch, profiles, excluded, rarity, blocks).cache()
    met = shuffle(sketches.map(partial(_to_keys, blocks=profiles.grid.blocks))).map(concatenate)
    copies = routes(zip_map(_copies, met, rarity, blocks))

    def odds(own: Sketches, found: list[Array], rare: Rarity) -> Array:
        telling = (_evidence(own, own, rare) > CERTAINTY) | (own.unique > 1)
        return CERTAINTY * np.where(np.isin(own.users, np.concatenate(found)), 1, -1 * telling)

    return zip_map(odds, sketches, copies, rarity)


def _sketch(profiles: Csr, excluded: Array, rarity: Rarity, block: Block) -> Sketches:
    placed = profiles._replace(columns=rarity.place[profiles.columns])
    placed = placed.where(placed.columns >= rarity.unique)
    rarest = placed.at(best_entries(placed.with_values(-placed.columns), SKETCH))
    users = block.ids(profiles.height * block.count)
    return Sketches(users, placed.sizes, profiles.sizes - placed.sizes, excluded, rarest)


def _to_keys(sketches: Sketches, blocks: int) -> list[Sketches]:
    """A key is owned by the block that owns its rarer item."""
    rarest = sketches.rarest
    leading = rarest.ranks < np.minimum(rarest.sizes, KEYED)[rarest.row_of_entry] - 1
    rows, owners = rarest.row_of_entry[leading], rarest.columns[leading] % blocks
    return [take(sketches, np.unique(rows[owners == block])) for block in range(blocks)]


def _copies(sketches: Sketches, rarity: Rarity, block: Block) -> Array:
    """The users who are a copy of someone whom they meet at this block's keys."""
    starts, columns, values = rarest = sketches.rarest
    keyed = []
    for first, second in combinations(range(KEYED), 2):
        rows = np.flatnonzero(rarest.sizes > second)
        rows = rows[columns[starts[rows] + first] % block.count == block.index]
        keyed.append([rows, starts[rows] + first, starts[rows] + second])
    rows, first, second = np.hstack(keyed)
    key = columns[first].astype(np.int64) << 32 | columns[second]
    # Where many share a key, those with the same two ratings and the same next item are adjacent.
    ratings = np.nan_to_num(values) if rarity.rated else np.zeros(len(values))
    following = columns[np.minimum(second + 1, starts[rows + 1] - 1)]
    turn = hash_random.hashes(sketches.users[rows])
    order = np.lexsort([turn, following, ratings[second], ratings[first], key])
    rows, key, met = rows[order], key[order], []
    for step in range(1, NEIGHBOURS + 1):
        same = np.flatnonzero(key[step:] == key[:-step])
        met += [rows[same] << 32 | rows[same + step], rows[same + step] << 32 | rows[same]]
    pairs, found = np.unique(np.concatenate(met)), []
    for part in np.array_split(pairs, len(pairs) // PAIRS_AT_ONCE + 1):
        copy, original = (take(sketches, side) for side in np.divmod(part, 2**32))
        found.append(copy.users[(_evidence(copy, original, rarity) > 0) & ~original.excluded])
    return np.concatenate(found)


def _evidence(copy: Sketches, original: Sketches, rarity: Rarity) -> Array:
    """Row by row, the log odds of copying against chance, allowing for a search of all users."""
    ours, theirs = copy.rarest, original.rarest
    horizon = np.minimum(_horizon(copy), _horizon(original))
    entries = entry_numbers(theirs, ours)
    shared = entries >= 0
    common = ours.sums(shared)
    added, dropped = (s.sums(s.columns <= horizon[s.row_of_entry]) - common for s in (ours, theirs))
    chance = -np.expm1(-rarity.share[ours.columns] * copy.sizes[ours.row_of_entry])
    # Someone who has most items of some degree of popularity shares them with all who do.
    follows, gaps = ours.ranks > 0, np.diff(ours.columns, prepend=-1)
    chance = np.maximum(chance, follows / np.maximum(gaps, 1))
    items = ours.sums(shared * np.log(KEPT / chance)) + dropped * np.log(1 - KEPT)
    items += np.maximum(added + copy.unique - 1, 0) * np.log(ADDED)  # one addition is the target
    if rarity.rated:
        # Equal ratings mean little for someone who mostly gives the same one.
        repeats = ours.sums(follows & (ours.values == np.roll(ours.values, 1)))
        agreement = (repeats + 1) / (ours.sizes + 2)
        equal = ours.sums(shared & (ours.values == theirs.values[entries]))
        differing = (common - equal) * np.log(ADDED)
        items += np.maximum(differing - equal * np.log(agreement), 0)
    return items - np.log(rarity.users)


def _horizon(sketches: Sketches) -> Array:
    """The place up to which a sketch holds all of its user's items."""
    horizon, cut = np.full(len(sketches.users), np.inf), sketches.sizes > SKETCH
    horizon[cut] = sketches.rarest.columns[sketches.rarest.starts[1:][cut] - 1]
    return horizon
