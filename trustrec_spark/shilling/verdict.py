"""From candidate targets to flagged users."""

from typing import Any

import numpy as np
import pandas as pd

from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Rows
from trustrec_spark.shilling import signs, targets
from trustrec_spark.shilling.cells import CELLS, INSIDE, WIDE
from trustrec_spark.shilling.targets import TARGET

MIN_FAINT_TARGETS = 5
SAMPLE = 40  # users of a group whose other items are compared
CLUB_SHARE = 1 / 32  # of the items: half the smallest pool


def cases(levels: pd.DataFrame) -> pd.DataFrame:
    """Each target at its most surprising level, the most harmful first.

    `reach` is the level down to which the hits exceed four times the expected ones by the most.
    """
    levels = levels.sort_values(["surprise", "level", *TARGET], ascending=False)
    clear = levels[levels.clear].drop_duplicates(TARGET)
    below = levels.merge(clear[[*TARGET, "level"]], on=TARGET, suffixes=("", "_best"))
    below = below.assign(gain=below.hits - 4 * below.expected, reach=below.level)
    below = below[below.level <= below.level_best].sort_values(["gain", "level"], ascending=False)
    clear = clear.merge(below.drop_duplicates(TARGET)[[*TARGET, "reach"]], on=TARGET)
    found = [clear.assign(ratio=targets.MIN_RATIO)]

    for _, faint in levels[levels.faint].drop_duplicates(TARGET).groupby("cell"):
        # A step-up test, as Benjamini and Hochberg's: j targets share a bar lower by log j.
        rank = faint.contradicted.cumsum().clip(lower=1)
        bar = np.log(faint["items"] / rank) + 1
        if ((rank >= MIN_FAINT_TARGETS) & (faint.surprise >= bar)).any():
            lowered = {"ratio": targets.FAINT_RATIO, "bar": targets.FAINT_SURPRISE}
            found.append(faint.assign(reach=faint.level, **lowered))
    table = pd.concat(found)
    table["narrow"] = ~table.cell.isin(WIDE)
    order = ["narrow", "pull", "surprise", "ratio", *TARGET]
    return table.sort_values(order, ascending=False, ignore_index=True)


def evidence(
    cases: pd.DataFrame, banded: Rows, members: pd.DataFrame, users: Array
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """From one block: who hit each case's item, and the other items of a sample of them."""
    named = _entries(banded.where(np.isin(banded.columns, cases.item)))
    wanted = cases[TARGET].assign(case=cases.index, cut=cases.level)
    hitters = named.merge(wanted, on="item").merge(members, on=["row", *signs.GROUP])
    hitters = hitters[INSIDE[hitters.cell, hitters.band]].sort_values("row")
    hitters = hitters.assign(user=users[hitters.row], core=hitters.level >= hitters.cut)

    sample = hitters[hitters.core & (hitters.sign == signs.POOL)].groupby("case").head(SAMPLE)
    rated = _entries(banded.take(sample.row.to_numpy()))
    covers = sample[["case", "user", "cell"]].iloc[rated.row].assign(item=rated.item.to_numpy())
    return hitters[["case", "user", "level", "core"]], covers[~INSIDE[covers.cell, rated.band]]


def accuse(cases: pd.DataFrame, hitters: pd.DataFrame, covers: pd.DataFrame) -> pd.DataFrame:
    """user, reason and target_item of each flagged user.

    A group is guilty if two of three things hold: its profiles are machine-made, it is unanimous
    about the item, and the item's other raters contradict it.
    """
    flagged: dict[int, tuple[str, int]] = {}
    hitters_of, covers_of = hitters.groupby("case"), covers.groupby("case")
    for case in cases.itertuples():
        group = hitters_of.get_group(case.Index)
        # The test again, without the users already flagged: their cover items are no targets.
        hits = sum(user not in flagged for user in group.user[group.core])
        if hits < case.ratio * case.expected or targets.surprise(hits, case.expected) < case.bar:
            continue
        if case.sign == signs.BURST and not case.established:  # a release makes a burst too
            continue
        made = case.sign == signs.COPY or (
            case.sign == signs.POOL and _drawn(group, covers_of.get_group(case.Index), case.items)
        )
        if sum([made, case.unanimous, case.contradicted]) >= 2:
            users = group.user[group.level >= case.reach]
            why = (_reason(case, len(users)), case.item)
            flagged.update({user: why for user in users if user not in flagged})
    rows = [(user, *why) for user, why in flagged.items()]
    return pd.DataFrame(rows, columns=["user", "reason", "target_item"]).astype({"user": int})


def _entries(banded: Rows) -> pd.DataFrame:
    columns = {"row": banded.row_of_entry, "item": banded.columns, "band": banded.values}
    return pd.DataFrame(columns).astype(np.int64)


def _drawn(group: pd.DataFrame, covers: pd.DataFrame, items: int) -> bool:
    """Whether the group's scores are high, and not because a club shares a few rare items."""
    # A cut selects fair scores from any crowd, so they count only if the uncut group has them.
    high = group.level[group.core].mean() >= 2 or group.level.mean() >= 0
    cover = covers.item[covers.user.isin(group.user[group.core].nsmallest(SAMPLE))]
    sharers = cover.map(cover.value_counts()).median()
    return high and not (sharers >= 3 and len(cover) / sharers < CLUB_SHARE * items)


def _reason(case: Any, accounts: int) -> str:
    rating, sign = list(CELLS)[case.cell], signs.WORDS[case.sign]
    reason = f"Gave the target item {rating}, as one of {accounts} accounts {sign}."
    return reason + (" Most of its other raters disagree." if case.contradicted else "")
