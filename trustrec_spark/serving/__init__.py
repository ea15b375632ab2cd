"""Lists and scores for one user at a time, from a published run and with no JVM."""

from trustrec_spark.serving.model import Recommendation, ServingModel, load

__all__ = ["Recommendation", "ServingModel", "load"]
