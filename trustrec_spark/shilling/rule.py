"""The default rule, as a program on blocks of users.

1. Measure the signs that each account bears.
2. Find the surges: items that owe their audience to the bearers of one sign.
3. Judge each surge's raters again, by their other items alone. Only that can flag an account.
4. Cap the surges that are large, or whose raters look scripted or copied.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from trustrec_spark.blocks.exchange import all_sum, concatenate, take
from trustrec_spark.blocks.frames import Columns
from trustrec_spark.blocks.values import Block, Blocked, in_one_task, zip_map
from trustrec_spark.kernels import Array, hash_random
from trustrec_spark.kernels.sparse import Csr, entry_numbers
from trustrec_spark.schemas import DataFacts
from trustrec_spark.shilling import caps, copies, cover, even, findings, scripts, signs, surges
from trustrec_spark.shilling.findings import Flags
from trustrec_spark.shilling.scripts import ProfileSample, ScriptModel
from trustrec_spark.shilling.signs import ProfileEvidence
from trustrec_spark.shilling.surges import Surges
from trustrec_spark.shilling.verdict import TO_ACCUSE, Verdict


class Accounts(NamedTuple):
    """What the rule knows of one block's users."""

    ratings: Csr
    times: Array  # of each rating; empty for undated data
    paid: Csr  # the items that they bought
    links: Csr  # whom they trust
    fake: Array  # whether the moderator has labelled them so


class _Census(NamedTuple):
    """What is counted once over all users. Accounts without events count for nothing."""

    facts: DataFacts
    item_events: Array
    active_users: int

    @property
    def chance(self) -> float:
        """The best log likelihood that chance gives, in as many tries as there are items."""
        return float(np.log(np.count_nonzero(self.item_events) or 1))


class _Suspects(NamedTuple):
    found: Surges
    raters: Blocked[Csr]
    has_sign: Blocked[Array]  # user × sign
    evenly: Blocked[Array]  # the members of a spike of even draws

    def of(self, surging: Array) -> Blocked[Array]:
        """Whether each user is in one of the marked surges, or in the spike."""
        theirs = self.raters.map(lambda own: own.sums(surging[own.columns]) > 0)
        return zip_map(np.logical_or, theirs, self.evenly)


class _Judgement(NamedTuple):
    """What the second look found."""

    found: Surges
    verdict: Verdict
    evidence: Blocked[ProfileEvidence]


@in_one_task
def judge(
    accounts: Blocked[Accounts], facts: DataFacts, released: Sequence[int] = ()
) -> Blocked[Columns]:
    """Each user's `findings` and `suspicion`. The `released` items are overlooked."""
    grid, items = accounts.grid, facts.items
    ratings, times = accounts.map(lambda own: own.ratings), accounts.map(lambda own: own.times)
    census = _census(ratings, facts)
    nobody = ratings.map(lambda rows: np.zeros(rows.height, bool))
    model, first = _weigh(ratings, nobody, nobody, census)
    trusted = _trusted_by(accounts, nobody.map(np.logical_not)) if facts.links else nobody
    has_sign = zip_map(signs.signs, ratings, times, first, trusted)
    banded = ratings.map(partial(surges.banded, facts=facts))
    tallies = zip_map(partial(surges.tally, items=items), banded, has_sign)
    tally = all_sum(tallies, 4 * items * surges.BANDS * (len(signs.WORDS) + 1))
    tally[list(released)] = 0
    found = surges.find(tally, census.chance)
    spike = even.spike(ratings, grid.broadcast(census.item_events), census.chance + TO_ACCUSE)
    columns = nobody.map(lambda own: findings.nothing(len(own)))
    if len(found.items) or spike:
        raters = zip_map(partial(found.raters, items=items), banded, has_sign).cache()
        suspects = _Suspects(found, raters, has_sign, spike or nobody)
        judgement = _second_look(suspects, ratings, census, model)
        columns = _act(accounts, suspects, judgement, census)
    return zip_map(lambda own, seen: {**own, "suspicion": expit(seen.odds[:, 0])}, columns, first)


