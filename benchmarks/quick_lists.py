"""The product's candidates and learned ranker on a Site, in this process.

It leaves out trust links, item attributes, repeat purchases, and the last step that sinks items
with a low predicted rating.
"""

import numpy as np
from sites import Site

from trustrec_spark.als.loop import alternate, cut_sides
from trustrec_spark.blocks.exchange import Fetched
from trustrec_spark.blocks.values import Grid
from trustrec_spark.config import Settings
from trustrec_spark.data.log import as_log, as_strangers
from trustrec_spark.data.pairs import whole_seconds
from trustrec_spark.items.catalogue import Catalogue
from trustrec_spark.kernels import topk
from trustrec_spark.kernels.sparse import Csr, empty
from trustrec_spark.ranking.parameters import ListParameters, item_signals
from trustrec_spark.ranking.sample import TrainingSample
from trustrec_spark.ranking.scorer import Scorer
from trustrec_spark.ranking.signals import Evidence, Users
from trustrec_spark.ranking.training import learn_rankers
from trustrec_spark.ranking.trustees import Trustees, Votes
from trustrec_spark.schemas import ModelFacts

SETTINGS = Settings().lists


def learn(site: Site) -> Scorer:
    facts, parameters, log, nobody = _parts(site)
    sample = TrainingSample(log, nobody, np.ones(facts.users, bool), empty(facts.items))
    return Scorer.of(learn_rankers(facts, parameters, sample))


def top_ten(site: Site, scorer: Scorer, users: int) -> Csr:
    """The lists of the first `users`, from factors and item tables fitted to the whole site."""
    (facts, parameters, log, nobody), grid = _parts(site), Grid()
    sides = cut_sides(grid.of([log.ratings]), facts.users, facts.items)
    (fit,) = alternate(parameters.objective, sides, SETTINGS.iterations).collect()
    rows = site.anonymous
    times = whole_seconds(rows.time.to_numpy(float))
    anonymous = grid.of([as_strangers(rows.item.to_numpy(), rows.rating.to_numpy(float), times)])
    ((known, near),) = item_signals(parameters, grid.of([log]), facts.items, anonymous).collect()
    allowed = ~known.disliked
    items = Catalogue(
        parameters.clock, known, fit.items, empty(facts.items), near, allowed, allowed
    )
    people = Users(parameters.activity(log), fit.users, nobody, empty(facts.users)).between(
        0, users
    )
    votes = Votes.of(Fetched(np.arange(facts.users), log.ratings), parameters.scale, False)
    evidence = Evidence(people, items, votes)
    return topk.best(scorer.score(evidence, evidence.candidates(15), False), 10)


def _parts(site: Site) -> tuple:
    facts = site.facts.model_copy(update={"links": 0, "repeats": 0, "kinds": {}})
    ratings, times, _ = site.block()
    nobody = Trustees.nobody(facts.users)
    clock = (int(times.max()), int(times.max() - times.mean())) if facts.time_range else (0, 0)
    return (
        facts,
        ListParameters.of(facts, SETTINGS, ModelFacts(clock=clock)),
        as_log(ratings, times),
        nobody,
    )
