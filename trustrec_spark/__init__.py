"""A trust-aware batch recommender for Spark that leaves fake profiles out."""
