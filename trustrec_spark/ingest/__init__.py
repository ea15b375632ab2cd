"""Ingest: files as people save them, tables and DataFrames, to a Dataset with dense ids."""

from trustrec_spark.ingest.lookups import (
    read_boosts,
    read_excluded,
    read_items,
    read_lists,
    read_pairs,
    read_rule,
)
from trustrec_spark.ingest.sources import is_path, listing, location
from trustrec_spark.ingest.stage import Inputs, prepare, read
from trustrec_spark.ingest.summary import describe

__all__ = [
    "Inputs",
    "describe",
    "is_path",
    "listing",
    "location",
    "prepare",
    "read",
    "read_boosts",
    "read_excluded",
    "read_items",
    "read_lists",
    "read_pairs",
    "read_rule",
]
