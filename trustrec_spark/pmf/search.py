"""The search over list settings: first trend, then the factors', then the signals' weights."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache

import numpy as np

from trustrec_spark.als.lists import USUAL_CONFIDENCE, usual_regularisation
from trustrec_spark.kernels import Array
from trustrec_spark.pmf.trial import Blend, Choice, Trial
from trustrec_spark.pmf.validation import FEWEST_USERS
from trustrec_spark.schemas import DataFacts, ModelFacts
from trustrec_spark.signals import votes

Judge = Callable[[Choice], Array]  # each user's score under a choice

NEWCOMER_SIGNALS = ("factors", "declared_trust", "reached_trust", "popularity")
SIGNALS = ("factors", *votes.VOTES, "popularity")
COSTLY = ("similar_users", "related_items")
MULTIPLES = (0, 0.125, 0.25, 0.5, 1, 2, 4)  # of the weight that puts a signal level with the others
STEPS = ({"regularisation": 1.5}, {"regularisation": 2, "confidence": 2.5})
DOUBT, WEIGHT_DOUBT = 1.0, 1.5  # standard errors by which a move must gain


def defaults(facts: DataFacts) -> Choice:
    """Where the search starts, and what data too small to tune on gets."""
    return {
        "regularisation": usual_regularisation(facts.events),
        "confidence": USUAL_CONFIDENCE,
        "trust_pull": 0.1,
        "novelty": 0.0,
        "trend": 0.0,
        "trend_days": 15.0,
        "factors": 1.0,
        "similar_users": 0.5,
        "related_items": 1.0,
        "declared_trust": 0.1,
        "reached_trust": 0.05,
        "popularity": 0.0,
        "newcomer_factors": 2.0,
        "newcomer_declared_trust": 1.0,
        "newcomer_reached_trust": 0.25,
        "newcomer_popularity": 0.05,
    }


def search(
    trials: Sequence[Trial], start: Choice, fixed: Collection[str], thrifty: bool
) -> ModelFacts:
    """Improve on `start`, but for the `fixed` names. `thrifty` is as for `_Climber.weigh`."""
    fold, climber = trials[0].validation, _Climber(start, fixed)
    factors = _pooled(trial.judge_factors for trial in trials)
    if fold.ages is not None:
        options = [(days, power) for power in (0.5, 1.0, 1.5) for days in (60.0, 15.0, 4.0)]
        climber.try_each(factors, [{"trend_days": d, "trend": p} for d, p in options])
    for multiples in STEPS:
        climber.climb(factors, multiples)
    if len(fold.trust.columns):
        climber.try_each(factors, [{"trust_pull": pull} for pull in (0.0, 1.0)])
    climber.try_each(factors, [{"novelty": power} for power in (0.05, 0.1)])

    blends = [trial.blend(climber.choice, "", SIGNALS) for trial in trials]
    climber.weigh(blends, thrifty)
    if np.count_nonzero(fold.trust.sizes[fold.users]) >= FEWEST_USERS:
        climber.weigh([t.blend(climber.choice, "newcomer_", NEWCOMER_SIGNALS) for t in trials])
    only_popular = dict.fromkeys(SIGNALS, 0.0) | {"popularity": 1.0}
    return ModelFacts(
        chosen=climber.choice,
        validation={
            "ndcg": float(blends[0].judge(climber.choice, depth=10).mean()),
            "ndcg_popular": float(blends[0].judge(only_popular, depth=10, boosted=False).mean()),
            "users": len(fold.users),
        },
    )


def _pooled(judges: Iterable[Judge]) -> Judge:
    """One judge from those of all folds, who remembers its verdicts."""
    panel = list(judges)
    verdict = cache(lambda items: np.concatenate([judge(dict(items)) for judge in panel]))
    return lambda choice: verdict(tuple(choice.items()))


class _Climber:
    """The best choice so far."""

    def __init__(self, start: Choice, fixed: Collection[str]) -> None:
        self.choice, self.fixed = dict(start), fixed

    def try_each(self, judge: Judge, moves: Iterable[Choice], doubt: float = DOUBT) -> bool:
        """Make the best of some moves if its gain is more than chance, and say whether it was."""
        moved = (self.choice | {k: v for k, v in m.items() if k not in self.fixed} for m in moves)
        tried = [(judge(choice), choice) for choice in moved if choice != self.choice]
        if not tried:
            return False
        scores, choice = max(tried, key=lambda pair: pair[0].mean())
        gains = scores - judge(self.choice)
        if gains.mean() <= doubt * gains.std() / len(gains) ** 0.5:
            return False
        self.choice = choice
        return True

    def climb(self, judge: Judge, multiples: Choice, most: int = 4) -> None:
        """Multiply some settings for as long as that gains, or else divide them."""
        for power in (1, -1):
            steps = 0
            while steps < most and self.try_each(
                judge, [{name: self.choice[name] * by**power for name, by in multiples.items()}]
            ):
                steps += 1
            if steps:
                return

    def weigh(self, blends: Sequence[Blend], thrifty: bool = False) -> None:
        """Coordinate ascent on the signals' weights, from where the main ones have equal say.

        `thrifty` drops a costly signal that gains nothing.
        """
        sizes, judge = blends[0].sizes(), _pooled(blend.judge for blend in blends)
        level = {name: next(iter(sizes.values())) / size for name, size in sizes.items()}
        costly = [name for name in COSTLY if name in sizes and name not in self.fixed]
        self.choice |= {name: level[name] for name in costly}
        for name in [*sizes] * 2:
            self.try_each(judge, [{name: level[name] * by} for by in MULTIPLES], WEIGHT_DOUBT)
        for name in costly if thrifty else ():
            if judge(self.choice | {name: 0.0}).mean() >= judge(self.choice).mean():
                self.choice[name] = 0.0
