"""The trust stage: whom each user can trust, and how far."""

from trustrec_spark.trust.paths import follows_paths
from trustrec_spark.trust.stage import compute_trust, trust_of

__all__ = ["compute_trust", "follows_paths", "trust_of"]
