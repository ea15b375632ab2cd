"""From candidate targets to flagged users. Only the suspects who hit a candidate are collected."""

from typing import Any

import numpy as np
import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy.special import xlogy

from trustrec_spark.shilling import cells, signs, targets
from trustrec_spark.shilling.profiles import Profiles
from trustrec_spark.shilling.targets import TARGET

MIN_FAINT_TARGETS = 5
SAMPLE = 40  # users of a group whose other items are compared
CLUB_SHARE = 1 / 32  # of the items: half the smallest pool


def accuse(
    profiles: Profiles, members: DataFrame, levels: pd.DataFrame, items: int
) -> DataFrame | None:
    """user, reason and target_item of each flagged user, or None when no target stands out.

    A group is guilty if two of three things hold: its profiles are machine-made, it is unanimous
    about the item, and the item's other raters contradict it.
    """
    cases = _cases(levels, items)
    if cases.empty:
        return None
    hitters = _hitters(profiles, members, cases)
    cores = {n: hitters[n].query(f"level >= {level}").user for n, level in cases.level.items()}
    proof = cases.unanimous.astype(int) + cases.contradicted + (cases.sign == signs.COPY)
    # A cut at a high level selects high scores from any crowd, so the uncut group counts as well.
    drawn = [
        n
        for n in cases.index[(cases.sign == signs.POOL) & (proof == 1)]
        if hitters[n].level[cores[n].index].mean() >= 2 or hitters[n].level.mean() >= 0
    ]
    proof[_not_clubs(profiles, cases, {n: cores[n][:SAMPLE] for n in drawn}, items)] += 1
    # Everyone who rates an item in the week of its release is in one burst.
    guilty = cases[(proof >= 2) & ((cases.sign != signs.BURST) | cases.established)]

    flagged: dict[int, tuple[str, int]] = {}
    for case in guilty.itertuples():
        if _still_stands(case, sum(user not in flagged for user in cores[case.Index])):
            users = hitters[case.Index].query(f"level >= {case.reach}").user
            flagged = dict.fromkeys(users, (_reason(case, len(users)), case.item)) | flagged
    if not flagged:
        return None
    rows = pd.DataFrame([(user, *why) for user, why in flagged.items()])
    return members.sparkSession.createDataFrame(rows, "user int, reason string, target_item int")


def _cases(levels: pd.DataFrame, items: int) -> pd.DataFrame:
    """Each target at its most surprising level, the strongest first.

    `reach` is the level down to which more hits are gained than four times those expected.
    """
    levels = levels.sort_values(["surprise", "level", *TARGET], ascending=False)
    clear = levels[levels.clear].drop_duplicates(TARGET)
    below = levels.merge(clear[[*TARGET, "level"]], on=TARGET, suffixes=("", "_best"))
    below = below[below.level <= below.level_best].assign(gain=below.hits - 4 * below.expected)
    reach = below.sort_values(["gain", "level"], ascending=False).drop_duplicates(TARGET)
    clear = clear.merge(reach[[*TARGET, "level"]].rename(columns={"level": "reach"}), on=TARGET)
    found = [clear.assign(ratio=targets.MIN_RATIO)]

    for _, faint in levels[levels.faint].drop_duplicates(TARGET).groupby("cell"):
        # Benjamini and Hochberg's step-up test: j targets share a bar that is lower by log j.
        rank = faint.contradicted.cumsum().clip(lower=1)
        if ((rank >= MIN_FAINT_TARGETS) & (faint.surprise >= np.log(items / rank) + 1)).any():
            lowered = {"ratio": targets.FAINT_RATIO, "bar": targets.FAINT_SURPRISE}
            found.append(faint.assign(reach=faint.level, **lowered))
    cases = pd.concat(found)
    cases["narrow"] = ~cases.cell.isin(cells.WIDE)
    order = ["narrow", "contradicted", "surprise", "ratio", *TARGET]
    return cases.sort_values(order, ascending=False, ignore_index=True)


def _hitters(
    profiles: Profiles, members: DataFrame, cases: pd.DataFrame
) -> dict[Any, pd.DataFrame]:
    """For each case, the `user` and `level` of the group's members who hit its item."""
    keys = members.sparkSession.createDataFrame(cases[TARGET].reset_index(names="case"))
    hits = (
        profiles.ratings.join(F.broadcast(keys), "item", "inner")
        .where(cells.in_cell())
        .join(members, ["user", *signs.GROUP], "inner")
        .select("case", "user", "level")
    )
    return dict(list(hits.toPandas().sort_values("user").groupby("case")))


def _not_clubs(
    profiles: Profiles, cases: pd.DataFrame, samples: dict[int, pd.Series], items: int
) -> list[int]:
    """The cases whose users range over a pool, unlike a club, which shares a few items."""
    if not samples:
        return []
    users = pd.concat(samples.values()).drop_duplicates().to_frame()
    sampled = F.broadcast(profiles.ratings.sparkSession.createDataFrame(users))
    rated = profiles.ratings.join(sampled, "user", "left_semi").select("user", "item", "band")
    ratings = rated.toPandas().set_index("user").sort_index()

    def is_club(case: int) -> bool:
        cell, own = cells.CELLS[cases.cell[case]], ratings.loc[samples[case]]
        cover = own.item[~own.band.between(cell.first, cell.last)]
        sharers = cover.map(cover.value_counts()).median()
        return sharers >= 3 and len(cover) / sharers < CLUB_SHARE * items

    return [case for case in samples if not is_club(case)]


def _still_stands(case: Any, hits: int) -> bool:
    """The test again, without the hits of flagged users: their cover items are not targets."""
    surprise = xlogy(hits, hits / case.expected) - hits + case.expected
    return hits >= case.ratio * case.expected and surprise >= case.bar


def _reason(case: Any, accounts: int) -> str:
    rating, sign = cells.CELLS[case.cell].words, signs.WORDS[case.sign]
    reason = f"Gave the target item {rating}, as one of {accounts} accounts {sign}."
    return reason + (" Most of its other raters disagree." if case.contradicted else "")