def _census(ratings: Blocked[Csr], facts: DataFacts) -> _Census:
    def count(rows: Csr) -> Array:
        return np.append(np.bincount(rows.columns, None, facts.items), np.count_nonzero(rows.sizes))

    counts = all_sum(ratings.map(count), 8 * facts.items)
    return _Census(facts, counts[:-1], max(int(counts[-1]), 1))


def _trusted_by(accounts: Blocked[Accounts], trusters: Blocked[Array]) -> Blocked[Array]:
    """A user who is labelled fake vouches for nobody."""
    genuine = zip_map(lambda own, marked: marked & ~own.fake, accounts, trusters)
    return signs.trusted_by(accounts.map(lambda own: own.links), genuine)


def _second_look(
    suspects: _Suspects, ratings: Blocked[Csr], census: _Census, model: ScriptModel
) -> _Judgement:
    """Judge the raters of each surge by their cover: the items that they do not all share."""
    found, raters = suspects.found, suspects.raters
    covered, set_aside = cover.of_groups(found.items, raters, ratings, census.item_events)
    kept = ratings.grid.broadcast(~set_aside)
    covers = zip_map(lambda rows, wanted: rows.where(wanted[rows.columns]), ratings, kept)
    of_covers = census._replace(item_events=census.item_events * ~set_aside)

    def weigh_again(surging: Array) -> Blocked[ProfileEvidence]:
        lookalikes = suspects.of(found.signs[:, signs.COPIED])
        return _weigh(covers, suspects.of(surging), lookalikes, of_covers, model)[1]

    def decide(earlier: Verdict, evidence: Blocked[ProfileEvidence], judged: Array) -> Verdict:
        histograms = zip_map(earlier.histograms, raters, evidence).reduce()
        return Verdict.fit(histograms, judged, census.chance)

    def with_own_cover(earlier: Verdict, evidence: Blocked[ProfileEvidence]) -> Array:
        """The surges to judge again. A group may owe its cover to the real users counted in it."""
        fakes = zip_map(Csr.with_values, raters, zip_map(earlier.made, raters, evidence))
        still_covered = cover.of_groups(found.items, fakes, ratings, census.item_events)[0]
        return covered & (still_covered | ~earlier.attacks)

    evidence = weigh_again(covered)
    verdict = decide(Verdict.of_nobody(len(covered)), evidence, covered)
    if verdict.attacks.any() or verdict.doubted.sum() > 1:
        # An attack's cover items surge too, so its fakes are now left out of the weaker surges.
        verdict = decide(verdict, evidence, with_own_cover(verdict, evidence))
        # Without the raters of every surge, the classifier may lack a whole kind of real user. So
        # it learns once more, from all but the raters of the attacks and of the strongest surge.
        evidence = weigh_again(verdict.attacks | (verdict.gain == verdict.gain.max(initial=0)))
        verdict = decide(verdict, evidence, verdict.doubted)
    cleared = covered[:, None] & np.isin(np.arange(len(signs.WORDS)), signs.OF_TASTE)
    return _Judgement(found._replace(large=found.large & ~cleared), verdict, evidence)


