"""The events on blocks, merged into one pair for each user and item, and counted."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame

from trustrec_spark.blocks.frames import Columns, Owners, scatter, to_frame
from trustrec_spark.blocks.spark import SparkGrid
from trustrec_spark.blocks.values import Block, Blocked, zip_map
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.repeats import merge_repeats
from trustrec_spark.kernels.sparse import Csr, numbered_entries, offsets
from trustrec_spark.schemas import (
    BROWSED,
    EVENTS,
    KINDS,
    PURCHASE,
    RATING,
    REFUND,
    SHOP_KINDS,
    DataFacts,
)

NO_TIME = np.iinfo(np.int64).min // 2
# A guest's events go with their basket, so every basket lies in one block.
BY_CUSTOMER = Owners(("user", "basket", "item"))


class Pairs(NamedTuple):
    """A matrix from users to items, with a time and a quantity for each of its entries."""

    ratings: Blocked[Csr]  # NaN for a pair without a rating
    times: Blocked[Array]  # NO_TIME for a pair without one
    quantities: Blocked[Array]  # 0 for a pair that was not bought


class Counts(NamedTuple):
    """Of a block's events and pairs."""

    kinds: Array  # the events of each of KINDS
    browsing: int  # customers' events that are neither ratings, purchases nor refunds
    pairs: int
    rated: int  # pairs with an event in the ratings, which may be blank
    ratings: int
    bought: int
    repeats: int  # purchases beyond the first of their pair
    baskets: bool  # whether some basket holds two different purchases
    largest_quantity: float  # where bare interest counts 1
    time_range: tuple[int, int] | None

    def plus(self, other: "Counts") -> "Counts":
        return Counts(
            kinds=self.kinds + other.kinds,
            browsing=self.browsing + other.browsing,
            pairs=self.pairs + other.pairs,
            rated=self.rated + other.rated,
            ratings=self.ratings + other.ratings,
            bought=self.bought + other.bought,
            repeats=self.repeats + other.repeats,
            baskets=self.baskets or other.baskets,
            largest_quantity=max(self.largest_quantity, other.largest_quantity),
            time_range=_time_range(np.array([*(self.time_range or ()), *(other.time_range or ())])),
        )

    def as_facts(self) -> dict[str, Any]:
        """The fields of `DataFacts` that follow from the events."""
        kinds = zip(SHOP_KINDS, self.kinds.tolist(), strict=False)
        return {
            "events": self.pairs,
            "time_range": self.time_range,
            "kinds": {kind: count for kind, count in kinds if count},
            "repeats": self.repeats,
            "baskets": self.baskets,
            "largest_quantity": self.largest_quantity or 1.0,
        }


class MergedEvents(NamedTuple):
    """The rows of EVENTS on blocks, and what they merge into."""

    rows: Blocked[pa.Table]
    pairs: Pairs
    counts: Blocked[Counts]

    @staticmethod
    def of(rows: Blocked[pa.Table], users: int, by_browsing: bool) -> "MergedEvents":
        """With `by_browsing`, a view, cart or wish makes a pair, as a rating without a value does.

        Few pairs repeat, so a grouping in Spark would hash and shuffle nearly every row twice.
        The blocks only sort them.
        """
        found = zip_map(partial(merge, users, by_browsing), rows, rows.grid.each())
        ratings, times, quantities, counts = rows.grid.store(found, 4, "once")
        return MergedEvents(rows, Pairs(ratings, times, quantities), counts)

    def total(self) -> Counts:
        return self.counts.reduce(Counts.plus)


def scatter_events(grid: SparkGrid, events: DataFrame, has_baskets: bool) -> Blocked[pa.Table]:
    """Ratings alone have neither baskets nor guests, so they travel without that column."""
    return (
        scatter(grid, events, BY_CUSTOMER) if has_baskets else scatter(grid, events.drop("basket"))
    )


def events_frame(rows: Blocked[pa.Table]) -> DataFrame:
    def columns(own: pa.Table) -> Columns:
        return {"basket": pa.nulls(len(own), pa.int64())} | {n: own[n] for n in own.column_names}

    return to_frame(rows.map(columns), EVENTS)


