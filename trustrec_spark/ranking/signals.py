"""A user's candidates, and every signal's value for each of them."""

from copy import copy
from typing import NamedTuple

import numpy as np

from trustrec_spark.data.activity import OWN, WEIGHTINGS, Activity
from trustrec_spark.items.catalogue import Catalogue
from trustrec_spark.kernels import Array, topk
from trustrec_spark.kernels.ranking import best_dot_products, full_lists, products_at
from trustrec_spark.kernels.signals import best_products, profile_products, weighted_products
from trustrec_spark.kernels.softmax import row_maxima, shares_of
from trustrec_spark.kernels.sparse import (
    Csr,
    concat_per_row,
    empty,
    entry_numbers,
    union,
    weighted_sums,
)
from trustrec_spark.ranking.trustees import Trustees, Votes

Signals = dict[str, Array]  # by name, a value for each candidate

# Each source gives this many candidates for every USUAL_DEPTH places in a list.
USUAL_DEPTH = 15
BY_FACTORS, BY_TABLE, BY_POPULARITY, BY_NEWNESS, OWN_ITEMS = 30, 20, 35, 25, 100
NO_CAPS = np.zeros(0, np.int32)
LATEST = 30  # of a user's events, which the tables of order are read for
USER_TERMS = 40  # the strongest in a user's items, by which candidates are sought


class Users(NamedTuple):
    """Some users, as the signals need them."""

    activity: Activity
    factors: Array
    trustees: Trustees
    barred: Csr  # items that are no candidates, ascending

    @property
    def newcomer(self) -> Array:
        return self.activity.items.sizes == 0

    def between(self, first: int, last: int) -> "Users":
        trustees = Trustees(*(rows.between(first, last) for rows in self.trustees))
        own = self.activity.between(first, last)
        return Users(own, self.factors[first:last], trustees, self.barred.between(first, last))


