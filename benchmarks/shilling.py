"""How well fake profiles are found: `python benchmarks/shilling.py DATA [SECTION ...]`."""

import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
from pyspark.sql import functions as F
from scipy import sparse
from scipy.sparse.linalg import svds

from trustrec_spark import ingest, pmf, recommend, session, shilling, trust
from trustrec_spark.config import Settings, loader
from trustrec_spark.shilling import Attack, paper

SETTINGS = Settings()
FIRST_SEED = 100  # the rule's constants were chosen on lower seeds
TEXTBOOK = ("random", "average", "bandwagon", "segment", "love-hate", "mixed")
CLEAN = {
    "FilmTrust": {"ratings": "filmtrust/ratings.txt", "trust": "filmtrust/trust.txt"},
    "ml-latest-small": {"ratings": "ml-latest-small/ratings.csv"},
    "Ciao": {"ratings": "ciao/ratings.csv.gz", "trust": "ciao/trust.csv.gz"},
    "CiaoDVD": {"ratings": "ciaodvd/movie-ratings.txt", "trust": "ciaodvd/trusts.txt"},
    "Epinions": {"ratings": "epinions/ratings.csv.gz", "trust": "epinions/trust.csv.gz"},
    "Last.fm": {"purchases": "lastfm/ratings.txt", "trust": "lastfm/trusts.txt"},
    "Online Retail": {"purchases": "online-retail"},
    "Book-Crossing": {"ratings": "as-saved/bx-quoted-noheader.csv"},
    "TripAdvisor": {"ratings": "as-saved/tripadvisor-v2.csv"},
    "MovieTweetings": {"ratings": "as-saved/movietweetings-ratings.dat"},
}
LABELLED = {
    "sdlib-average": {"ratings": "sdlib-average/ratings.txt", "labels": "sdlib-average/labels.txt"},
    "amazon-spam": {"ratings": "amazon-spam/profiles.txt", "labels": "amazon-spam/labels.txt"},
}
ASSIGNMENTS = {"CiaoDVD": ["ratings.columns.rating=5", "ratings.columns.timestamp=6"]}


@cache
def read(name):
    paths = {kind: str(Path(sys.argv[1], path)) for kind, path in (CLEAN | LABELLED)[name].items()}
    settings = loader.load(None, ASSIGNMENTS.get(name, []))
    return ingest.read(session.start(), ingest.Inputs(**paths), settings)


def users(table, condition):
    return set(table.where(condition).select("user").toPandas().user)


def both_rules(data):
    """Whom the default rule flags, and whom the paper's flags on the same features."""
    found = shilling.find_suspects(data, SETTINGS.shilling)
    if not data.facts.links:
        return users(found, "flagged"), set()
    linked = data.links.where("weight > 0").selectExpr("truster AS user", "true AS linked")
    features = found.join(linked.distinct(), "user", "left").fillna(False, "linked")
    features = features.withColumn("dgc", F.expr("nullif(dgc, 0)"))  # no ratings
    return users(found, "flagged"), users(
        paper.two_steps(features, SETTINGS.shilling), "reason IS NOT NULL"
    )


def var_select(data, count):
    """PCA-VarSelect (Mehta and Nejdl), told the number of fakes: the users whose z-scored ratings
    load least on the first three principal components."""
    events = data.events.where("rating IS NOT NULL").select("user", "item", "rating").toPandas()
    own = events.groupby("user").rating
    z = ((events.rating - own.transform("mean")) / own.transform("std")).fillna(0)
    matrix = sparse.csr_array((z.astype(float), (events.user, events.item)))
    loading = np.abs(svds(matrix, 3, random_state=0)[0]).sum(axis=1)
    varied = np.unique(events.user[z != 0])
    return set(varied[np.argsort(loading[varied])[:count]])


def f1(flagged, fakes):
    return 2 * len(flagged & fakes) / (len(flagged) + len(fakes))


