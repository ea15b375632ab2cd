"""Settings of the shilling stage."""

from typing import Literal

from trustrec_spark.config.base import Section


class ShillingSettings(Section):
    """Which profiles are left out as fake."""

    rule: Literal["default", "paper", "none"] = "default"
    """`paper` is FST-CF's two-step rule; `none` flags only the users that `--labels` names."""
