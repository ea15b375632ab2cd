"""The batch's own scorer and rules, on one user."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from trustrec_spark.blocks.exchange import take
from trustrec_spark.data.log import log_of
from trustrec_spark.data.pairs import whole_seconds
from trustrec_spark.errors import InputError
from trustrec_spark.jvm import files
from trustrec_spark.kernels import topk
from trustrec_spark.kernels.dense import gram
from trustrec_spark.kernels.sparse import Csr, empty
from trustrec_spark.ranking.folding import Folding
from trustrec_spark.ranking.lists import Listed, ListMaker, UserRows, UserSide, user_side, voting
from trustrec_spark.ranking.model import Factors
from trustrec_spark.ranking.parameters import ListParameters
from trustrec_spark.ranking.scorer import Scorer
from trustrec_spark.ranking.trustees import Trustees, Votes
from trustrec_spark.runs import Run
from trustrec_spark.schemas import PURCHASE, RATING, DataFacts, ModelFacts
from trustrec_spark.serving.events import EventReader
from trustrec_spark.serving.stored import StoredItems, StoredUser, StoredUsers

MOST_PLACES, MOST_RANKED = 1_000, 1_000_000
Events = Iterable[Mapping[str, Any]]


class Recommendation(NamedTuple):
    item_id: Any
    score: float
    reason: str | None  # None for an item that the run does not know
    because_item_id: Any


def load(run: str | PathLike[str]) -> "ServingModel":
    """From a local output folder, which means its latest run, or from one run's folder."""
    if files.is_uri(path := str(run)):
        raise InputError(f"{files.redact(path)} is not a local folder. Copy the run to one first.")
    stored = Run.open(None, path)
    if not stored.has("pmf", "profiles"):
        raise InputError(
            f"Run {stored.name} cannot be served: it is from an earlier release, or lists.ranking "
            'was not "blend". Make a run with the default model first.'
        )
    return ServingModel(stored)


