"""The pmf stage: fit both factor models and the item tables, and learn the rankers."""

from trustrec_spark.pmf.fold_in import fold_in
from trustrec_spark.pmf.stage import fit, fit_on_blocks

__all__ = ["fit", "fit_on_blocks", "fold_in"]
