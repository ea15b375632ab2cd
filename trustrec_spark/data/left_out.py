"""What the shilling stage keeps from the models, and the data without it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.exchange import Fetched, fetch
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.data.log import History, Log, as_strangers
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr, empty, entry_numbers, from_entries, numbered_entries


class LeftOut(NamedTuple):
    """A row for each of a block's users."""

    flagged: Array
    held: Csr  # the items on which their events are part of a capped surge
    counted: Csr  # of those, the ones that still count towards the item's popularity

    @staticmethod
    def of(users: int, suspects: pa.Table, block: Block) -> "LeftOut":
        """From rows of SUSPECTS. A user may be missing, and in an earlier format a column too."""
        rows, height = suspects["user"].to_numpy() // block.count, len(block.ids(users))
        flagged = np.zeros(height, bool)
        flagged[rows] = suspects["flagged"].to_numpy()

        def matrix(name: str) -> Csr:
            if name not in suspects.column_names:
                return empty(height)
            lists = suspects[name].combine_chunks()
            owners, items = (
                rows[lists.value_parent_indices().to_numpy()],
                lists.flatten().to_numpy(),
            )
            return from_entries(owners, items, np.ones(len(items)), height)

        return LeftOut(flagged, matrix("held_items"), matrix("counted_items"))

    @staticmethod
    def nobody(users: int) -> "LeftOut":
        return LeftOut(np.zeros(users, bool), empty(users), empty(users))

    def keeps(self, matrix: Csr) -> Array:
        """Whether each entry of a matrix from users to items may be learned from."""
        return ~np.repeat(self.flagged, matrix.sizes) & (entry_numbers(self.held, matrix) < 0)


def pairs_without(
    left_out: LeftOut, ratings: Csr, times: Array, quantities: Array
) -> tuple[Csr, Array, Array]:
    kept = left_out.keeps(ratings)
    return ratings.where(kept), times[kept], quantities[kept]


def history_without(left_out: LeftOut, history: History) -> History:
    kept = left_out.keeps(history.kinds)
    return History(history.kinds.where(kept), history.times.where(kept))


def events_without(left_out: LeftOut, events: pa.Table, block: Block) -> pa.Table:
    customers = np.flatnonzero(events["user"].is_valid().to_numpy())
    users, items = events["user"].drop_null().to_numpy(), events["item"].to_numpy()[customers]
    matrix, order = numbered_entries(users // block.count, items, len(left_out.flagged))
    kept = np.ones(len(events), bool)
    kept[customers[order]] = left_out.keeps(matrix)
    return events.filter(kept)


def links_without(left_out: Blocked[LeftOut], links: Blocked[Csr]) -> Blocked[Csr]:
    """The links with no flagged user at either end."""

    def kept(own: Csr, trusters: Array, trustees: Fetched[Array]) -> Csr:
        return own.where(~trusters[own.row_of_entry] & ~trustees.rows[trustees.index[own.columns]])

    flagged = left_out.map(lambda own: own.flagged)
    return zip_map(kept, links, flagged, fetch(flagged, links.map(lambda own: own.columns)))


def still_counted(left_out: LeftOut, ratings: Csr, times: Array) -> Log:
    """The pairs of capped surges that count for their item's popularity, and for nothing else."""
    counted = entry_numbers(left_out.counted, ratings) >= 0
    counted &= ~np.repeat(left_out.flagged, ratings.sizes)
    return as_strangers(ratings.columns[counted], ratings.values[counted], times[counted])
