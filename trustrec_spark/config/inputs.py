"""Settings of the ingest stage."""

import codecs
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from trustrec_spark.config.base import Section


def _listed(given: Any) -> Any:
    return [given] if isinstance(given, str | int | float) else given


Texts = Annotated[
    tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...] | None, BeforeValidator(_listed)
]
# A column's name or dotted path, its position counted from 1, or "none" to leave an optional column
# unread. Of several, the first that is filled in a row counts.
Place = Texts
EventKind = Literal["purchase", "view", "cart", "wishlist", "remove", "refund", "ignore"]


class UserColumns(Section):
    """Columns by name, dotted path or position from 1. `none` leaves an optional one unread."""

    user_id: Place = None
    """The user."""


class ItemColumns(Section):
    """Columns by name, dotted path or position from 1. `none` leaves an optional one unread."""

    item_id: Place = None
    """The item."""
    title: Place = None
    """What reports call the item."""
    categories: Place = None
    """The item's categories: a list, or text divided by pipes, semicolons or commas."""


class LabelColumns(UserColumns):
    """Columns by name or by position, counted from 1."""

    label: Place = None
    """1 or `true` for a fake profile, 0 or `false` for a genuine one."""


class EventColumns(UserColumns):
    """What ratings and purchases share."""

    item_id: Place = None
    """The item."""
    timestamp: Place = None
    """When it happened."""
    title: Place = None
    """What the item is called. This and the next two are read only without `--items`."""
    categories: Place = None
    """The item's categories."""
    brand: Place = None
    """The item's brand."""


class RatingColumns(EventColumns):
    """Columns by name, dotted path or position from 1. `none` leaves an optional one unread."""

    rating: Place = None
    """The rating."""


class PurchaseColumns(EventColumns):
    """Columns by name, dotted path or position from 1. `none` leaves an optional one unread."""

    quantity: Place = None
    """How many were bought; below 0 is a return. Without it, each row counts 1."""
    order_id: Place = None
    """The order. Without it, what a user bought at one time is a basket."""
    event_type: Place = None
    """What happened, such as `view`, `purchase` or `refunded`. Without it, a row is a purchase."""
    cancelled: Place = None
    """A time or a number that is filled in, and not 0, where the line was cancelled."""
    returned: Place = None
    """How many of the line's units were sent back."""
    part_of: Place = None
    """It is filled in where a line is only a part of another, which then counts alone."""


class LinkColumns(Section):
    """Columns by name, dotted path or position from 1. `none` leaves an optional one unread."""

    truster: Place = None
    """The user who declared the link."""
    trustee: Place = None
    """The user who is trusted."""
    weight: Place = None
    """How much; below 0 is distrust. Without it, each link counts 1."""


class FileSettings(Section):
    """What every input can be told."""

    columns: Section = Section()
    separator: str | None = Field(None, min_length=1)
    """What divides the fields of a text file; a space means any run of spaces. Unset: detected."""
    header: bool | None = None
    """Whether a text file names its columns. Unset: detected."""
    encoding: str = "utf-8"
    """The encoding of a text file, such as `latin-1`, `cp1252` or `utf-16`."""
    max_rejected: float = Field(0.1, ge=0, le=1)
    """The run stops when more than this share of the rows is malformed."""

    @field_validator("separator")
    @classmethod
    def _typed_tab(cls, separator: str | None) -> str | None:
        return "\t" if separator == r"\t" else separator

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f"{name!r} is not a text encoding") from None
        return codecs.lookup(name).name.removesuffix("-sig")


class NumberSettings(FileSettings):
    """What an input with a column of numbers can be told."""

    decimal: Literal[".", ","] | None = None
    """The decimal mark, which settles a value such as `1,200`. Unset: detected."""


class EventSettings(NumberSettings):
    """What an input with a column of times can be told."""

    date_order: Literal["day-first", "month-first"] | None = None
    """How to read a date such as `1/12/2010`. Unset: detected, where some date settles it."""
    guests: Texts = None
    """The user ids that mean "no customer", as in `[0, "guest"]`. `[]` says that there are none."""


class RatingsSettings(EventSettings):
    """How to read the ratings."""

    columns: RatingColumns = RatingColumns()
    scale: tuple[float, float] | None = None
    """The lowest and highest rating, as `[1, 5]`; others are rejected. Unset: inferred."""
    unrated: float | Literal["blank"] | None = None
    """A value, often 0 or `blank`, that means "seen but not rated": interest, and no rating."""

    @field_validator("unrated", mode="before")
    @classmethod
    def _typed_blank(cls, value: Any) -> Any:
        return "blank" if value == "" else value

    @field_validator("scale")
    @classmethod
    def _rising(cls, scale: tuple[float, float] | None) -> tuple[float, float] | None:
        if scale and scale[0] >= scale[1]:
            raise ValueError("the lowest rating comes first, as in [1, 5]")
        return scale


class PurchasesSettings(EventSettings):
    """How to read the purchases."""

    columns: PurchaseColumns = PurchaseColumns()
    scaling: Literal["log", "linear"] = "log"
    """Pseudo-ratings are the summed quantity over the largest sum; `log` takes log1p of both."""
    kinds: dict[str, EventKind] = Field(default={})
    """What words for an event's type mean, as in `purchases.kinds.liked=wishlist`: `purchase`,
    `view`, `cart`, `wishlist`, `remove`, `refund`, or `ignore` to leave their rows out."""
    placeholders: Texts = None
    """Values that stand for an empty cell, as in `["(not set)"]`."""


class LinksSettings(NumberSettings):
    """How to read the trust links."""

    columns: LinkColumns = LinkColumns()


class UsersSettings(FileSettings):
    """How to read the users and their attributes."""

    columns: UserColumns = UserColumns()


class ItemsSettings(FileSettings):
    """How to read the catalogue."""

    columns: ItemColumns = ItemColumns()


class LabelsSettings(FileSettings):
    """How to read the profiles that are known to be fake or genuine."""

    columns: LabelColumns = LabelColumns()


class InputSettings(Section):
    """The sections that ingest reads. `Settings` extends this, so they are top-level sections."""

    ratings: RatingsSettings = RatingsSettings()
    purchases: PurchasesSettings = PurchasesSettings()
    trust: LinksSettings = LinksSettings()
    users: UsersSettings = UsersSettings()
    items: ItemsSettings = ItemsSettings()
    labels: LabelsSettings = LabelsSettings()
