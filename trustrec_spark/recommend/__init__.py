"""The recommend stage: everyone's list, similar items, and predicted ratings."""

from trustrec_spark.recommend.lists import recommend
from trustrec_spark.recommend.ratings import predict
from trustrec_spark.recommend.similar import similar_items

__all__ = ["predict", "recommend", "similar_items"]
