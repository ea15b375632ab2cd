"""Alternating least squares. The ratings stay in their blocks, and only factors and sums travel."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from trustrec_spark.blocks.exchange import (
    Routes,
    as_sent,
    concatenate,
    interleave,
    outgoing,
    routes,
    take,
    transpose,
)
from trustrec_spark.blocks.values import Block, Blocked, Level, in_one_task, unzip, zip_map
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.packing import Narrow, Packed, narrow, pack
from trustrec_spark.kernels.sparse import Csr, weighted_sums

Sums = TypeVar("Sums", bound=tuple[Any, ...])  # a named tuple of what adds up over the blocks
T = TypeVar("T")
# With more than FEW_BLOCKS, an executor has several, and one broadcast of the items' factors serves
# them all. That goes by way of the driver, so it is done for at most SHARED_ITEMS items.
FEW_BLOCKS, SHARED_ITEMS = 4, 500_000
CHECKPOINT_INTERVAL = 3  # iterations


@dataclass(frozen=True)
class Side:
    """One block's users or items."""

    is_users: bool
    ids: Array
    stored: Narrow

    @cached_property
    def ratings(self) -> Csr:
        """Its columns are row numbers in what the other side sends."""
        return self.stored.widened()


class Sides(NamedTuple):
    """The ratings by user and by item, and which rows each block needs of the others."""

    users: Blocked[Side]
    items: Blocked[Side]
    user_routes: Blocked[Routes]
    item_routes: Blocked[Routes] | None  # None where all items go to every executor


class TrustPull(NamedTuple):
    """For the regulariser: weights that sum to 1 for each truster, and whose rows go where."""

    weights: Blocked[Csr]
    routes: Blocked[Routes]


class Features(NamedTuple):
    """What is known of each row besides its ratings. Either may have no columns."""

    embedding: Array
    attributes: Array


class Given(NamedTuple):
    """What one side of a fit may be given: earlier factors to start from, and features."""

    start: Blocked[Array] | None = None
    features: Blocked[Features] | None = None


class Step(NamedTuple, Generic[Sums]):
    """What one block has in a half step."""

    side: Side
    features: Features | None
    last: Array  # its own factors
    others: Array  # the other side's messages
    neighbours: Array  # the weighted mean of what each row's trustees share, or 0
    trusting: Array  # whether a row trusts anybody
    sums: Sums  # of this side's last half step, over all blocks
    their_sums: Sums


class Half(NamedTuple, Generic[Sums]):
    """What an objective makes of one block in one half step."""

    vectors: Array
    message: Array  # what the other side needs of each row
    shared: Array  # what each row's trusters are pulled toward
    sums: Sums


class Objective(Protocol[Sums]):
    def begin(self, side: Side, features: Features | None, start: Array | None) -> Half[Sums]: ...

    def solve(self, step: Step[Sums]) -> Half[Sums]: ...


class Fit(NamedTuple, Generic[Sums]):
    """One block's factors, and the sums over all blocks."""

    users: Array
    items: Array
    user_sums: Sums
    item_sums: Sums
    errors: list[float]  # the sum `error` after each iteration, or 0 if the sums have none


class _Progress(NamedTuple, Generic[Sums]):
    """What a side knew when it began a half step. Its first block passes that on."""

    their_sums: Sums | None  # the other side's, over all blocks
    errors: list[float]  # after each half step so far


class _Message(NamedTuple, Generic[Sums]):
    """From one block after a half step, to a block of the other side."""

    rows: Packed  # those that the receiver's ratings need
    sums: Sums
    progress: _Progress[Sums] | None


class _State(NamedTuple, Generic[Sums]):
    """One side after a half step."""

    vectors: Blocked[Array]
    messages: Blocked[list[_Message[Sums]]]  # at the other side's blocks
    trustees: Blocked[Packed | None]  # the users' rows, at the blocks of those who trust them
    done: Blocked[None]  # to collect this is to run the half step


