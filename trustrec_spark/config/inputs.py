"""Settings of the ingest stage."""

from typing import Literal

from trustrec_spark.config.base import Section


class RatingsSettings(Section):
    """How to read the ratings."""


class PurchasesSettings(Section):
    """How to read the purchases."""

    scaling: Literal["log", "linear"] = "log"
    """Pseudo-ratings are the summed quantity over the largest sum; `log` takes log1p of both."""


class LinksSettings(Section):
    """How to read the trust links."""


class InputSettings(Section):
    """The sections that ingest reads. `Settings` extends this, so they are top-level sections."""

    ratings: RatingsSettings = RatingsSettings()
    purchases: PurchasesSettings = PurchasesSettings()
    trust: LinksSettings = LinksSettings()