class ServingModel:
    """It holds the items, and reads a user from the run's files when they are asked for.

    A call changes nothing in it, so several threads may share one.
    """

    def __init__(self, run: Run) -> None:
        settings, facts = run.settings(), DataFacts.model_validate(run.facts("ingest"))
        model = ModelFacts.model_validate(run.facts("pmf"))
        self.run_id: str = run.name
        self._facts, self._top_n = facts, settings.recommend.top_n
        self._parameters = ListParameters.of(facts, settings.lists, model)
        self._items, self._users = StoredItems(run, self._parameters.clock), StoredUsers(run, facts)
        self._reader, self._folding = (
            EventReader(facts, settings),
            Folding.of(facts, model, settings),
        )
        self._gram = gram(self._items.factors.lists)
        scorer = Scorer.of(model, settings.lists.novelty)
        self._maker = ListMaker(facts, scorer, self._items.side, self._items.rules)
        lists = run.facts("recommend")
        self._bestsellers = [
            Recommendation(self._items.ids[item], score, "popular", None)
            for item, score in zip(lists["bestsellers"], lists["bestsellers_scores"], strict=True)
        ]
        # The first call would load the kernels and build the indexes, so it is made here.
        some = [self._items.ids[item] for item in self._items.side.catalogue.popular[:2]]
        self.rank(some, events=[{"item_id": item_id} for item_id in some[:1]])

    def recommend(
        self, user_id: Any = None, events: Events = (), n: int = 10
    ) -> list[Recommendation]:
        """A user's list. `events` are added to what the run holds of them.

        Somebody who is unknown and has done nothing with a known item gets the bestsellers.
        """
        if isinstance(n, bool) or not isinstance(n, int | np.integer) or not 1 <= n <= MOST_PLACES:
            raise InputError(f"n must be a whole number from 1 to {MOST_PLACES:,}, not {n!r}.")
        stored, fresh = self._given(user_id, events)
        if stored is None and not len(fresh):
            return self._bestsellers[:n]
        some, votes = self._side(stored, fresh)
        listed = self._maker.lists(some, votes, max(int(n), self._top_n))
        return self._described(some, listed, listed.best)[:n]

    def rank(
        self, item_ids: Iterable[Any], user_id: Any = None, events: Events = ()
    ) -> list[Recommendation]:
        """Each of the items once, best first. Those that the run does not know come last."""
        if isinstance(item_ids, str | bytes) or not isinstance(item_ids, Iterable):
            raise InputError("item_ids must be a list of ids.")
        asked = list(islice(item_ids, MOST_RANKED + 1))
        if len(asked) > MOST_RANKED:
            raise InputError(f"A call ranks at most {MOST_RANKED:,} items.")
        numbers = list(map(self._items.number_of, asked))
        known = np.array(sorted({number for number in numbers if number is not None}), np.int32)
        some, votes = self._side(*self._given(user_id, events))
        listed = self._maker.lists(some, votes, self._top_n)
        at = Csr(np.array([0, len(known)]), known, np.ones(len(known), np.float32))
        best = topk.best(at.with_values(self._maker.scores(some, listed, at)), len(known))
        unknown = dict.fromkeys(
            i for i, number in zip(asked, numbers, strict=True) if number is None
        )
        last = [Recommendation(item_id, 0.0, None, None) for item_id in unknown]
        return self._described(some, listed, best) + last

    def _given(self, user_id: Any, events: Events) -> tuple[StoredUser | None, pa.Table]:
        stored = None if user_id is None else self._users.find(user_id)
        return stored, self._reader.table(events, self._items.number_of)

    def _side(self, stored: StoredUser | None, fresh: pa.Table) -> tuple[UserSide, Votes]:
        parameters, availability = self._parameters, self._items.rules.availability
        if (fresh["kind"].to_numpy() != RATING).any() and not parameters.with_history:
            is_plain = (fresh["kind"].to_numpy() == PURCHASE).all() and not self._facts.explicit
            parameters = replace(parameters, with_history=not is_plain)
        events = _together(stored.events, fresh) if stored else fresh
        log = log_of(events, 1, self._facts, parameters.with_history)
        if stored and not (stored.is_left_out or (len(fresh) and len(log.ratings.columns))):
            factors = stored.factors
        else:
            factors = self._folded_in(log.ratings)
        if stored is None:
            rows = UserRows(np.zeros(1, np.int32), log, factors, Trustees.nobody(1), empty(1))
            segment = availability.unknown
        else:
            trustees = voting(stored.trustees, log)
            rows = UserRows(np.array([stored.number]), log, factors, trustees, stored.excluded)
            segment = availability.segment_of(
                list(map(stored.attributes.get, availability.columns))
            )
        voters = np.unique(np.concatenate([links.columns for links in rows.trustees]))
        has_one_way = len(rows.trustees.one_way.columns) > 0
        votes = Votes.of(self._users.pairs_of(voters), parameters.scale, has_one_way)
        return user_side(rows, parameters, segment), votes

    def _folded_in(self, ratings: Csr) -> Factors:
        """The solver is given only the rows of the user's own items."""
        items = take(self._items.factors, ratings.columns)
        own = ratings._replace(columns=np.arange(len(ratings.columns), dtype=np.int32))
        return self._folding.factors(own, items, self._gram)

    def _described(self, some: UserSide, listed: Listed, best: Csr) -> list[Recommendation]:
        why, ids = self._maker.reasons(some, listed, best), self._items.ids
        return [
            Recommendation(ids[item], score, reason, None if because is None else ids[because])
            for item, score, reason, because in zip(
                best.columns.tolist(),
                best.values.tolist(),
                why["reason"].to_pylist(),
                why["because"].to_pylist(),
                strict=True,
            )
        ]


def _together(stored: pa.Table, fresh: pa.Table) -> pa.Table:
    """A fresh rating replaces a stored one, and an event that the run has already counts once."""
    if not len(fresh):
        return stored

    def keys(events: pa.Table) -> list[tuple[int, int, int]]:
        items, kinds = events["item"].to_numpy(), events["kind"].to_numpy()
        seconds = np.where(kinds == RATING, 0, whole_seconds(events["time"].to_numpy()))
        return list(zip(items.tolist(), kinds.tolist(), seconds.tolist(), strict=True))

    replaced = set(keys(fresh))
    kept = np.array([key not in replaced for key in keys(stored)], bool)
    return pa.concat_tables([stored.filter(kept), fresh])
