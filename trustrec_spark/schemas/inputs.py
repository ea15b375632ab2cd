"""The tables that ingest makes, and what it knows of them."""

import math
import re
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

USERS = "user int, user_id {id}, attributes map<string,string>"
ITEMS = (
    "item int, item_id {id}, title string, categories array<string>, attributes map<string,string>"
)
VALUE_SEPARATOR = "\x1f"  # between the values of an attribute that has several
# One row for each usable row of the ratings and the purchases.
# - `user` is null for a guest, and `kind` is a place in KINDS.
# - `value` is a rating, which is null for interest without one, or else a quantity. A refund takes
#   off its value if that is below 0. If it is above, it cancels only what its own basket bought.
# - `time` is in epoch seconds, and `basket` is shared by the rows of one order.
EVENTS = "user int, item int, kind byte, value double, time double, basket long"
# The events merged: one row for each item that a user rated, or bought and kept. `rating` is the
# latest. It is null without one, and the pseudo-rating when the data has no ratings at all.
# `quantity` is null if nothing was bought. `time` is the rating's, or else the first purchase's.
PAIRS = "user int, item int, rating float, quantity float, time long"
# One row per pair and no self-links. The weight is in [-1, 1] and not 0; below 0 is distrust.
LINKS = "truster int, trustee int, weight float"
LABELS = "user int, fake boolean"
REJECTED = "source string, row string, reason string"
KINDS = ("purchase", "view", "cart", "wishlist", "remove", "refund", "rating")
SHOP_KINDS = KINDS[:-1]  # those that the purchases may hold
RATING = KINDS.index("rating")
PURCHASE, VIEW, REFUND = (KINDS.index(kind) for kind in ("purchase", "view", "refund"))
BROWSED = tuple(KINDS.index(kind) for kind in ("view", "cart", "wishlist"))
LIKED = 0.6  # of the way up the rating scale


def is_product_column(name: str) -> bool:
    """Whether an attribute is `item_group_id`, which the variants of one product share."""
    return re.sub(r"[\W_]", "", name.lower()) == "itemgroupid"


class DataFacts(BaseModel):
    """The sizes and the scale of a data set. The counts are upper bounds once rows are left out."""

    users: int
    items: int
    events: int  # once they are merged, so the rows of PAIRS
    links: int
    distrust: bool = True  # False when no link can be negative
    explicit: bool  # False when the ratings are pseudo-ratings made from purchases
    scale: tuple[float, float]
    time_range: tuple[int, int] | None
    kinds: dict[str, int] = {}  # events of each of SHOP_KINDS that occurs
    repeats: int = 0  # purchases beyond the first of their pair
    baskets: bool = False  # whether some basket holds two different purchases
    largest_quantity: float = 1.0  # of a pair, which has the pseudo-rating 1
    scaling: Literal["log", "linear"] = "log"  # of the pseudo-ratings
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

    def pseudo_rating(self, quantity: Any, log1p: Callable[[Any], Any] = np.log1p) -> Any:
        """IT-PMF's rating for a purchase: its quantity over the largest. Columns need F.log1p."""
        if self.scaling == "linear":
            return quantity / self.largest_quantity
        return log1p(quantity) / math.log1p(self.largest_quantity)

    @property
    def history_matters(self) -> bool:
        """Whether the single events say anything that the pairs do not."""
        beside_ratings = self.explicit and self.kinds
        return bool(self.repeats or beside_ratings or self.kinds.keys() - {KINDS[PURCHASE]})

    @property
    def only_browsed(self) -> bool:
        """Whether nothing was rated or bought, so that views, carts and wishes make the pairs."""
        return (
            bool(self.kinds) and KINDS[PURCHASE] not in self.kinds and "ratings" not in self.sources
        )
