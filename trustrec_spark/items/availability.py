"""Which items are open to which segment of users, such as a country or an age rating."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from trustrec_spark.kernels import Array
from trustrec_spark.schemas import VALUE_SEPARATOR

# A user's value in each column that the rules name: None if it is unknown, and OTHER if no rule
# names it. In a rule, None stands for every value.
Segment = tuple[str | None, ...]
OTHER = ""


@dataclass(frozen=True)
class Availability:
    """The rows of the allow and deny lists that hold for some users only."""

    columns: tuple[str, ...] = ()
    allowed: Mapping[Segment, Array] = field(default_factory=dict)  # the items of each rule
    denied: Mapping[Segment, Array] = field(default_factory=dict)

    @staticmethod
    def of(rows: pa.Table) -> "Availability":
        """From the AVAILABILITY table."""
        if not len(rows):
            return Availability()
        cells = rows["segment"].combine_chunks()
        columns = tuple(sorted(set(cells.keys.unique().to_pylist())))
        values = {
            f"value {n}": pc.map_lookup(cells, name, "first") for n, name in enumerate(columns)
        }
        grouped = pa.table({"item": rows["item"], "allow": rows["allow"], **values})
        grouped = grouped.group_by(["allow", *values]).aggregate([("item", "list")])
        allowed: dict[Segment, Array] = {}
        denied: dict[Segment, Array] = {}
        for rule, items in zip(
            grouped.drop_columns("item_list").to_pylist(), grouped["item_list"], strict=True
        ):
            segment = tuple(rule[name] for name in values)
            (allowed if rule["allow"] else denied)[segment] = items.values.to_numpy()
        return Availability(columns, allowed, denied)

    @property
    def unknown(self) -> Segment:
        return (None,) * len(self.columns)

    def segment_of(self, values: Sequence[str | None]) -> Segment:
        """From a user's attribute in each column. One that has several values is unknown."""

        def value(text: str | None, named: set[str | None]) -> str | None:
            if text is None or VALUE_SEPARATOR in text:
                return None
            return plain(text) if plain(text) in named else OTHER

        return tuple(map(value, values, self._named))

    def open_to(self, segment: Segment, items: int) -> Array:
        """Where a user's value is unknown, no row allows them anything and every row denies."""
        is_open = np.ones(items, bool)
        for limited in self.allowed.values():
            is_open[limited] = False
        for rule, its_items in self.allowed.items():
            if all(cell in (None, own) for cell, own in zip(rule, segment, strict=True)):
                is_open[its_items] = True
        for rule, its_items in self.denied.items():
            if all(
                cell in (None, own) or own is None for cell, own in zip(rule, segment, strict=True)
            ):
                is_open[its_items] = False
        return is_open

    @cached_property
    def _named(self) -> list[set[str | None]]:
        return [set(cells) for cells in zip(*self.allowed, *self.denied, strict=True)]


def plain(value: str) -> str:
    """A value as it is compared: without letter case or spaces around it, and 18.0 as 18."""
    return re.sub(r"^(\d+)\.0+$", r"\1", value.strip().lower())
