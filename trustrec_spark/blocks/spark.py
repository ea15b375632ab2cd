"""The grid on Spark, where a block is a partition.

Workers hold nothing between tasks, so Spark can rebuild whatever a lost executor had.
"""

import itertools
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from trustrec_spark.blocks import steps
from trustrec_spark.blocks.connect import FrameCarrier
from trustrec_spark.blocks.spool import Spool
from trustrec_spark.blocks.steps import Call, Source
from trustrec_spark.blocks.values import A, Block, Blocked, Grid, Level, R, Shared, zip_map
from trustrec_spark.jvm import rdds
from trustrec_spark.jvm.process import is_classic
from trustrec_spark.jvm.records import Carrier, Free, Records

Writer = Callable[[Block, Any], Iterable[Any]]  # a block's output, from its value


@dataclass(eq=False)
class _Held:
    """A cache, a shuffle or a broadcast."""

    made: int
    thread: int
    nodes: Sequence[Any]
    free: Sequence[Free]


class SparkGrid(Grid):
    """With `mapped_files`, large arrays go by file in local mode; see `Spool`."""

    def __init__(self, spark: SparkSession, blocks: int, mapped_files: bool = True) -> None:
        self.spark, self.blocks, self._classic = spark, blocks, is_classic(spark)
        kind = rdds.RddCarrier if self._classic else FrameCarrier
        self.carrier: Carrier = kind(spark, blocks)
        self._folder = self.carrier.folder if mapped_files else None
        self._numbers = itertools.count(1)
        # Spark deletes what nothing refers to, so the grid itself must not keep these alive.
        self._records: WeakKeyDictionary[Source, Records] = WeakKeyDictionary()
        self._held: set[_Held] = set()

    def of(self, values: Sequence[A]) -> Blocked[A]:
        return zip_map(lambda every, block: every[block.index], self.broadcast(values), self.each())

    def each(self) -> Blocked[Block]:
        return Blocked(self, None)

    def broadcast(self, value: A) -> Shared[A]:
        tag = next(self._numbers)
        node, free = self.carrier.broadcast(value, lambda: steps.record(tag, 0, value, Spool(None)))
        if isinstance(node, DataFrame):
            self._records[source := Source(tag, False)] = node
            node = source
        self._hold([node], free)
        return Shared(self, node, value)

    def apply(self, function: Callable[..., R], given: Sequence[Blocked[Any]]) -> Blocked[R]:
        assert all(values.grid is self for values in given), "blocks of different grids"
        return Blocked(self, Call(function, [values.node for values in given]))

    def store(
        self, tuples: Blocked[Any], kept: int, level: Level, sent: int = 0
    ) -> list[Blocked[Any]]:
        nodes = [Source(next(self._numbers), shuffled=part >= kept) for part in range(kept + sent)]
        spool = self.spool()
        keyed = self.run(tuples, partial(steps.by_part, nodes, spool), stays=level != "checkpoint")
        records, free = self.carrier.stored(keyed, kept, sent, level)
        return self._sources(dict(zip(nodes, records, strict=True)), keyed, spool, free)

    def shuffle(self, outgoing: Blocked[Sequence[A]]) -> Blocked[list[A]]:
        return self.receive(
            lambda *label: self.run(outgoing, partial(steps.for_every_block, *label))
        )

    def receive(self, send: Callable[[int, Spool], Records]) -> Blocked[list[Any]]:
        """The values in the keyed records that `send` writes with a given tag and spool."""
        tag, spool = next(self._numbers), self.spool()
        keyed = send(tag, spool)
        records, free = self.carrier.shuffled(keyed)
        return self._sources({Source(tag, shuffled=True): records}, keyed, spool, free)[0]

    def collect(self, values: Blocked[A]) -> list[A]:
        if isinstance(values.node, Source) and not values.node.shuffled:
            records = self._records[values.node]
        else:
            records = self.run(values, steps.for_the_driver)
        found = map(pickle.loads, self.carrier.collected(records))
        return [value for _, _, value in sorted(found, key=lambda record: record[1])]

    def run(self, values: Blocked[Any], write: Writer, stays: bool = False) -> Records:
        """One task for each block, which is sent only the values that `values` is made from."""
        task = partial(_task, values.node, write, self.blocks)
        return self.carrier.run(self._inputs(values), task, stays)

    def as_frame(self, values: Blocked[Any], write: Writer, schema: StructType) -> DataFrame:
        """As `run`, where `write` gives Arrow batches."""
        task = partial(_task, values.node, write, self.blocks)
        return self.carrier.as_frame(self._inputs(values), task, schema)

    def mark(self) -> int:
        return next(self._numbers)

    def release(self, since: int, keep: Sequence[Blocked[Any] | None] = ()) -> None:
        thread = threading.get_ident()
        self._free([h for h in list(self._held) if h.made > since and h.thread == thread], keep)

    def release_all(self, keep: Sequence[Blocked[Any] | None] = ()) -> None:
        """As `release`, whenever and by whichever thread they were made."""
        self._free(list(self._held), keep)

    def disown(self, values: Blocked[Any]) -> None:
        """Never release what `values` reads. Spark frees it once nothing refers to it."""
        read = set(map(id, steps.leaves(values.node)))
        self._held -= {held for held in list(self._held) if read & set(map(id, held.nodes))}

    def spool(self) -> Spool:
        return Spool(self._folder)

    def _inputs(self, values: Blocked[Any]) -> list[Records]:
        read = (leaf for leaf in steps.leaves(values.node) if isinstance(leaf, Source))
        return [self._records[source] for source in read]

    def _sources(
        self, records: dict[Source, Records], written: Records, spool: Spool, free: Free
    ) -> list[Blocked[Any]]:
        nodes = list(records)
        self._records.update(records)
        self._hold(nodes, free, spool.clear)
        if spool.folder:
            rdds.delete_with(self.spark.sparkContext, written.rdd(), spool.folder)
        return [Blocked(self, node) for node in nodes]

    def _hold(self, nodes: Sequence[Any], *free: Free) -> None:
        if self._classic:  # on Spark Connect, to hold them is what would keep them
            self._held.add(_Held(self.mark(), threading.get_ident(), nodes, free))

    def _free(self, candidates: list[_Held], keep: Sequence[Blocked[Any] | None]) -> None:
        read = {id(leaf) for values in keep if values for leaf in steps.leaves(values.node)}
        for held in candidates:
            if read.isdisjoint(map(id, held.nodes)):
                self._held.discard(held)
                for free in held.free:
                    free()


def _task(
    node: steps.Node, write: Writer, blocks: int, index: int, records: Iterator[bytes]
) -> Iterable[Any]:
    block = Block(index, blocks)
    return write(block, steps.evaluate(node, block, records))
