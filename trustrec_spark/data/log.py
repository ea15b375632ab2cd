"""What some users did, as matrices with a row for each of them."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustrec_spark.blocks.values import Block
from trustrec_spark.data.pairs import merge, pseudo_ratings, whole_seconds
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr, diagonal, empty, numbered_entries
from trustrec_spark.schemas import PURCHASE, RATING, REFUND, DataFacts


class History(NamedTuple):
    """Each user's events of SHOP_KINDS, by item and then by time, as two matrices."""

    kinds: Csr
    times: Csr


class Log(NamedTuple):
    """Some users' pairs and their history. The times and the history may have no entries."""

    ratings: Csr
    times: Csr
    history: History

    @property
    def dated(self) -> bool:
        return len(self.times.columns) > 0

    def where(self, pairs: Array, history: Array) -> "Log":
        times = self.times.where(pairs) if self.dated else self.times
        rows = History(*(matrix.where(history) for matrix in self.history))
        return Log(self.ratings.where(pairs), times, rows)


def as_log(ratings: Csr, times: Array, history: History | None = None) -> Log:
    """Undated data has an empty array of `times`."""
    nothing = empty(ratings.height)
    no_times = nothing._replace(values=np.zeros(0, np.int64))
    dated = ratings._replace(values=times) if len(times) else no_times
    return Log(ratings, dated, history or History(nothing, no_times))


def as_strangers(items: Array, ratings: Array, times: Array) -> Log:
    """Events that belong to nobody, each as a user of its own."""
    return as_log(diagonal(items.astype(np.int32)).with_values(ratings), times)


def log_of(events: pa.Table, users: int, facts: DataFacts, with_history: bool) -> Log:
    """From a few users' EVENTS in this process, as `BlockedData.log` has it for a block."""
    block = Block(0, 1)
    ratings, times, quantities, _ = merge(users, facts.only_browsed, events, block)
    if not facts.explicit:
        ratings = pseudo_ratings(facts, ratings, quantities)
    history = history_of(users, events, block) if with_history else None
    return as_log(ratings, times if facts.time_range else times[:0], history)


def history_of(users: int, events: pa.Table, block: Block) -> History:
    own = events.filter(
        events["user"].is_valid().to_numpy() & (events["kind"].to_numpy() != RATING)
    )
    times = whole_seconds(own["time"].to_numpy())
    first = np.lexsort((own["kind"].to_numpy(), times))
    user, item, kind = (own[name].to_numpy()[first] for name in ("user", "item", "kind"))
    matrix, order = numbered_entries(user // block.count, item, len(block.ids(users)))
    return History(matrix.with_values(kind[order]), matrix._replace(values=times[first][order]))


def kept_by_guests(events: pa.Table) -> Log:
    """An item counts once in an order, unless it was refunded. With no order, each row counts."""
    guests = events.filter(pc.field("user").is_null() & pc.field("kind").isin([PURCHASE, REFUND]))
    in_order = guests["basket"].is_valid().to_numpy()
    rows = guests.drop_columns("basket").to_pandas()
    rows["basket"] = np.where(in_order, guests["basket"].fill_null(0), np.arange(len(rows)))
    rows["kept"] = rows.value.where(rows.kind == PURCHASE, -rows.value.abs())
    orders = rows.groupby(["item", "basket"], as_index=False).agg({"kept": "sum", "time": "max"})
    orders = orders[orders.kept > 0]
    times = whole_seconds(orders.time.to_numpy())
    return as_strangers(orders.item.to_numpy(), np.full(len(orders), np.nan), times)