def row(*cells):
    print(
        "|",
        " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def header(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def trials(name, plans):
    """Mean and worst F1, the most real users flagged, and the mean F1 of the two baselines."""
    results, clean = [], read(name)
    for plan in plans:
        data, _ = shilling.attack(clean, plan)
        fakes = set(range(clean.facts.users, data.facts.users))
        ours, papers = both_rules(data)
        scores = [f1(found, fakes) for found in (ours, papers, var_select(data, len(fakes)))]
        results.append([len(ours - fakes), *scores])
    wrong, ours, papers, pca = np.transpose(results)
    return ours.mean(), ours.min(), int(wrong.max()), papers.mean(), pca.mean()


TRIAL = ("F1", "worst F1", "most real users flagged", "paper's rule", "PCA-VarSelect")


def clean():
    header("Data", "users", "flagged", "by the paper's rule")
    for name in CLEAN:
        row(name, read(name).facts.users, *map(len, both_rules(read(name))))


def textbook():
    """Each kind once per row, each run with a seed of its own; half nuke, and half form rings."""
    header("Data", "fakes", *TRIAL)
    seeds = iter(range(FIRST_SEED, 1000))
    for name in ("FilmTrust", "ml-latest-small", "Ciao"):
        for turn, size in enumerate((0.01, 0.03, 0.05)):
            ring = 5 if read(name).facts.links else 0
            plans = [
                Attack(kind=kind, size=size, seed=next(seeds), nuke=n % 2, ring=ring * (n // 2 % 2))
                for n, kind in enumerate(TEXTBOOK, turn)
            ]
            row(name, f"{size:.0%}", *trials(name, plans))


def stealthy():
    """5% fakes: one push and one nuke for each row."""
    sampled = {"kind": "popularity-sampled"}
    attacks = {
        "average over popular": {"kind": "average-over-popular"},
        "average, spread over 10 targets": {"kind": "average", "targets": 10, "spread": True},
        "cloned": {"kind": "cloned"},
        "popularity-sampled": sampled,
        "the same, in a ring": sampled | {"ring": 5},
        "the same, within 48 hours": sampled | {"burst_hours": 48},
    }
    header("Data", "attack", *TRIAL)
    for name in ("FilmTrust", "Ciao"):
        for seed, (words, plan) in enumerate(attacks.items(), FIRST_SEED):
            if read(name).facts.time_range or "burst_hours" not in plan:
                plans = [Attack(**plan, seed=2 * seed + nuke, nuke=nuke) for nuke in (False, True)]
                row(name, words, *trials(name, plans))


def labelled():
    header("Data", "F1 without labels", "paper's rule", "PCA-VarSelect", "5-fold F1 with labels")
    for name in LABELLED:
        data, learned = read(name), set()
        fakes = users(data.labels, "fake") & users(data.events, "true")
        found = [*both_rules(replace(data, labels=data.labels.limit(0)))]
        for fold in range(5):
            held_out = f"pmod(xxhash64(user), 5) = {fold}"
            known = replace(data, labels=data.labels.where(f"NOT {held_out}"))
            suspects = shilling.find_suspects(known, SETTINGS.shilling)
            learned |= users(suspects, f"flagged AND {held_out}")
        row(name, *(f1(each, fakes) for each in [*found, var_select(data, len(fakes)), learned]))


def harm():
    """The paper's attack on FilmTrust: a mixed push by 5% fakes who rate 5% of the items."""
    clean = read("FilmTrust")
    real = f"user < {clean.facts.users}"

    def exposure(data, targets):
        network = trust.compute_trust(data, SETTINGS.network)
        model = pmf.fit(data, network, SETTINGS)
        lists = recommend.recommend(data, network, model, SETTINGS).where(real).toPandas()
        pairs = data.users.where(real).select("user", F.explode(F.lit(targets)).alias("item"))
        predicted = recommend.predict(data, network, model, SETTINGS, pairs).toPandas()
        means = predicted.groupby("item").prediction.mean()
        return [(means[t], (lists.item == t).sum() / clean.facts.users) for t in targets]

    attacks = [shilling.attack(clean, Attack(filler=0.05, seed=FIRST_SEED + n)) for n in range(3)]
    before = exposure(clean, [target for _, (target,) in attacks])
    header("Seed", "shift, undefended", "defended", "in top 10, clean", "undefended", "defended")
    for n, ((data, targets), (mean, share)) in enumerate(zip(attacks, before, strict=True)):
        defended = data.without(shilling.find_suspects(data, SETTINGS.shilling))
        after = [exposure(each, targets)[0] for each in (data, defended)]
        shifts = [f"{moved - mean:+.3f}" for moved, _ in after]
        row(FIRST_SEED + n, *shifts, *(f"{x:.2%}" for x in [share, *(x for _, x in after)]))


SECTIONS = {section.__name__: section for section in (clean, textbook, labelled, harm, stealthy)}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(SECTIONS):
        sys.exit(f"{__doc__}\nSections: {', '.join(SECTIONS)}")
    for name in sys.argv[2:] or SECTIONS:
        SECTIONS[name]()
