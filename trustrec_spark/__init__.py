"""A trust-aware batch recommender for Spark that leaves fake profiles out."""

__version__ = "0.3.0"
