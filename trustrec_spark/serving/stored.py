"""What a server reads of a run: all of the items at once, and a user when they are asked for."""

from contextlib import suppress
from numbers import Number
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustrec_spark.blocks.exchange import Fetched
from trustrec_spark.blocks.matrices import from_bytes
from trustrec_spark.data.activity import Clock
from trustrec_spark.data.left_out import LeftOut
from trustrec_spark.data.log import log_of
from trustrec_spark.errors import DamagedRun, InputError
from trustrec_spark.items.catalogue import Catalogue
from trustrec_spark.items.rules import Rules
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr, empty, from_entries
from trustrec_spark.ranking.lists import ItemSide
from trustrec_spark.ranking.model import Factors, signals_of_rows
from trustrec_spark.ranking.trustees import Trustees
from trustrec_spark.runs import Run, tables
from trustrec_spark.runs.run import StoredTable
from trustrec_spark.schemas import DataFacts
from trustrec_spark.serving.events import EVENT_COLUMNS
from trustrec_spark.serving.lookup import Lookup


class StoredItems:
    def __init__(self, run: Run, clock: Clock) -> None:
        items = _read(run, run.stored("ingest", "items")).sort_by("item")
        self.ids: list[Any] = items["item_id"].to_pylist()
        self.numbers = {str(item_id): number for number, item_id in enumerate(self.ids)}
        rows = _read(run, run.stored("pmf", "item_signals")).sort_by("item")
        signals, disliked = signals_of_rows(rows)
        factors = _read(run, run.published("item_factors"))
        factors = factors.take(pc.index_in(items["item_id"], factors["id"]))
        ratings = _matrix(factors["factors"])
        if not factors["bias"].null_count:
            ratings = np.column_stack([factors["bias"].to_numpy(), ratings])
        self.factors = Factors(ratings, _matrix(factors["list_factors"]))
        catalogue = Catalogue(
            clock=clock,
            popularity=signals.popularity,
            factors=self.factors.lists,
            attributes=from_bytes(rows, "terms"),
            neighbours=signals.neighbours,
            allowed=~disliked,
            eligible=np.ones(len(items), bool),
        )
        self.side = ItemSide(catalogue, ratings)
        names = [
            name for name in ("eligible", "availability", "boosts") if run.has("recommend", name)
        ]
        given = {name: _read(run, run.stored("recommend", name)) for name in names}
        self.rules = Rules.of(run.settings().recommend, items, given)

    def number_of(self, item_id: Any) -> int | None:
        return next(
            (self.numbers[text] for text in spellings(item_id) if text in self.numbers), None
        )


class StoredUser(NamedTuple):
    number: int
    events: pa.Table  # as user 0
    factors: Factors
    trustees: Trustees
    is_left_out: bool  # whether the fit went without some of their events
    attributes: dict[str, str]
    excluded: Csr


class StoredUsers:
    def __init__(self, run: Run, facts: DataFacts) -> None:
        def opened(stage: str, name: str, *keys: str) -> Lookup:
            run.check(table := run.stored(stage, name))
            return Lookup(table.folder, keys)

        self.facts = facts
        self.profiles = opened("pmf", "profiles", "user_id", "user")
        self.events = opened("ingest", "events", "user")
        self.excluded = (
            opened("recommend", "excluded", "user") if run.has("recommend", "excluded") else None
        )
        found = run.facts("shilling")
        self.any_left_out = bool(found["flagged"] or found["held_accounts"])

    def find(self, user_id: Any) -> StoredUser | None:
        kind = self.profiles.schema.field("user_id").type
        for text in spellings(user_id):
            with suppress(pa.ArrowInvalid):  # an id of another type is unknown
                typed = pa.scalar(text).cast(kind).as_py()
                is_exact = text in spellings(typed)  # 007 is not 7
                if is_exact and len(row := self.profiles.rows("user_id", [typed])):
                    return self._user(row)
        return None

    def pairs_of(self, users: Array) -> Fetched[Csr]:
        """What the models learned from of these users, whose numbers ascend."""
        if not len(users):
            return Fetched(users, empty(0))
        ratings = log_of(self._events_of(users), len(users), self.facts, with_history=False).ratings
        if self.any_left_out:
            columns = ["user", "flagged", "held_items", "held_scores"]
            rows = self.profiles.rows("user", users.tolist(), columns).sort_by("user")
            left_out = LeftOut(
                rows["flagged"].to_numpy(), from_bytes(rows, "held"), empty(len(rows))
            )
            ratings = ratings.where(left_out.keeps(ratings))
        return Fetched(users, ratings)

    def _user(self, row: pa.Table) -> StoredUser:
        number = row["user"][0].as_py()
        excluded = empty(1)
        if self.excluded:
            items = self.excluded.rows("user", [number])["item"].to_numpy()
            excluded = from_entries(0 * items, items, np.ones(len(items)), 1)
        return StoredUser(
            number=number,
            events=self._events_of(np.array([number])),
            factors=Factors(_matrix(row["rating_factors"]), _matrix(row["list_factors"])),
            trustees=Trustees(*(from_bytes(row, name) for name in Trustees._fields)),
            is_left_out=row["flagged"][0].as_py() or bool(row["held_items"][0].as_py()),
            attributes=dict(row["attributes"][0].as_py() or ()),
            excluded=excluded,
        )

    def _events_of(self, users: Array) -> pa.Table:
        """With each user's place among `users` for their number."""
        rows = self.events.rows("user", users.tolist())
        places = np.searchsorted(users, rows["user"].to_numpy()).astype(np.int32)
        return pa.Table.from_arrays([pa.array(places), *rows.columns[1:]], schema=EVENT_COLUMNS)


def spellings(given: Any) -> list[str]:
    """An id as text. If `7` is unknown it may be known as `7.0`, and the other way round."""
    if not isinstance(given, str | Number) or isinstance(given, bool):
        raise InputError(f"An id must be text or a number, and {given!r} is neither.")
    text = str(given)
    whole = text.removesuffix(".0")
    if not whole.isdecimal():
        return [text]
    return [text, f"{text}.0" if whole == text else whole]


def _read(run: Run, table: StoredTable) -> pa.Table:
    run.check(table)
    try:
        return tables.arrow(table.folder).to_table()
    except (OSError, ValueError):
        raise DamagedRun(f"Run {run.name} is damaged: {table.folder} is unreadable.") from None


def _matrix(lists: pa.ChunkedArray) -> Array:
    """Lists of one length. Where they are null, the matrix has no columns."""
    flat = lists.combine_chunks().flatten().to_numpy()
    return flat.reshape(len(lists), len(flat) // len(lists)).copy()
