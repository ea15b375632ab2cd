"""The business's rules, from the files that state them to the form in which lists apply them."""

from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark import ingest
from trustrec_spark.blocks.frames import scatter
from trustrec_spark.blocks.lineage import settled
from trustrec_spark.config import Settings
from trustrec_spark.config.models import RecommendSettings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.errors import InputError
from trustrec_spark.ingest.sources import Given
from trustrec_spark.items.rules import Rules


@dataclass(frozen=True)
class RuleInputs:
    """Each is a file, a folder, a glob, a URI, `table:NAME` or a DataFrame."""

    allow_items: Given | None = None
    deny_items: Given | None = None
    exclude: Given | None = None
    boost: Given | None = None


class CatalogueRules(NamedTuple):
    """The same in dense ids. Any may be missing."""

    eligible: DataFrame | None = None  # each `item` that may be offered to somebody
    excluded: DataFrame | None = None  # each `user, item` that may not
    availability: DataFrame | None = None  # AVAILABILITY
    boosts: DataFrame | None = None  # BOOSTS

    def tables(self) -> dict[str, DataFrame]:
        return {name: table for name, table in self._asdict().items() if table is not None}

    def resolved(self, data: Dataset, settings: RecommendSettings) -> Rules:
        """All but the excluded pairs, on the driver. They grow with the items alone."""
        tables = {
            name: pa.concat_tables(scatter(data.blocks.grid, table).collect())
            for name, table in self.tables().items()
            if name != "excluded"
        }
        return Rules.of(settings, data.blocks.whole.items, tables)


def read_rules(data: Dataset, given: RuleInputs) -> CatalogueRules:
    spark, eligible, qualified = data.users.sparkSession, None, []
    for_everybody = F.size("segment") == 0
    if given.allow_items is not None:
        rows = ingest.read_rule(spark, given.allow_items, data)
        eligible = rows.select("item").distinct()
        limited = rows.join(rows.where(for_everybody).select("item"), "item", "left_anti")
        qualified.append(limited.select("item", F.lit(True).alias("allow"), "segment"))
    if given.deny_items is not None:
        rows = ingest.read_rule(spark, given.deny_items, data)
        eligible = data.items.select("item") if eligible is None else eligible
        eligible = eligible.join(rows.where(for_everybody).select("item"), "item", "left_anti")
        qualified.append(
            rows.where(~for_everybody).select("item", F.lit(False).alias("allow"), "segment")
        )
    rules = CatalogueRules()
    if eligible is not None:
        rules = rules._replace(eligible=(eligible := settled(eligible, "item")))
        if eligible.isEmpty():
            raise InputError(
                "With --allow-items and --deny-items applied, no item is left to recommend. "
                "Check that the ids are written as in the other inputs."
            )
        if data.may_have("users"):
            rules = rules._replace(availability=settled(reduce(DataFrame.union, qualified), "item"))
    if given.exclude is not None:
        rules = rules._replace(
            excluded=settled(ingest.read_excluded(spark, given.exclude, data), "user")
        )
    if given.boost is not None:
        rules = rules._replace(boosts=settled(ingest.read_boosts(spark, given.boost, data), "item"))
    return rules


def check_rules(data: Dataset, settings: Settings, has_boosts: bool = False) -> None:
    """A rule that cannot apply is a stop, since the lists would look as if it had."""
    if settings.recommend.max_per_category and data.items.where("size(categories) > 0").isEmpty():
        raise InputError(
            "recommend.max_per_category is set, but no item has a category. Give --items with a "
            "column of them, name that column with --set items.columns.categories=NAME, or leave "
            "the setting out."
        )
    places = settings.recommend.new_item_places
    if (has_boosts or places) and settings.lists.ranking != "blend":
        raise InputError(
            '--boost and recommend.new_item_places need lists.ranking="blend", the default.'
        )
    if places and "items" not in data.facts.sources and data.facts.sources:
        raise InputError(
            "recommend.new_item_places is set, but without --items no item is known before "
            "somebody takes it. Give the catalogue as --items, or leave the setting out."
        )
    if places > settings.recommend.top_n:
        raise InputError(
            f"recommend.new_item_places is {places}, but a list has only "
            f"{settings.recommend.top_n} places."
        )
