"""The recommend stage: everyone's list, repeat purchases, similar items, audiences and ratings."""

from trustrec_spark.recommend.audience import audience
from trustrec_spark.recommend.items import listable
from trustrec_spark.recommend.lists import buy_again, check_rules, recommend
from trustrec_spark.recommend.ratings import predict
from trustrec_spark.recommend.similar import similar_items

__all__ = [
    "audience",
    "buy_again",
    "check_rules",
    "listable",
    "predict",
    "recommend",
    "similar_items",
]
