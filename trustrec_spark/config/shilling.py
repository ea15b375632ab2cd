"""Settings of the shilling stage."""

from typing import Literal

from pydantic import ConfigDict, Field

from trustrec_spark.config.base import Section


class ShillingSettings(Section):
    """Which profiles are left out as fake."""

    model_config = ConfigDict(coerce_numbers_to_str=True)  # an item's id may be written as a number

    rule: Literal["default", "paper", "none"] = "default"
    """`paper` is FST-CF's two-step rule; `none` flags only the users that `--labels` names."""
    released_items: tuple[str, ...] = ()
    """Ids of items whose surge is genuine. They are not capped, reported or left out as disliked,
    and flag nobody."""
    min_labels: int = Field(30, ge=1)
    """With this many labelled raters of each kind, the default rule also trains a classifier."""
    max_links: int = Field(50, ge=1)
    """DTC is estimated from this many links of a user who trusts more people than that."""
    paper_quantile: float = Field(0.75, ge=0, le=1)
    """The paper's rule flags users above this quantile on each of DTC, PTP and TS."""
    paper_distance: float = Field(0.05, ge=0)
    """It then flags users without links whose DGC is this close to the first group's mean."""