def _act(
    accounts: Blocked[Accounts], suspects: _Suspects, judgement: _Judgement, census: _Census
) -> Blocked[Columns]:
    """Flag the fakes whom no established user trusts, and cap the large and doubted surges."""
    (found, verdict, evidence), blocks = judgement, accounts.grid.each()
    is_capped = verdict.doubted | found.large.any(axis=1)
    established = zip_map(
        lambda own, attacking: (own.ratings.sizes > signs.SHORT) & ~attacking,
        accounts,
        suspects.of(verdict.attacks),
    )

    def flag(raters: Csr, seen: ProfileEvidence, evenly: Array, spared: Array) -> Flags:
        attack = np.where(spared, -1, verdict.first_attack(raters, seen))
        return Flags((attack >= 0) | (evenly & (seen.odds[:, 0] > 0) & ~spared), attack)

    def item_events(
        own: Accounts,
        raters: Csr,
        has_sign: Array,
        seen: ProfileEvidence,
        regular: Array,
        flags: Flags,
        block: Block,
    ) -> caps.ItemEvents:
        wanted = np.isin(own.ratings.columns, found.items[is_capped])
        events, began = own.ratings.where(wanted), (census.facts.time_range or (0, 0))[0]
        users, bands = events.row_of_entry, surges.banded(events, census.facts).values
        raters = raters.where(is_capped[raters.columns])
        surge, large = raters.columns, np.zeros((len(users), len(signs.WORDS)), bool)
        event = entry_numbers(events, raters._replace(columns=found.items[surge].astype(np.int32)))
        np.logical_or.at(large, event, has_sign[raters.row_of_entry] & found.large[surge])
        doubted = (verdict.doubted[surge] & (raters.values > 0)) | verdict.made(raters, seen)
        return caps.ItemEvents(
            user=users * block.count + block.index,
            item=events.columns,
            time=(own.times[wanted] - began).clip(0) if len(own.times) else np.zeros_like(users),
            dislike=np.isin(bands, (surges.BOTTOM, surges.LOW)),
            paid=entry_numbers(own.paid, events) >= 0,
            signs=large,
            doubted=np.bincount(event[doubted], minlength=len(users)) > 0,
            established=regular[users],
            flagged=(flags.flagged | own.fake)[users],
        )

    spared = _trusted_by(accounts, established)
    flags = zip_map(flag, suspects.raters, evidence, suspects.evenly, spared)
    events = zip_map(
        item_events,
        accounts,
        suspects.raters,
        suspects.has_sign,
        evidence,
        established,
        flags,
        blocks,
    )
    capped = caps.cap(events, _unnoticed(found, census.facts.items), census.chance)
    return zip_map(partial(findings.columns, found, verdict), flags, capped, blocks)


def _unnoticed(found: Surges, items: int) -> Array:
    """Item × sign. Of an item's surges in several bands of ratings, the smallest limit holds."""
    limits = np.full((items, len(signs.WORDS)), np.inf, np.float32)
    np.minimum.at(limits, found.items, found.unnoticed)
    return limits


def _weigh(
    profiles: Blocked[Csr],
    suspects: Blocked[Array],
    lookalikes: Blocked[Array],
    census: _Census,
    earlier: ScriptModel | None = None,
) -> tuple[ScriptModel, Blocked[ProfileEvidence]]:
    """What is learned from a bounded sample of the profiles, and the evidence in each.

    After an `earlier` model, only the `suspects` are weighed, and they are no examples of people.
    To resemble one of the `lookalikes` is not to be a copy: a club's members resemble each other.
    """
    grid, again = profiles.grid, earlier is not None
    facts, counts, active_users = census
    share = 1 / max(active_users / scripts.SAMPLE_USERS, facts.events / scripts.SAMPLE_EVENTS, 1)

    def sample(rows: Csr, suspected: Array, block: Block) -> ProfileSample:
        users = block.ids(facts.users)
        drawn = np.flatnonzero((hash_random.uniform(users, stream=2) < share) & (rows.sizes > 0))
        return ProfileSample(users[drawn], scripts.thinned(rows.take(drawn)), suspected[drawn])

    def weigh(
        rows: Csr, suspected: Array, learned: ScriptModel, copied: Array, block: Block
    ) -> ProfileEvidence:
        rows = scripts.thinned(rows.where(suspected[rows.row_of_entry]) if again else rows)
        odds = learned.log_odds(rows, block.ids(facts.users))
        return ProfileEvidence(
            np.column_stack([odds, copied]), learned.unusual(rows, odds), rows.sizes > 0
        )

    drawn = concatenate(zip_map(sample, profiles, suspects, grid.each()).collect())
    drawn = take(drawn, np.argsort(hash_random.hashes(drawn.users, stream=2)))
    model = scripts.learn(drawn, counts, earlier)
    rarity = grid.broadcast(copies.Rarity.of(counts, active_users, facts.explicit))
    copied = copies.log_odds(profiles, lookalikes, rarity)
    evidence = zip_map(weigh, profiles, suspects, grid.broadcast(model), copied, grid.each())
    return model, evidence.cache()
