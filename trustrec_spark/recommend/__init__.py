"""The recommend stage, and the fitted model that makes lists, audiences and predictions."""

from trustrec_spark.recommend.fitted import FittedModel, StoredStages
from trustrec_spark.recommend.frames import audience, buy_again, predict, recommend, similar_items
from trustrec_spark.recommend.rules import CatalogueRules, RuleInputs, check_rules, read_rules

__all__ = [
    "CatalogueRules",
    "FittedModel",
    "RuleInputs",
    "StoredStages",
    "audience",
    "buy_again",
    "check_rules",
    "predict",
    "read_rules",
    "recommend",
    "similar_items",
]
