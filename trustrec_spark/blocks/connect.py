"""Records carried in DataFrames, by public operations alone, which is all that Spark Connect has.

Spark cannot be told that a DataFrame's rows are at their blocks already, so each task's inputs are
shuffled to it again. That makes this carrier slower than the one of RDDs.
"""

import pickle
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

import pyarrow as pa
from pyspark import StorageLevel, TaskContext
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from trustrec_spark.jvm.records import Free, RowTask, Task, block_and_part
from trustrec_spark.jvm.types import arrow_schema

PIECE_BYTES = 2**23  # of a record in one row, far below the limits of Arrow and gRPC
_SCHEMA = "block int, part int, record long, piece int, bytes binary"
_ARROW = pa.schema(
    {"block": "int32", "part": "int32", "record": "int64", "piece": "int32", "bytes": "binary"}
)
Batches = Iterator[pa.RecordBatch]


class Enclosed(NamedTuple):
    """In place of a broadcast, a value that travels with each function that reads it."""

    value: Any


class TaskOutput(NamedTuple):
    """What a task will write for each partition of `rows`, once it is known where that is to go."""

    rows: DataFrame
    write: Callable[[Batches], Iterable[bytes]]


class FrameCarrier:
    """Records are a DataFrame of their pieces. The server frees one when nothing refers to it."""

    folder = None

    def __init__(self, spark: SparkSession, blocks: int) -> None:
        self.spark, self.blocks = spark, blocks

    def run(self, inputs: Sequence[DataFrame], task: Task, stays: bool = False) -> TaskOutput:
        return TaskOutput(self._at_their_blocks(inputs), partial(_for_each_block, task))

    def run_on_rows(self, frame: DataFrame, task: Task) -> TaskOutput:
        return TaskOutput(frame, partial(_for_partition, task, arrow_schema(frame.schema)))

    def shuffled(self, keyed: TaskOutput) -> tuple[DataFrame, Free]:
        return checkpointed(_rows(keyed, _keyed)), _nothing_to_free

    def stored(
        self, keyed: TaskOutput, kept: int, sent: int, level: str
    ) -> tuple[list[DataFrame], Free]:
        rows = checkpointed(_rows(keyed, _keyed))
        return [rows.where(f"part = {part}") for part in range(kept + sent)], _nothing_to_free

    def broadcast(self, value: Any, record: Callable[[], bytes]) -> tuple[Any, Free]:
        """A small value is enclosed. A large one is uploaded once, as a record for every block."""
        if len(whole := record()) <= PIECE_BYTES // 8:
            return Enclosed(pickle.loads(whole)[2]), _nothing_to_free
        pieces = pa.Table.from_batches(_pieces(0, 0, whole), _ARROW)
        return self._at_every_block(
            checkpointed(self.spark.createDataFrame(pieces))
        ), _nothing_to_free

    def collected(self, records: DataFrame | TaskOutput) -> list[bytes]:
        rows = _rows(records, _unkeyed) if isinstance(records, TaskOutput) else records
        by_block = _records(rows.toArrow().to_batches())
        return [record for own in by_block.values() for record in own]

    def as_frame(self, inputs: Sequence[DataFrame], task: RowTask, schema: StructType) -> DataFrame:
        return self._at_their_blocks(inputs).mapInArrow(partial(_for_each_block, task), schema)

    def _at_their_blocks(self, inputs: Sequence[DataFrame]) -> DataFrame:
        rows = reduce(DataFrame.union, inputs, self._at_every_block(None))
        return rows.repartition(self.blocks, F.get(F.lit(self._places), "block"))

    def _at_every_block(self, pieces: DataFrame | None) -> DataFrame:
        """Without `pieces`, a row that only makes sure that the block's task runs."""
        blocks = self.spark.range(self.blocks, numPartitions=1).selectExpr("int(id) AS block")
        if pieces is None:
            return blocks.selectExpr(
                "block", "0 part", "0L record", "0 piece", "binary(NULL) bytes"
            )
        return pieces.drop("block").crossJoin(F.broadcast(blocks)).select(_ARROW.names)

    @cached_property
    def _places(self) -> list[int]:
        """For each block, a number that Spark hashes to a partition of its own."""
        tried = self.spark.range(64 * self.blocks, numPartitions=1).selectExpr("int(id) AS id")
        found = tried.groupBy(F.pmod(F.hash("id"), F.lit(self.blocks))).agg(F.min("id"))
        return [place for _, place in sorted(found.collect())]


def checkpointed(frame: DataFrame) -> DataFrame:
    """The rows, computed once. Their plan is cut off, so there are two copies of them."""
    return frame.localCheckpoint(False, StorageLevel(True, True, False, True, 2))


def _nothing_to_free() -> None:
    """The server frees a DataFrame by itself."""


def _rows(output: TaskOutput, as_pieces: Callable[[Iterator[bytes]], Batches]) -> DataFrame:
    write = output.write
    return output.rows.mapInArrow(lambda batches: as_pieces(iter(write(batches))), _SCHEMA)


def _for_each_block(task: Task | RowTask, batches: Batches) -> Iterator[Any]:
    for block, records in _records(batches).items():
        yield from task(block, iter(records))


def _for_partition(task: Task, schema: pa.Schema, batches: Batches) -> Iterable[bytes]:
    context: Any = TaskContext.get()
    return task(context.partitionId(), (batch.cast(schema).serialize() for batch in batches))


def _keyed(written: Iterator[bytes]) -> Batches:
    """Keys and records come in turn."""
    for key, record in zip(written, written, strict=True):
        yield from _pieces(*block_and_part(key), record)


def _unkeyed(written: Iterator[bytes]) -> Batches:
    for record in written:
        yield from _pieces(0, 0, record)


def _pieces(block: int, part: int, record: bytes) -> Batches:
    number = secrets.randbits(63)
    for piece, start in enumerate(range(0, len(record), PIECE_BYTES)):
        row = block, part, number, piece, record[start : start + PIECE_BYTES]
        yield pa.record_batch([[value] for value in row], _ARROW)


def _records(batches: Iterable[pa.RecordBatch]) -> dict[int, list[bytes]]:
    """Each block's records, from their pieces."""
    found: dict[int, dict[int, dict[int, pa.Buffer]]] = defaultdict(lambda: defaultdict(dict))
    for batch in batches:
        for block, _, record, piece, content in zip(*batch.columns, strict=True):
            own = found[block.as_py()]
            if content.is_valid:
                own[record.as_py()][piece.as_py()] = content.as_buffer()
    return {
        block: [b"".join(pieces[n] for n in range(len(pieces))) for pieces in own.values()]
        for block, own in found.items()
    }
