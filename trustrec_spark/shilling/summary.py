"""What the shilling stage found, for `held_back/`, the manifest and the report."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.frames import BlockedTable
from trustrec_spark.config.shilling import ShillingSettings
from trustrec_spark.kernels import Array
from trustrec_spark.schemas import DataFacts
from trustrec_spark.shilling import scripts

MOST_TARGETS = 8


class Target(BaseModel):
    """An attacked item, or None for fakes with no single target, and one of its attackers."""

    item: int | None
    users: int
    user: int
    reason: str


class ShillingFacts(BaseModel):
    checked: str
    flagged: int
    held_accounts: int  # that are part of a capped surge
    surge_accounts: int  # or of any surge
    targets: list[Target]  # the most attacked


def summarise(
    suspects: BlockedTable, facts: DataFacts, settings: ShillingSettings
) -> ShillingFacts:
    def count(users: pa.Table) -> tuple[Array, pd.DataFrame]:
        in_surges = [np.count_nonzero(_sizes(users[n])) for n in ("held_items", "surge_items")]
        fakes = users.filter(users["flagged"]).select(["target_item", "user", "reason"])
        return np.array(in_surges), _by_target(fakes.to_pandas().assign(users=1))

    counts, parts = zip(*suspects.rows.map(count).collect(), strict=True)
    held_accounts, surge_accounts = np.sum(counts, axis=0).tolist()
    targets = _by_target(pd.concat([part for part in parts if len(part)] or parts))
    most = targets.sort_values("users", ascending=False, kind="stable").head(MOST_TARGETS)
    return ShillingFacts(
        checked=checked(facts, settings),
        flagged=int(targets.users.sum()),
        held_accounts=held_accounts,
        surge_accounts=surge_accounts,
        targets=[
            Target(item=None if pd.isna(item) else item, user=user, reason=reason, users=users)
            for item, user, reason, users in most.itertuples(index=False)
        ],
    )


def with_findings(suspects: BlockedTable) -> BlockedTable:
    """The few users who are flagged or part of a surge, which is all that later stages need."""
    return suspects.where(lambda own: own["flagged"].to_numpy() | (_sizes(own["surge_items"]) > 0))


def held_back(suspects: DataFrame) -> DataFrame:
    """HELD_BACK for each item whose surge was capped or reported."""
    events = suspects.selectExpr(
        "flagged", "held_items", "counted_items", "inline(arrays_zip(surge_items, surge_reasons))"
    ).withColumnsRenamed({"surge_items": "item", "surge_reasons": "reason"})
    free = F.expr("array_contains(held_items, item)")
    counted = ~F.col("flagged") & (~free | F.expr("array_contains(counted_items, item)"))
    return events.groupBy("item").agg(
        F.count("*").alias("accounts"),
        F.min("reason").alias("reason"),
        F.when(F.bool_or(free), "capped").otherwise("reported").alias("action"),
        F.count_if(counted).alias("counted"),
    )


def checked(facts: DataFacts, settings: ShillingSettings) -> str:
    """What the stage looked at, as a sentence for the report."""
    if settings.rule == "none":
        return "Nothing was checked, since shilling.rule is none."
    if settings.rule == "paper":
        if not facts.links:
            return "Nothing was checked, since the paper's rule needs trust links."
        return "Trust links and ratings were checked by the paper's rule."
    seen = {"ratings": facts.explicit, "times": facts.time_range, "trust links": facts.links}
    more = ", ".join(name for name, given in seen.items() if given)
    sought = "scripted or copied profiles, and for surges on an item"
    if facts.users < scripts.FEWEST_PROFILES:
        sought = "copied profiles and for surges on an item; the users are too few to show scripts"
    return f"Who has what{f' (with {more})' if more else ''} was checked for {sought}."


def _sizes(lists: pa.ChunkedArray) -> Array:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def _by_target(fakes: pd.DataFrame) -> pd.DataFrame:
    """Each target's first user with their reason, and the sum of its `users`."""
    groups = fakes.sort_values("user").groupby("target_item", dropna=False, as_index=False)
    return groups.agg({"user": "first", "reason": "first", "users": "sum"})
