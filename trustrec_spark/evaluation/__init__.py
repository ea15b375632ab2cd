"""Models side by side on held-out data."""

from trustrec_spark.evaluation.comparison import RESULTS, evaluate
from trustrec_spark.evaluation.splits import Split, random_split, time_split

__all__ = ["RESULTS", "Split", "evaluate", "random_split", "time_split"]
