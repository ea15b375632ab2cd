"""Which links may carry what a user did. Ratings are public acts; purchases and views are not."""

from typing import NamedTuple

from pyspark.sql import DataFrame

from trustrec_spark.config.models import NetworkSettings
from trustrec_spark.schemas import DataFacts


class SplitLinks(NamedTuple):
    """Two parts of a LINKS table."""

    carrying: DataFrame  # these may carry everything; distrust is here too
    one_way: DataFrame  # these may carry ratings alone


def needs_consent(facts: DataFacts, settings: NetworkSettings) -> bool:
    """Whether a link must be declared in both directions, lest a stranger read a customer."""
    has_private_events = not facts.explicit or bool(facts.kinds)
    return bool(facts.links) and has_private_events and not settings.public_purchases


def split_links(links: DataFrame) -> SplitLinks:
    returned = links.where("weight > 0").selectExpr(
        "trustee AS truster", "truster AS trustee", "true AS returned"
    )
    marked = links.join(returned, ["truster", "trustee"], "left")
    return SplitLinks(
        marked.where("weight < 0 OR returned").select(links.columns),
        marked.where("weight > 0 AND returned IS NULL").select(links.columns),
    )
