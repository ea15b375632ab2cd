"""Which links may carry what a user did. Ratings are public acts; purchases and views are not."""

from typing import NamedTuple

from trustrec_spark.blocks.exchange import transpose
from trustrec_spark.blocks.values import Blocked, zip_map
from trustrec_spark.config.models import NetworkSettings
from trustrec_spark.data.blocked import BlockedData
from trustrec_spark.kernels.sparse import Csr, entry_numbers
from trustrec_spark.schemas import DataFacts


class SplitLinks(NamedTuple):
    """Two parts of a block's links."""

    carrying: Csr  # these may carry everything; distrust is here too
    one_way: Csr  # these may carry ratings alone


def needs_consent(facts: DataFacts, settings: NetworkSettings) -> bool:
    """Whether a link must be declared in both directions, lest a stranger read a customer."""
    has_private_events = not facts.explicit or bool(facts.kinds)
    return bool(facts.links) and has_private_events and not settings.public_purchases


def split_links(data: BlockedData) -> Blocked[SplitLinks]:
    def split(own: Csr, returned: Csr) -> SplitLinks:
        carries = (own.values < 0) | (entry_numbers(returned, own) >= 0)
        return SplitLinks(own.where(carries), own.where(~carries))

    trusting = data.links.map(lambda own: own.where(own.values > 0))
    return zip_map(split, data.links, transpose(trusting, data.facts.users))