def cut_sides(ratings: Blocked[Csr], users: int, items: int) -> Sides:
    """A fit reads these in every iteration, so they are kept twice."""
    grid = ratings.grid
    shared = grid.blocks > FEW_BLOCKS and items <= SHARED_ITEMS

    def side(is_users: bool, rows: Csr, block: Block) -> tuple[Side, Array]:
        """With the ids that it needs of the other side."""
        ids = block.ids(users if is_users else items)
        if is_users and shared:
            return Side(is_users, ids, narrow(rows)), ids[:0]
        needed = np.flatnonzero(np.bincount(rows.columns))
        return Side(is_users, ids, narrow(as_sent(rows, block.count))), needed

    by_user, needed_items = unzip(zip_map(partial(side, True), ratings, grid.each()), "twice")
    columns = zip_map(partial(side, False), transpose(ratings, items), grid.each())
    by_item, needed_users = unzip(columns, "twice")
    item_routes = None if shared else routes(needed_items).cache("twice")
    return Sides(by_user, by_item, routes(needed_users).cache("twice"), item_routes)


def cut_trust(trust: Blocked[Csr]) -> TrustPull:
    blocks = trust.grid.blocks
    weights = trust.map(lambda rows: as_sent(rows, blocks).l1_normalised())
    to_trusters = routes(trust.map(lambda rows: rows.columns))
    return TrustPull(weights.cache("twice"), to_trusters.cache("twice"))


@in_one_task
def alternate(
    objective: Objective[Sums],
    sides: Sides,
    iterations: int,
    trust: TrustPull | None = None,
    of_users: Given = Given(),  # noqa: B008
    of_items: Given = Given(),  # noqa: B008
    *,
    items_first: bool = False,
) -> Blocked[Fit[Sums]]:
    """Fit an objective: in each iteration solve the users and then the items, or the reverse.

    A half step is one task for each block, and the sums travel with its messages. So the driver
    only steps in to free what a checkpoint has replaced, and to broadcast.
    """
    grid, start = sides.users.grid, sides.users.grid.mark()
    users = _Solver(objective, sides.users, sides.user_routes, of_users, trust)
    items = _Solver(objective, sides.items, sides.item_routes, of_items, None)
    first, second = (items, users) if items_first else (users, items)
    one = first.begin(None)
    other = second.begin(one)
    for iteration in range(1, iterations + 1):
        is_last = iteration == iterations
        level: Level = "once" if iteration % CHECKPOINT_INTERVAL or is_last else "checkpoint"
        one = first.solve(one, other, level)
        other = second.solve(other, one, level, with_rows=not is_last)
        if level == "checkpoint":
            other.done.collect()
            grid.release(start, keep=[*one, *other])

    def fit(of_first: Array, of_second: Array, messages: list[_Message[Sums]]) -> Fit[Sums]:
        first_sums, (second_sums, errors) = _own_sums(messages), _progress(messages)
        assert second_sums is not None
        errors = errors[3::2]  # after the two beginnings, those of the side that is solved second
        if items_first:
            return Fit(of_second, of_first, second_sums, first_sums, errors)
        return Fit(of_first, of_second, first_sums, second_sums, errors)

    return zip_map(fit, one.vectors, other.vectors, other.messages)


