"""How fast one user is served, and what a change of rules costs: python serving.py SCRATCH"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from harness import TRUSTREC, alone, command, flags, latest, show, timed, whole_run
from synthetic import generate

SHAPES = {
    "users": {"ratings": 3_000_000, "users": 1_000_000, "items": 30_000},
    "items": {"ratings": 3_000_000, "users": 30_000, "items": 1_000_000},
}
CALLS = 500


def serve(output: Path) -> dict[str, float]:
    """In a process of its own, so that the load and the memory are a server's."""
    started = time.perf_counter()
    from trustrec_spark import serving

    model = serving.load(output)
    found = {"load, s": time.perf_counter() - started}
    found["memory, MB"] = psutil.Process().memory_info().rss / 2**20
    lists = pd.read_parquet(latest(output) / "recommendations", columns=["user_id", "item_id"])
    random, items = np.random.default_rng(0), lists.item_id.unique()
    users = random.choice(lists.user_id.unique(), CALLS).tolist()

    def events() -> list[dict[str, int]]:
        return [{"item_id": item, "rating": 5} for item in random.choice(items, 20).tolist()]

    calls = {
        "20 events": [timed(model.recommend, events=events()) for _ in users],
        "rank 200": [
            timed(model.rank, random.choice(items, 200).tolist(), events=events()) for _ in users
        ],
        "stored user": [timed(model.recommend, user) for user in users],
    }
    for name, results in calls.items():
        for share in (50, 99):
            found[f"{name}, p{share} ms"] = 1000 * np.percentile([s for s, _ in results], share)
    served = {
        (user, row.item_id)
        for user, (_, rows) in zip(users, calls["stored user"], strict=True)
        for row in rows
    }
    published = set(lists[lists.user_id.isin(users)].itertuples(index=False, name=None))
    return found | {"published items, %": 100 * len(served & published) / len(published)}


def measure(scratch: Path, shape: str) -> dict[str, float]:
    folder = scratch / f"serving-{shape}"
    inputs, output = generate(folder, **SHAPES[shape]), folder / "out"
    found = {"a run, s": whole_run(inputs, output, "--run-id", "night")["total"]}
    found |= alone(serve, output)
    denied = folder / "denied.csv"
    pd.read_parquet(latest(output) / "popular").head(20)[["item_id"]].to_csv(denied, index=False)
    again = ("--output", output, "--run-id", "night", "--deny-items", denied)
    return found | {"new rules, s": command(TRUSTREC, "run", *flags(inputs), *again)["total"]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    given = parser.parse_args()
    for name in given.shapes:
        show([f"a million {name}", ""], measure(given.scratch.resolve(), name).items())
