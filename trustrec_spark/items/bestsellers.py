"""What many people liked lately, for a visitor whom nobody knows."""

from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from trustrec_spark.blocks.exchange import all_sum
from trustrec_spark.blocks.values import Blocked, zip_map
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.data.log import Log
from trustrec_spark.data.pairs import NO_TIME
from trustrec_spark.items.lists import ranked_columns
from trustrec_spark.items.rules import Rules
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import entry_numbers, from_entries
from trustrec_spark.schemas import PURCHASE, DataFacts

WEEK = 7 * 24 * 3600


def popular(data: Dataset, length: int, listable: Array, rules: Rules) -> pa.Table:
    """POPULAR on the driver: the best `length` of each category, and of all under null.

    The score counts each person who liked or bought the item once, faded by how long ago.
    """
    blocks = data.blocks
    anonymous: Blocked[Log | None] = blocks.anonymous or blocks.grid.none()
    parts = zip_map(partial(_sums, data.facts), blocks.log, anonymous)
    scores = all_sum(parts, 8 * data.facts.items).astype(np.float32) * listable
    items = np.flatnonzero(scores)
    categories = blocks.whole.items["categories"].combine_chunks().take(items)
    numbers, names = pd.factorize(categories.flatten().to_pandas())
    shelves = np.append(np.zeros(len(items), int), numbers + 1)  # the first holds every item
    items = np.append(items, items[categories.value_parent_indices().to_numpy()])
    best = rules.shelf(from_entries(shelves, items, scores[items], len(names) + 1), length)
    shelf_names = np.array([None, *names], object)
    columns = dict(ranked_columns(best, shelf_names, ("category", "item")))
    return pa.table(columns | {"category": pa.array(columns["category"], pa.string())})


def faded(facts: DataFacts, times: Array, slower: float = 1) -> Array:
    """1 at the log's end, halving each week, or each fiftieth of a log longer than 50 weeks.

    What has no time is as old as the log.
    """
    first, last = facts.time_range or (0, 0)
    half_life = slower * max(WEEK, (last - first) / 50)
    return np.exp2((np.maximum(times, first) - last) / half_life)


def _sums(facts: DataFacts, log: Log, anonymous: Log | None) -> Array:
    return _scores(facts, log) + (0.0 if anonymous is None else _scores(facts, anonymous))


def _scores(facts: DataFacts, log: Log) -> Array:
    """The pairs say which customers kept an item. The history adds when they last bought it."""
    ratings, (kinds, history_times) = log.ratings, log.history
    times = log.times.values.copy() if log.dated else np.full(len(ratings.columns), NO_TIME)
    event = entry_numbers(ratings, kinds)
    bought = (event >= 0) & (kinds.values == PURCHASE)
    np.maximum.at(times, event[bought], history_times.values[bought])
    liked = ~(ratings.values < facts.least_liked)  # an event without a rating counts
    return np.bincount(ratings.columns[liked], faded(facts, times[liked]), facts.items)
