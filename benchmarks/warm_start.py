"""Warm against cold runs on Online Retail, night after night.

    python benchmarks/warm_start.py DATA/online-retail [--nights 5] [--start 2011-11-14]

Each night adds one day's file. Each warm run starts from the warm run before it. Quality is NDCG@10
on what customers first bought in the next 14 days. "Kept" is the share of last night's listed items
that are listed again.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from trustrec_spark import pipeline, session
from trustrec_spark.ingest import Inputs

PAIR = ["user_id", "item_id"]
GAIN = 1 / np.log2(np.arange(2, 12))
KINDS = ("cold", "warm")


def first_purchases(days):
    """The day on which each customer first bought each item."""
    rows = pd.concat(
        pd.read_csv(day, dtype=str).iloc[:, [6, 1, 3]].assign(day=day.stem) for day in days
    ).set_axis([*PAIR, "quantity", "day"], axis=1)
    return rows[rows.quantity.astype(float) > 0].dropna().drop_duplicates(PAIR)


def ndcg(lists, bought, today):
    until = str((pd.Timestamp(today) + pd.Timedelta(days=14)).date())
    truth = bought[
        (bought.day > today) & (bought.day <= until) & bought.user_id.isin(lists.user_id)
    ]
    hits, sizes = lists.merge(truth), truth.groupby("user_id").size()
    gain = pd.Series(GAIN[hits["rank"] - 1]).groupby(hits.user_id).sum()
    return (
        gain.reindex(sizes.index, fill_value=0) / GAIN.cumsum()[sizes.clip(upper=10) - 1]
    ).mean()


def nights(days, first, count, work):
    """Yields each night's date with its cold and warm run. The first night has only a cold one."""
    spark = session.start(session.local.text_bytes(map(str, days)))
    (work / "days").mkdir()
    inputs = Inputs(purchases=str(work / "days"))
    for at, day in enumerate(days[: first + count + 1]):
        shutil.copy(day, work / "days")
        if at < first:
            continue
        cold = pipeline.run(spark, pipeline.Request(inputs), str(work / "cold"), day.stem)
        shared = work / "warm" / "runs" / day.stem
        if at == first:
            shutil.copytree(work / "cold", work / "warm")
            yield day.stem, dict.fromkeys(KINDS, cold)
            continue
        shutil.copytree(Path(cold.path, "stages"), shared / "stages")  # resumes up to the fit
        (shared / "_owner").touch()
        request = pipeline.Request(inputs, warm_start=True)
        yield (
            day.stem,
            {"cold": cold, "warm": pipeline.run(spark, request, str(work / "warm"), day.stem)},
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="one CSV file per day, named by its date")
    parser.add_argument("--nights", type=int, default=5)
    parser.add_argument("--start", default="2011-11-14")
    given = parser.parse_args()
    days = sorted(given.folder.glob("*.csv"))
    first = sum(day.stem < given.start for day in days)
    bought = first_purchases(days)
    titles = [f"{what}, {kind}" for what in ("Fit", "NDCG", "Kept") for kind in KINDS]
    print("| " + " | ".join(["Night", "New pairs", *titles]) + " |")
    print("|---" * 8 + "|")
    before, size = {}, 0
    with tempfile.TemporaryDirectory() as work:
        for today, runs in nights(days, first, given.nights, Path(work)):
            lists = {
                kind: pd.read_parquet(f"{run.path}/recommendations", columns=[*PAIR, "rank"])
                for kind, run in runs.items()
            }
            events = runs["cold"].facts("ingest")["events"]
            if before:
                cells = [today, f"{events / size - 1:.1%}"]
                cells += [f"{runs[kind].manifest['seconds']['pmf']:.1f} s" for kind in KINDS]
                cells += [f"{ndcg(lists[kind], bought, today):.4f}" for kind in KINDS]
                cells += [
                    f"{len(lists[k].merge(before[k], on=PAIR)) / len(before[k]):.0%}" for k in KINDS
                ]
                print("| " + " | ".join(cells) + " |", flush=True)
            before, size = lists, events


if __name__ == "__main__":
    main()