def merge(
    users: int, by_browsing: bool, events: pa.Table, block: Block
) -> tuple[Csr, Array, Array, Counts]:
    """One block's parts of `Pairs`, by the rules of `merge_repeats`, and its counts.

    A pair whose quantities do not add up to more than 0 was not bought.
    """
    kinds, is_customers = events["kind"].to_numpy(), events["user"].is_valid().to_numpy()
    as_ratings = (RATING, *BROWSED) if by_browsing else (RATING,)
    wanted = is_customers & np.isin(kinds, (PURCHASE, REFUND, *as_ratings))
    own = events if wanted.all() else events.filter(wanted)
    height = len(block.ids(users))
    entries, order = numbered_entries(
        own["user"].to_numpy() // block.count, own["item"].to_numpy(), height
    )
    rows, items, ratings, quantities, times, purchases, rated = merge_repeats(
        entries,
        order,
        _values(own),
        np.require(own["time"], requirements="W"),
        np.isin(kinds[wanted], as_ratings),
    )
    quantities = np.maximum(quantities.round(9), 0).astype(np.float32)
    kept = rated | (quantities > 0)
    of_the_shop = events["time"].to_numpy()[kinds != RATING]
    counts = Counts(
        kinds=np.bincount(kinds, minlength=len(KINDS)),
        browsing=int((is_customers & ~np.isin(kinds, (PURCHASE, REFUND, RATING))).sum()),
        pairs=int(kept.sum()),
        rated=int(rated.sum()),
        ratings=int((~np.isnan(ratings)).sum()),
        bought=int((quantities > 0).sum()),
        repeats=int(np.maximum(purchases - 1, 0).sum()),
        baskets=_has_full_basket(events),
        largest_quantity=float(np.where(quantities > 0, quantities, rated).max(initial=0)),
        time_range=_time_range(np.concatenate([times, of_the_shop])),
    )
    matrix = Csr(offsets(np.bincount(rows, minlength=height)), items, ratings).where(kept)
    return matrix, whole_seconds(times[kept]), quantities[kept], counts


def pseudo_ratings(facts: DataFacts, ratings: Csr, quantities: Array) -> Csr:
    """Bare interest counts as a quantity of 1."""
    bought = np.where(quantities > 0, quantities, 1).astype(np.float64)
    return ratings.with_values(np.minimum(facts.pseudo_rating(bought), 1))


def pair_columns(ratings: Csr, times: Array, quantities: Array, block: Block) -> Columns:
    """One block's rows of PAIRS."""
    return {
        "user": ratings.row_of_entry * block.count + block.index,
        "item": ratings.columns,
        "rating": pa.array(ratings.values, mask=np.isnan(ratings.values)),
        "quantity": pa.array(quantities, mask=quantities == 0),
        "time": pa.array(times, mask=times == NO_TIME),
    }


def pairs_of_rows(events: list[dict[str, Any]], facts: DataFacts) -> list[dict[str, Any]]:
    """A few users' events as rows of PAIRS without pseudo-ratings, in this process."""
    numbers = dict.fromkeys(["user", "item"], pa.int32()) | {
        "kind": pa.int8(),
        "basket": pa.int64(),
    }
    schema, block = pa.schema(numbers | dict.fromkeys(["value", "time"], pa.float64())), Block(0, 1)
    table = pa.Table.from_pylist(events, schema)
    ratings, times, quantities, _ = merge(facts.users, facts.only_browsed, table, block)
    return pa.table(dict(pair_columns(ratings, times, quantities, block))).to_pylist()


def whole_seconds(times: Array) -> Array:
    """Times as integers, with NO_TIME for NaN."""
    return np.where(np.isnan(times), NO_TIME, np.floor(times)).astype(np.int64)


def purchases_in_baskets(events: pa.Table) -> pa.Table:
    return events.filter((pc.field("kind") == PURCHASE) & pc.field("basket").is_valid())


def _values(events: pa.Table) -> Array:
    """What each event adds to its pair: a rating, a quantity, or less than 0 for a refund."""
    kinds, values = events["kind"].to_numpy(), events["value"].to_numpy().copy()
    values[np.isin(kinds, BROWSED)] = np.nan
    cancels = (kinds == REFUND) & (values > 0)
    if cancels.any():
        has_basket = events["basket"].is_valid().to_numpy()
        bought = pd.Series(np.where((kinds == PURCHASE) & has_basket, values, 0))
        keys = [events[name].fill_null(0).to_numpy() for name in ("user", "item", "basket")]
        in_basket = bought.groupby(keys).transform("sum").to_numpy()
        values[cancels] = -np.minimum(values, in_basket)[cancels]
    return values


def _has_full_basket(events: pa.Table) -> bool:
    if "basket" not in events.column_names:
        return False
    by_basket = purchases_in_baskets(events).group_by("basket", use_threads=False)
    ends = by_basket.aggregate([("item", "min"), ("item", "max")])
    return bool((ends["item_min"].to_numpy() < ends["item_max"].to_numpy()).any())


def _time_range(times: Array) -> tuple[int, int] | None:
    if np.isnan(times).all():
        return None
    return math.floor(np.nanmin(times)), math.floor(np.nanmax(times))
