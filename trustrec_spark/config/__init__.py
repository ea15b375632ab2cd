"""Typed, frozen settings: one section per input and per stage."""

from trustrec_spark.config.inputs import InputSettings
from trustrec_spark.config.models import (
    ListSettings,
    ModelName,
    NetworkSettings,
    PmfSettings,
    RecommendSettings,
)
from trustrec_spark.config.shilling import ShillingSettings


class Settings(InputSettings):
    """Everything that a run can be told."""

    model: ModelName = "trustrec"
    """A named set of defaults for the sections below. What you set yourself wins."""
    shilling: ShillingSettings = ShillingSettings()
    network: NetworkSettings = NetworkSettings()
    pmf: PmfSettings = PmfSettings()
    lists: ListSettings = ListSettings()
    recommend: RecommendSettings = RecommendSettings()
