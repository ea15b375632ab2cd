"""What one Spark task does for one block: read its records, call a chain of functions, write."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pyspark import Broadcast

from trustrec_spark.blocks.connect import Enclosed
from trustrec_spark.blocks.spool import Spool
from trustrec_spark.blocks.values import Block
from trustrec_spark.jvm.records import key


@dataclass(eq=False)
class Source:
    """Values that Spark holds: one for each block or, after a shuffle, one from each sender."""

    tag: int  # that its records carry
    shuffled: bool


@dataclass(eq=False)
class Call:
    function: Callable[..., Any]
    arguments: list["Node"]


Node = Source | Call | Broadcast | Enclosed | None  # None stands for the Block itself


def leaves(node: Node) -> list[Source | Broadcast]:
    """What a node reads, once each."""
    found, waiting = {}, [node]
    while waiting:
        if id(node := waiting.pop()) not in found:
            found[id(node)] = node
            waiting += node.arguments if isinstance(node, Call) else []
    return [leaf for leaf in found.values() if isinstance(leaf, Source | Broadcast)]


def evaluate(node: Node, block: Block, records: Iterable[bytes]) -> Any:
    received: dict[int, dict[Any, Any]] = defaultdict(dict)
    for tag, sender, value in map(pickle.loads, records):
        received[tag][sender] = value
    known: dict[int, Any] = {}

    def value_of(node: Node) -> Any:
        if isinstance(node, Source):
            values = [received[node.tag][sender] for sender in sorted(received[node.tag])]
            return values if node.shuffled else values[0]
        if isinstance(node, Call):
            if id(node) not in known:
                known[id(node)] = node.function(*map(value_of, node.arguments))
            return known[id(node)]
        return block if node is None else node.value

    try:
        return value_of(node)
    finally:  # `value_of` refers to itself, so these would wait for the garbage collector
        received.clear()
        known.clear()


def record(tag: int, sender: Any, value: Any, spool: Spool) -> bytes:
    return pickle.dumps((tag, sender, spool.park(value)), 5)


def for_every_block(
    tag: int, spool: Spool, block: Block, values: Iterable[Any], part: int = 0
) -> Iterator[bytes]:
    for receiver, value in zip(range(block.count), values, strict=True):
        yield key(receiver, part)
        yield record(tag, block.index, value, spool)


def by_part(
    parts: list[Source], spool: Spool, block: Block, values: Iterable[Any]
) -> Iterator[bytes]:
    for part, (source, value) in enumerate(zip(parts, values, strict=True)):
        if source.shuffled:
            yield from for_every_block(source.tag, spool, block, value, part)
        else:
            yield key(block.index, part)
            yield record(source.tag, block.index, value, spool)


def for_the_driver(block: Block, value: Any) -> Iterator[bytes]:
    yield record(0, block.index, value, Spool(None))