@dataclass(frozen=True)
class _Solver(Generic[Sums]):
    """The half steps of one side."""

    objective: Objective[Sums]
    side: Blocked[Side]
    routes: Blocked[Routes] | None  # None where its rows are broadcast
    given: Given
    trust: TrustPull | None

    def begin(self, other: _State[Sums] | None) -> _State[Sums]:
        """The side that begins first is also solved first, so nobody reads its first rows."""
        features, start = self._optional(self.given.features), self._optional(self.given.start)
        half = zip_map(self.objective.begin, self.side, features, start)
        if other is None:
            progress = half.map(lambda _: _Progress[Sums](None, []))
            return self._sent(half, progress, "once", with_rows=False)
        return self._sent(half, other.messages.map(_progress), "once", with_rows=True)

    def solve(
        self, own: _State[Sums], other: _State[Sums], level: Level, with_rows: bool = True
    ) -> _State[Sums]:
        features = self._optional(self.given.features)
        step = zip_map(_step, self.side, features, own.vectors, other.messages)
        if self.trust:
            step = zip_map(_with_trustees, step, self.trust.weights, own.trustees)
        half = step.map(self.objective.solve)
        return self._sent(half, other.messages.map(_progress), level, with_rows)

    def _sent(
        self,
        half: Blocked[Half[Sums]],
        progress: Blocked[_Progress[Sums]],
        level: Level,
        with_rows: bool,
    ) -> _State[Sums]:
        """Rows are packed on any number of blocks, so that the number changes no result."""

        def parts(
            own: Half[Sums],
            known: _Progress[Sums],
            to_others: Routes | None,
            to_trusters: Routes | None,
            block: Block,
        ) -> list[Any]:
            rows, passed_on = pack(own.message), None if block.index else known

            def message(some: Packed) -> _Message[Sums]:
                return _Message(some, own.sums, passed_on)

            no_rows = take(rows, np.zeros(0, int))
            if to_others is None:
                return [own.vectors, None, message(rows if with_rows else no_rows)]
            needed = outgoing(rows, to_others) if with_rows else [no_rows] * block.count
            found = [own.vectors, None, [message(some) for some in needed]]
            if to_trusters is not None:
                shared = rows if own.shared is own.message else pack(own.shared)
                return [*found, outgoing(shared, to_trusters)]
            return found

        grid, to_trusters = half.grid, self._optional(self.trust.routes if self.trust else None)
        every = zip_map(
            parts, half, progress, self._optional(self.routes), to_trusters, grid.each()
        )
        if self.routes is None:
            vectors, done, message = grid.store(every, 3, level)
            return _State(vectors, grid.broadcast([_as_one(message.collect())]), grid.none(), done)
        vectors, done, messages, *trusted = grid.store(every, 2, level, sent=2 if self.trust else 1)
        return _State(
            vectors, messages, trusted[0].map(concatenate) if trusted else grid.none(), done
        )

    def _optional(self, values: Blocked[T] | None) -> Blocked[T | None]:
        return values or self.side.grid.none()


def _step(
    side: Side, features: Features | None, last: Array, messages: list[_Message[Sums]]
) -> Step[Sums]:
    """A half step in which nobody trusts anybody."""
    return Step(
        side=side,
        features=features,
        last=last,
        others=concatenate([message.rows for message in messages]).unpacked(),
        neighbours=np.zeros(last.shape, np.float32),
        trusting=np.zeros(len(last), bool),
        sums=_own_sums(messages),
        their_sums=_total(messages),
    )


def _with_trustees(step: Step[Sums], weights: Csr, trusted: Packed | None) -> Step[Sums]:
    assert trusted is not None
    neighbours = weighted_sums(weights, trusted.unpacked())
    return step._replace(neighbours=neighbours, trusting=weights.sizes > 0)


def _total(messages: list[_Message[Sums]]) -> Sums:
    """The senders' sums, added up in the order of the blocks so that the result is repeatable."""
    kind: Any = type(messages[0].sums)
    return kind(*map(sum, zip(*(message.sums for message in messages), strict=True)))


def _own_sums(messages: list[_Message[Sums]]) -> Sums:
    """The receiving side's sums of its last half step, which the senders have added up."""
    progress = messages[0].progress
    assert progress is not None and progress.their_sums is not None
    return progress.their_sums


def _progress(messages: list[_Message[Sums]]) -> _Progress[Sums]:
    earlier, total = messages[0].progress, _total(messages)
    assert earlier is not None
    return _Progress(total, [*earlier.errors, getattr(total, "error", 0.0)])


def _as_one(messages: list[_Message[Sums]]) -> _Message[Sums]:
    """All blocks' messages as one, with the rows in the order of their ids."""
    rows = interleave([message.rows for message in messages])
    return _Message(rows, _total(messages), messages[0].progress)
