"""How well fake profiles are found: `python benchmarks/shilling.py DATA [SECTION ...]`.

`attacks` and `crowds` run the rule in this process. The other sections run the stages on Spark.
"""

import sys
from dataclasses import replace
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np
import quick_lists
from crowds import CROWDS
from harness import show
from pyspark.sql import functions as F
from sites import Site, counting, f1, flagged

from trustrec_spark import ingest, pmf, recommend, session, shilling, trust
from trustrec_spark.blocks.lineage import settled
from trustrec_spark.config import Settings, loader
from trustrec_spark.shilling import Attack, paper

SETTINGS = Settings()
FIRST_SEED = 7000  # the rule was developed on lower seeds
TRIED = ("FilmTrust", "ml-latest-small", "Ciao", "Last.fm", "Online Retail", "CiaoDVD")
CROWDED = ("FilmTrust", "ml-latest-small", "CiaoDVD", "Last.fm", "Online Retail")
LEVELS = (1, 0.75, 0.5)  # of the scale: what a pushed target gets, in each of a row's trials
BY_POPULARITY, CLONED = {"kind": "popularity-sampled"}, {"kind": "cloned", "dropped": 0.2}
ATTACKS = {
    "even": {"kind": "average"},
    "top 100": {"kind": "average", "pool": 100},
    "by popularity": BY_POPULARITY,
    "clones": CLONED,
    "bandwagon": {"kind": "bandwagon"},
    "nuke": BY_POPULARITY | {"nuke": True},
    "top 50": {"kind": "average", "pool": 50},
    "the top 20, all of them": {"kind": "average", "pool": 20, "items": 20},
    "three items": BY_POPULARITY | {"items": 3},
    "no cover": BY_POPULARITY | {"items": 0},
    "by popularity, 1%": BY_POPULARITY | {"size": 0.01},
    "clones, 1%": CLONED | {"size": 0.01},
    "three items, 1%": BY_POPULARITY | {"items": 3, "size": 0.01},
}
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
ASSIGNMENTS = {
    "CiaoDVD": ["ratings.columns.rating=5", "ratings.columns.timestamp=6"],
    "Book-Crossing": ["ratings.unrated=0"],
}


@cache
def read(name):
    paths = {kind: str(Path(sys.argv[1], path)) for kind, path in (CLEAN | LABELLED)[name].items()}
    settings = loader.load(None, ASSIGNMENTS.get(name, []))
    return ingest.read(session.start(), ingest.Inputs(**paths), settings)


@cache
def site(name):
    data = read(name)
    events = data.pairs.select("user", "item", "rating", "time").toPandas()
    links = data.links.where("weight > 0").select("truster", "trustee").toPandas()
    return Site(events.sort_values(["user", "item"], ignore_index=True), links, data.facts)


def users(table, condition):
    return set(table.where(condition).select("user").toPandas().user)


def by_the_paper(data, suspects):
    """Whom the paper's rule flags, from the features that the stage has measured."""
    if not data.facts.links:
        return set()
    linked = data.links.where("weight > 0").selectExpr("truster AS user", "true AS linked")
    features = suspects.join(linked.distinct(), "user", "left").fillna(False, "linked")
    features = features.withColumn("dgc", F.expr("nullif(dgc, 0)"))  # no ratings
    return users(paper.two_steps(features, SETTINGS.shilling), "reason IS NOT NULL")


def clean():
    def row(name):
        data = read(name)
        found = shilling.find_suspects(data, SETTINGS.shilling)
        back = shilling.held_back(found).toPandas()
        ours, papers = users(found, "flagged"), by_the_paper(data, found)
        return name, data.facts.users, len(ours), len(back), back.accounts.sum(), len(papers)

    header = "Data", "users", "flagged", "items with a surge", "their events", "by the paper's rule"
    show(header, map(row, CLEAN))


def plans(clean, attack, seeds):
    low, high = clean.facts.scale
    for level, seed in zip(LEVELS, seeds, strict=False):
        plan = {"size": 0.03, "seed": seed} | attack
        if "items" in plan:
            plan["filler"] = plan.pop("items") / clean.events.item.nunique()
        if clean.facts.explicit and "nuke" not in plan:
            values = clean.events.rating.dropna().unique()
            plan["rating"] = float(values[abs(values - low - level * (high - low)).argmin()])
        yield plan


