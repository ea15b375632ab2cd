"""The search over list settings: first trend, then the factors', then the signals' weights."""

from collections.abc import Callable, Collection, Iterable

from trustrec_spark.kernels import Array
from trustrec_spark.als.lists import USUAL_CONFIDENCE, usual_regularisation
from trustrec_spark.pmf.trial import Blend, Choice, Trial
from trustrec_spark.pmf.validation import FEWEST_USERS, Validation
from trustrec_spark.schemas import DataFacts, ModelFacts
from trustrec_spark.signals import votes

Judge = Callable[[Choice], Array]  # each user's score under a choice

NEWCOMER_SIGNALS = ("factors", "declared_trust", "reached_trust", "popularity")
SIGNALS = ("factors", *votes.VOTES, "popularity")
COSTLY = ("similar_users", "related_items")
MULTIPLES = (0, 0.125, 0.25, 0.5, 1, 2, 4)  # of the weight that puts a signal level with the others
DOUBT = 0.5  # standard errors by which a move must gain


def defaults(facts: DataFacts) -> Choice:
    """Where the search starts, and what data too small to tune on gets."""
    return {
        "regularisation": usual_regularisation(facts.events),
        "confidence": USUAL_CONFIDENCE,
        "trust_pull": 0.1,
        "trend": 0.0,
        "trend_days": 15.0,
        "related_regularisation": 200.0,
        "factors": 1.0,
        "similar_users": 0.5,
        "related_items": 0.5,
        "declared_trust": 0.1,
        "reached_trust": 0.05,
        "popularity": 0.0,
        "newcomer_factors": 2.0,
        "newcomer_declared_trust": 1.0,
        "newcomer_reached_trust": 0.25,
        "newcomer_popularity": 0.05,
    }


def search(
    validation: Validation, rank: int, limit: int | None, start: Choice, fixed: Collection[str]
) -> ModelFacts:
    """Improve on `start`, leaving the `fixed` names alone. `limit` is `network.max_raters`."""
    trial, climber = Trial(validation, rank, limit), _Climber(start, fixed)
    if validation.ages is not None:
        options = [(days, power) for power in (0.5, 1.0, 1.5) for days in (60.0, 15.0, 4.0)]
        climber.try_each(trial.judge_factors, [{"trend_days": d, "trend": p} for d, p in options])
    for multiples in ({"regularisation": 1.7}, {"regularisation": 2.0, "confidence": 2.5}):
        climber.climb(trial.judge_factors, multiples)
    if len(validation.trust.columns):
        climber.try_each(trial.judge_factors, [{"trust_pull": pull} for pull in (0.0, 1.0)])
    if start["related_items"] > 0:
        climber.climb(trial.judge_related, {"related_regularisation": 3.0}, most=1)

    blend = trial.blend(climber.choice, "", SIGNALS)
    climber.weigh(blend)
    newcomers = trial.blend(climber.choice, "newcomer_", NEWCOMER_SIGNALS)
    if newcomers.judged.sum() >= FEWEST_USERS:
        climber.weigh(newcomers)
    only_popular = dict.fromkeys(SIGNALS, 0.0) | {"popularity": 1.0}
    return ModelFacts(
        chosen=climber.choice,
        validation={
            "ndcg": float(blend.judge(climber.choice, depth=10).mean()),
            "ndcg_popular": float(blend.judge(only_popular, depth=10, trend=False).mean()),
            "users": len(validation.users),
        },
    )


class _Climber:
    """The best choice so far."""

    def __init__(self, start: Choice, fixed: Collection[str]) -> None:
        self.choice, self.fixed = dict(start), fixed

    def try_each(self, judge: Judge, moves: Iterable[Choice]) -> bool:
        """Make the best of some moves if its gain is more than chance, and say whether it was."""
        moved = (self.choice | {k: v for k, v in m.items() if k not in self.fixed} for m in moves)
        tried = [(judge(choice), choice) for choice in moved if choice != self.choice]
        if not tried:
            return False
        scores, choice = max(tried, key=lambda pair: pair[0].mean())
        gains = scores - judge(self.choice)
        if gains.mean() <= DOUBT * gains.std() / len(gains) ** 0.5:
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

    def weigh(self, blend: Blend) -> None:
        """Coordinate ascent on the signals' weights."""
        sizes = blend.sizes()
        level = next(iter(sizes.values()), 1.0)
        for name in [*sizes] * 2:
            self.try_each(blend.judge, [{name: level / sizes[name] * by} for by in MULTIPLES])
        # A signal that gains nothing is not worth its time.
        for name in [n for n in COSTLY if n in sizes and n not in self.fixed]:
            if blend.judge(self.choice | {name: 0.0}).mean() >= blend.judge(self.choice).mean():
                self.choice[name] = 0.0