class Evidence:
    """What some users' own events and their trustees' say about the items."""

    def __init__(self, users: Users, items: Catalogue, votes: Votes) -> None:
        self.users, self.items, self.votes = users, items, votes
        self.weights, later = users.activity.weights(items.clock.mean_age > 0)
        self.history = users.activity.items.with_values(self.weights.sum(axis=1))
        latest = later < LATEST
        self.latest, self.latest_weights = self.history.where(latest), self.weights[latest]
        self.voters, self.vote_weights = votes.voters(users.trustees)

    def candidates(self, top_n: int = 10, again: bool = False) -> Csr:
        """The best few by each source. With `again`, the user's own items too."""
        items, users, more = self.items, self.users, max(1, top_n // USUAL_DEPTH)
        barred = concat_per_row([users.barred, users.activity.events])

        def best(weights: Csr, table: Csr, k: int = BY_TABLE) -> list[Csr]:
            if not (len(weights.columns) and len(table.columns)):
                return []
            return [best_products(weights, table, items.allowed, barred, k * more)]

        by_factors = best_dot_products(users.factors, items.searchable, barred, BY_FACTORS * more)
        nobody = empty(barred.height)
        found = [
            by_factors.where(by_factors.values > 0),
            *(
                full_lists(nobody, order, barred, items.no_groups, NO_CAPS, BY_POPULARITY * more)
                for order in items.popular_orders
            ),
            *best(self.history, items.neighbours.together),
            *best(self.history, items.neighbours.ease),
            *best(self.latest, items.neighbours.after),
            *best(self.voters, self.votes.rows),
            self._own(again),
        ]
        if items.terms:
            everything = np.ones(items.terms, bool)
            terms = best_products(self.history, items.attributes, everything, nobody, USER_TERMS)
            found += best(terms, items.by_term[0]) + best(terms, items.by_term[1], BY_NEWNESS)
        return union(found)

    def within(self, items: Catalogue, barred: Csr) -> "Evidence":
        """The same evidence, where fewer items may be candidates."""
        narrowed = copy(self)
        narrowed.items, narrowed.users = items, self.users._replace(barred=barred)
        return narrowed

    def signals(self, at: Csr, best: dict[str, Array] | None = None) -> Signals:
        """Those that the data has. The ranker takes an absent signal for 0.

        A signal's share is of each user's `best` value of it. What that lacks is taken from `at`,
        and is added to it.
        """
        maxima = {} if best is None else best

        def share(name: str, values: Array) -> Array:
            if name not in maxima:
                maxima[name] = row_maxima(at.starts, values)
            return shares_of(at.starts, values, maxima[name])

        personal = {"factors": self.by_factors(at)} | self._by_directions(at) | self._by_tables(at)
        signals = personal | {
            f"{name}_share": share(name, values) for name, values in personal.items()
        }
        signals |= {name: values[at.columns] for name, values in self.items.features.items()}
        if "popular_recent" in signals:
            signals["popular_share"] = share("popular", signals["popular_recent"])
        return signals | self._by_own_events(at) | self._of_the_user(at)

    def _own(self, again: bool) -> Csr:
        """What the user has browsed and not bought, and with `again` what they have.

        Whether somebody buys a thing again does not depend on what others think of it.
        """
        activity, barred = self.users.activity, self.users.barred
        own = activity.items
        wanted = (again | (own.values == 0)) & self.items.allowed[own.columns]
        wanted |= again & activity.bought & self.items.eligible[own.columns]
        wanted &= entry_numbers(barred, own) < 0
        strength = activity.own[:, 1:].sum(axis=1) + self.history.values
        return topk.best(own.with_values(strength).where(wanted), OWN_ITEMS)

    def by_factors(self, at: Csr) -> Array:
        return products_at(self.users.factors, self.items.factors, at)

    def _by_directions(self, at: Csr) -> Signals:
        items, found = self.items, {}
        for name, weighting in zip(WEIGHTINGS, self.weights.T, strict=True):
            if weighting.any():
                weights = self.history.with_values(
                    weighting * items.inverse_norms[self.history.columns]
                )
                products = products_at(weighted_sums(weights, items.factors), items.factors, at)
                found[f"direction_{name}"] = products * items.inverse_norms[at.columns]
        return found

    def _by_tables(self, at: Csr) -> Signals:
        items, tables, found = self.items, self.items.neighbours, {}
        whole, latest = (self.history, self.weights), (self.latest, self.latest_weights)
        for name, (rows, weights), table in (
            ("together", whole, tables.together),
            ("ease", whole, tables.ease),
            ("after", latest, tables.after),
            ("before", latest, tables.before),
        ):
            if len(table.columns):
                found[name] = weighted_products(rows, weights, table, at, items.size)
        if items.terms:
            found["attributes"] = profile_products(*whole, items.attributes, at, items.terms)
        used = np.flatnonzero(self.weights.any(axis=0))
        signals = {f"{n}_{WEIGHTINGS[k]}": v[:, k].copy() for n, v in found.items() for k in used}
        if len(self.voters.columns):
            votes = weighted_products(
                self.voters, self.vote_weights, self.votes.rows, at, items.size
            )
            signals |= {"declared": votes[:, 0].copy(), "reached": votes[:, 1].copy()}
        return signals

    def _by_own_events(self, at: Csr) -> Signals:
        activity = self.users.activity
        if not activity.own.size:
            return {}
        entry = entry_numbers(activity.items, at)
        touched = (entry >= 0).astype(np.float32)
        idle = self.items.clock.ages(activity.last)
        columns = zip(("idle", *OWN), (idle, *activity.own.T), strict=True)
        signals = {
            f"own_{name}": column[entry] * touched for name, column in columns if column.any()
        }
        days = self.history.with_values(activity.own[:, OWN.index("bought")])
        signals["own_share"] = (
            shares_of(days.starts, days.values, row_maxima(days.starts, days.values))[entry]
            * touched
        )
        return signals | {"own": touched}

    def _of_the_user(self, at: Csr) -> Signals:
        activity, clock = self.users.activity, self.items.clock
        own, trustees = activity.items, self.users.trustees
        of_user = {"user_events": own.sizes, "user_trustees": trustees.named.sizes}
        if clock.mean_age:
            of_user["user_idle"] = own.sums(self.weights[:, 2] * clock.ages(activity.last))
        if activity.own.size:
            repeated = activity.own[:, OWN.index("days_bought")] > 1
            of_user["user_repeats"] = own.sums(repeated) / (own.sizes + 3)
        signals = {name: np.repeat(v.astype(np.float32), at.sizes) for name, v in of_user.items()}
        log_popularity = self.items.log_users
        usual = own.sums(self.weights[:, 0] * log_popularity[own.columns]).astype(np.float32)
        above_usual = log_popularity[at.columns] - np.repeat(usual, at.sizes)
        return signals | {"unusual_fame": above_usual}  # stored rankers know it by this name
