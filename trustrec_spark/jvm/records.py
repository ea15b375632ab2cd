"""A record is a block's value, or its message to another block, as bytes that Spark carries."""

import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

Records = Any  # only their carrier knows what they are
Task = Callable[[int, Iterator[bytes]], Iterable[bytes]]  # of a block's index and its records
RowTask = Callable[[int, Iterator[bytes]], Iterable[pa.RecordBatch]]
Free = Callable[[], None]
PART = 2**32  # a key is (part + 1) · PART + block; an RDD's partitioner reads only its lower half


class Carrier(Protocol):
    """How Spark moves and keeps records: in RDDs on a classic session, or else in DataFrames."""

    @property
    def folder(self) -> str | None:
        """Scratch space that every task can reach, if there is any."""

    def run(self, inputs: Sequence[Records], task: Task, stays: bool = False) -> Records:
        """A task's output for each block. `stays` says that it is keyed to that same block."""

    def run_on_rows(self, frame: DataFrame, task: Task) -> Records:
        """A task's output for each partition, whose rows it gets as serialised Arrow batches."""

    def shuffled(self, keyed: Records) -> tuple[Records, Free]:
        """Each record at the block that its key names."""

    def stored(
        self, keyed: Records, kept: int, sent: int, level: str
    ) -> tuple[list[Records], Free]:
        """The records of each part, computed once. Those of the last `sent` parts are shuffled."""

    def broadcast(self, value: Any, record: Callable[[], bytes]) -> tuple[Any, Free]:
        """What gives a task the value: something with a `value`, or records that hold `record`."""

    def collected(self, records: Records) -> list[bytes]:
        """The records on the driver."""

    def as_frame(self, inputs: Sequence[Records], task: RowTask, schema: StructType) -> DataFrame:
        """The rows that a task gives for each block."""


def key(block: int, part: int = 0) -> bytes:
    """What precedes a record that is to be shuffled or stored."""
    return struct.pack("!q", (part + 1) * PART + block)


def block_and_part(packed: bytes) -> tuple[int, int]:
    upper, block = divmod(struct.unpack("!q", packed)[0], PART)
    return block, upper - 1
