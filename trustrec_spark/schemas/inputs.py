"""The tables that ingest makes, and what it knows of them."""

from typing import Any

from pydantic import BaseModel

USERS = "user int, user_id {id}, attributes map<string,string>"
ITEMS = (
    "item int, item_id {id}, title string, categories array<string>, attributes map<string,string>"
)
VALUE_SEPARATOR = "\x1f"  # between the values of an attribute that has several
# One row per pair. `rating` is null for interest without a rating (a purchase beside real ratings,
# "read but not rated"), and the pseudo-rating when there are only purchases. `quantity` is null
# for a pair that was never bought. `time` is the rating's or first purchase's, in epoch seconds.
EVENTS = "user int, item int, rating float, quantity float, time long"
# One row per pair and no self-links. The weight is in [-1, 1] and not 0; below 0 is distrust.
LINKS = "truster int, trustee int, weight float"
LABELS = "user int, fake boolean"
REJECTED = "source string, row string, reason string"
# One row for each row of the purchases, so that order and repeats are kept. `kind` is a place in
# KINDS, `basket` is shared by the rows of one order, and a guest's `user` is null. `quantity` is
# as it was written. A purchase that was later refunded is here, with its refund, but not in EVENTS.
HISTORY = "user int, item int, time long, kind byte, quantity float, basket long"
KINDS = ("purchase", "view", "cart", "wishlist", "remove", "refund")
PURCHASE, VIEW, REFUND = (KINDS.index(kind) for kind in ("purchase", "view", "refund"))
BROWSED = tuple(KINDS.index(kind) for kind in ("view", "cart", "wishlist"))
LIKED = 0.6  # of the way up the rating scale


class DataFacts(BaseModel):
    """The sizes and the scale of a data set. The counts are upper bounds once rows are left out."""

    users: int
    items: int
    events: int
    links: int
    explicit: bool  # False when the ratings are pseudo-ratings made from purchases
    scale: tuple[float, float]
    time_range: tuple[int, int] | None
    kinds: dict[str, int] = {}  # rows of the history, for each kind that occurs
    repeats: int = 0  # purchases beyond the first of their pair
    baskets: bool = False  # whether some basket holds two different purchases
    sources: dict[str, Any] = {}  # per input: how it was understood, rows used, merged, rejected

    @property
    def real_scale(self) -> tuple[float, float] | None:
        """The scale, unless the ratings are pseudo-ratings."""
        return self.scale if self.explicit else None

    @property
    def least_liked(self) -> float:
        """The lowest rating that says "I like it": 3.4 on a scale of 1 to 5."""
        low, high = self.scale
        return low + LIKED * (high - low) - 1e-6 if self.explicit else float("-inf")

    @property
    def history_matters(self) -> bool:
        """Whether the history says anything that the events do not."""
        beside_ratings = self.explicit and self.kinds
        return bool(self.repeats or beside_ratings or self.kinds.keys() - {KINDS[PURCHASE]})

    @property
    def all_paid(self) -> bool:
        """Whether every event is a purchase."""
        return not (self.explicit or "ratings" in self.sources or self.only_browsed)

    @property
    def only_browsed(self) -> bool:
        """Whether nothing was rated or bought, so that views, carts and wishes are the events."""
        return (
            bool(self.kinds) and KINDS[PURCHASE] not in self.kinds and "ratings" not in self.sources
        )
