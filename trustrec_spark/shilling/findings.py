"""Who is flagged and which events are capped, as columns of SUSPECTS with reasons in words."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.frames import Columns, array_column
from trustrec_spark.blocks.values import Block
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr, empty, from_entries
from trustrec_spark.shilling.caps import Capped
from trustrec_spark.shilling.signs import WORDS
from trustrec_spark.shilling.surges import Surges
from trustrec_spark.shilling.verdict import Verdict

RATINGS = ("the bottom", "a low", "a middling", "a high", "the top")
DID = ("have {}", *(f"gave {{}} {rating} rating" for rating in RATINGS))  # by band
MADE = ("look drawn by a script", "are copied from other accounts")  # by kind of evidence
EVEN = "One of many accounts whose items are drawn evenly from the whole catalogue."
LISTS = ("held_items", "counted_items", "surge_items", "surge_reasons")


class Flags(NamedTuple):
    """A value for each user."""

    flagged: Array
    attack: Array  # the surge in which they are a fake, or -1


def nothing(users: int) -> Columns:
    columns = dict.fromkeys(["reason", "target_item"], pa.nulls(users))
    columns["suspicion"] = np.zeros(users)
    return columns | dict.fromkeys(LISTS, array_column(empty(users)))


def columns(
    surges: Surges, verdict: Verdict, flags: Flags, capped: Capped, block: Block
) -> Columns:
    accusations = [
        f"One of a group of accounts that {DID[band].format('the target item')}, "
        f"and whose other items {MADE[kind]}."
        for band, kind in zip(surges.bands, verdict.kind, strict=True)
    ]
    accusation = np.where(flags.attack < 0, len(accusations), flags.attack)

    def by_user(wanted: Array) -> Csr:
        rows, items = capped.user[wanted] // block.count, capped.item[wanted]
        return from_entries(rows, items, np.ones(len(rows)), len(flags.flagged))

    in_surges, reasons = by_user(np.ones_like(capped.paid)), _reasons(surges, verdict)
    items, sentences = array_column(in_surges), map(reasons.get, in_surges.columns)
    return {
        "reason": pa.array([*accusations, EVEN]).take(pa.array(accusation, mask=~flags.flagged)),
        "target_item": pa.array(surges.items).take(pa.array(flags.attack, mask=flags.attack < 0)),
        "held_items": array_column(by_user(~capped.paid)),
        "counted_items": array_column(by_user(~capped.paid & capped.counted)),
        "surge_items": items,
        "surge_reasons": pa.ListArray.from_arrays(items.offsets, pa.array(sentences, pa.string())),
    }


def _reasons(surges: Surges, verdict: Verdict) -> dict[int, str]:
    """For each item with a doubted or a large surge, what the strongest of those showed."""
    reasons: dict[int, str] = {}
    for surge in np.flatnonzero(verdict.doubted | surges.large.any(axis=1)):
        if verdict.doubted[surge]:
            why = f"Their other items {MADE[verdict.kind[surge]]}"
        else:
            why = "They " + " or ".join(np.array(WORDS)[surges.large[surge]])
        did = DID[surges.bands[surge]].format("it")
        reasons.setdefault(surges.items[surge], f"Unusually many accounts {did}. {why}.")
    return reasons
