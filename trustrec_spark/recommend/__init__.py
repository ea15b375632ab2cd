"""The recommend stage, and the fitted model that makes lists, audiences and predictions."""

from trustrec_spark.recommend.fitted import FittedModel, StoredStages
from trustrec_spark.recommend.frames import audience, buy_again, predict, recommend, similar_items
from trustrec_spark.recommend.lists import check_rules
from trustrec_spark.recommend.scoring import CatalogueRules

__all__ = [
    "CatalogueRules",
    "FittedModel",
    "StoredStages",
    "audience",
    "buy_again",
    "check_rules",
    "predict",
    "recommend",
    "similar_items",
]
