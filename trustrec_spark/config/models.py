"""Settings of the trust, pmf and recommend stages."""

from typing import Literal

from trustrec_spark.config.base import Section

ModelName = Literal[
    "trustrec",
    "fst-cf",
    "it-pmf",
    "cf",
    "tubcf",
    "tsr",
    "pmf",
    "svd",
    "ttpmf",
    "trust-pmf",
    "popular",
]


class NetworkSettings(Section):
    """How trust is worked out."""


class PmfSettings(Section):
    """The rating model."""


class ListSettings(Section):
    """The list model."""


class RecommendSettings(Section):
    """What the lists hold."""

    top_n: int = 10
    include_seen: bool = False