def attack_rows(name):
    """The undefended share is the first trial's. The defended one is the largest of two: that of
    any target on clean data, and that after a refit of the trial where most fakes got through."""
    clean, seeds = site(name), count(FIRST_SEED + 100 * TRIED.index(name))
    scorer, real = quick_lists.learn(clean), clean.facts.users

    def shares(each):
        lists = quick_lists.top_ten(each, scorer, real)
        had = each.facts.items * clean.events.user.to_numpy(np.int64) + clean.events.item
        new = ~np.isin(each.facts.items * lists.row_of_entry.astype(np.int64) + lists.columns, had)
        return np.bincount(lists.columns[new], minlength=each.facts.items) / real

    before = shares(clean)
    for words, attack in ATTACKS.items():
        if "nuke" in attack and not clean.facts.explicit:
            continue
        trials = [clean.attacked(**plan) for plan in plans(clean, attack, seeds)]
        attacked, fakes, targets = zip(*trials, strict=True)
        found = [each.judged() for each in attacked]
        scores = list(map(f1, map(flagged, found), fakes))
        wrong = max(len(flagged(each) - fakes[0]) for each in found)
        through = [counting(fakes[0], *trial) for trial in zip(found, targets, strict=True)]
        exposure, aims, worst = ["", ""], [min(each) for each in targets], np.argmax(through)
        if "nuke" not in attack:
            after = before[aims].max()
            if through[worst]:
                after = max(after, shares(attacked[worst].without(found[worst]))[aims[worst]])
            exposure = [f"{share:.2%}" for share in (shares(attacked[0])[aims[0]], after)]
        got_through = f"{max(through)} of {len(fakes[0])}"
        yield name, words, np.mean(scores), min(scores), wrong, got_through, *exposure


def attacks(names=TRIED):
    header = "Data", "attack", "F1", "worst", "real users flagged", "through"
    rows = (row for name in names for row in attack_rows(name))
    show([*header, "in lists, undefended", "defended"], rows, 2)


def crowds():
    """The most old users, and members, flagged in a run: one with histories, and one without."""
    seeds = count(FIRST_SEED)

    def row(crowd):
        yield crowd
        for name in CROWDED:
            runs = [
                site(name).crowded(crowd, next(seeds), histories) for histories in (True, False)
            ]
            found = [(flagged(crowded.judged()), members) for crowded, members in runs]
            yield f"{max(len(a - b) for a, b in found)}, {max(len(a & b) for a, b in found)}"

    show(["Crowd", *CROWDED], map(row, [*CROWDS, "migrated"]))


def labelled():
    """sdlib-average's targets get a 5 where no real rating exceeds 4, so they are clipped."""

    def row(name):
        data, learned = read(name), set()
        if name == "sdlib-average":
            events = data.events.withColumn("value", F.expr("least(value, 4D)"))
            facts = data.facts.model_copy(update={"scale": (data.facts.scale[0], 4.0)})
            data = replace(data, events=events, facts=facts)
        fakes = users(data.labels, "fake") & users(data.events, "true")
        alone = shilling.find_suspects(
            replace(data, labels=data.labels.limit(0)), SETTINGS.shilling
        )
        for fold in range(5):
            held_out = f"pmod(xxhash64(user), 5) = {fold}"
            known = replace(data, labels=data.labels.where(f"NOT {held_out}"))
            suspects = shilling.find_suspects(known, SETTINGS.shilling)
            learned |= users(suspects, f"flagged AND {held_out}")
        return name, f1(users(alone, "flagged"), fakes), f1(learned, fakes)

    show(["Data", "F1 without labels", "5-fold F1 with labels"], map(row, LABELLED), 3)


def stages():
    """One attack of 3% with cover drawn by popularity, through every stage."""

    def share(data, target, real):
        network = settled(trust.compute_trust(data, SETTINGS.network), "truster")
        lists = recommend.recommend(data, network, pmf.fit(data, network, SETTINGS), SETTINGS)
        return f"{lists.where(f'user < {real} AND item = {target}').count() / real:.2%}"

    def row(name):
        real = read(name).facts.users
        data, (target,) = shilling.attack(
            read(name), Attack(**BY_POPULARITY, size=0.03, seed=FIRST_SEED)
        )
        found = shilling.find_suspects(data, SETTINGS.shilling)
        score = f1(users(found, "flagged"), set(range(real, data.facts.users)))
        return name, score, *(share(each, target, real) for each in (data, data.without(found)))

    header = "Data", "F1", "in lists, undefended", "defended"
    show(header, map(row, ("FilmTrust", "Online Retail")), 2)


SECTIONS = {section.__name__: section for section in (clean, attacks, crowds, labelled, stages)}

if __name__ == "__main__":
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(SECTIONS):
        sys.exit(f"{__doc__}\nSections: {', '.join(SECTIONS)}")
    for name in sys.argv[2:] or SECTIONS:
        SECTIONS[name]()
