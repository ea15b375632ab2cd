"""Every call by which the block layer goes past PySpark's public API. Check these on a new Spark.

Here records are a JVM RDD of byte arrays with one partition for each block. PySpark's own RDD
methods would pickle the bytes again, and start a Python worker where the JVM can work alone.
"""

import gc
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial, reduce
from pathlib import Path
from typing import Any, TypeVar
from zipimport import zipimporter

import pyarrow as pa
from pyspark import RDD, Broadcast, SparkContext, SparkFiles, StorageLevel
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from trustrec_spark.jvm.records import PART, Free, Records, RowTask, Task, key

R = TypeVar("R")
_NUMBER = struct.Struct("!i")  # shorter than any other record


class RddCarrier:
    """The `Carrier` of a classic session."""

    def __init__(self, spark: SparkSession, blocks: int) -> None:
        self.spark: Any = spark
        self.context: Any = spark.sparkContext
        self._jvm_class = cache(partial(getattr, self.context._jvm))  # a look-up is a slow call
        self.blocks, self._local = blocks, str(self.context.master).partition("[")[0] == "local"

    @property
    def folder(self) -> str | None:
        """Beside Spark's own scratch files, which it deletes when it stops."""
        return SparkFiles.getRootDirectory() if self._local else None

    def run(self, inputs: Sequence[Records], task: Task, stays: bool = False) -> Records:
        united = _united(inputs or [self._no_records])
        rdd: Any = self._python(united).mapPartitionsWithIndex(partial(_started, task), stays)
        rdd._bypass_serializer = True
        return rdd._jrdd

    def run_on_rows(self, frame: DataFrame, task: Task) -> Records:
        return self.run([frame._jdf.toArrowBatchRdd().toJavaRDD()], task)

    def shuffled(self, keyed: Records) -> tuple[Records, Free]:
        pairs = self._pairs(keyed, partitioned=True)
        return self._jvm_class("PythonRDD").valueOfPair(pairs), partial(self._delete_shuffle, pairs)

    def stored(
        self, keyed: Records, kept: int, sent: int, level: str
    ) -> tuple[list[Records], Free]:
        """A checkpoint takes the records through a shuffle to their own block.

        Behind that a task needs no lineage. The driver still has it, in case all copies are lost.
        """
        checkpoint, copies = level == "checkpoint", 1 if level == "once" or self._local else 2
        pairs = self._pairs(keyed, partitioned=checkpoint)
        storage = StorageLevel(True, True, False, True, copies)
        pairs.persist(self.context._getJavaStorageLevel(storage))

        numbers = range(1, kept + sent + 1)
        parts = [pairs.filterByRange(n * PART, (n + 1) * PART - 1) for n in numbers]
        if checkpoint:
            shuffles = [pairs]
        else:
            parts[kept:] = shuffles = [self._shuffled_again(part) for part in parts[kept:]]

        def free() -> None:
            pairs.unpersist(False)
            for shuffle in shuffles:
                self._delete_shuffle(shuffle)

        return [self._jvm_class("PythonRDD").valueOfPair(part) for part in parts], free

    def broadcast(self, value: Any, record: Callable[[], bytes]) -> tuple[Broadcast, Free]:
        shared = broadcast(self.context, value)
        return shared, shared.unpersist

    def collected(self, records: Records) -> list[bytes]:
        return self._python(records).collect()

    def as_frame(self, inputs: Sequence[Records], task: RowTask, schema: StructType) -> DataFrame:
        """The records become a column of bytes, and the task runs in `mapInArrow` on that."""
        records = _united([self._block_numbers, *inputs]).rdd()
        as_bytes = self._jvm_class("org.apache.spark.sql.Encoders").BINARY()
        column = self.spark._jsparkSession.createDataset(records, as_bytes).toDF()
        return DataFrame(column, self.spark).mapInArrow(partial(_on_column, task), schema)

    @cached_property
    def _no_records(self) -> Records:
        return self.shuffled(self.context._jsc.emptyRDD())[0]

    @cached_property
    def _block_numbers(self) -> Records:
        """A record at each block that holds its index, which `mapInArrow` would not tell a task."""
        keyed = [part for block in range(self.blocks) for part in (key(block), _NUMBER.pack(block))]
        return self.shuffled(self.context._jsc.parallelize(keyed, 1))[0]

    def _python(self, records: Records) -> RDD:
        return RDD(records, self.context, NoOpSerializer())

    def _pairs(self, keyed: Records, partitioned: bool) -> Any:
        pairs = self._jvm_class("PairwiseRDD")(keyed.rdd()).asJavaPairRDD()
        return pairs.partitionBy(self._partitioner) if partitioned else pairs

    def _shuffled_again(self, pairs: Any) -> Any:
        """`partitionBy` would do nothing, since Spark was told that all records stay in place."""
        key, value = pairs.kClassTag(), pairs.vClassTag()
        rdd = self._jvm_class("org.apache.spark.rdd.ShuffledRDD")(
            pairs.rdd(), self._partitioner, key, value, value
        )
        return self._jvm_class("JavaPairRDD")(rdd, key, value)

    @cached_property
    def _partitioner(self) -> Any:
        return self._jvm_class("PythonPartitioner")(self.blocks, 0)

    def _delete_shuffle(self, pairs: Any) -> None:
        cleaner = self.context._jsc.sc().cleaner()
        if cleaner.isDefined():
            cleaner.get().doCleanupShuffle(pairs.rdd().dependencies().head().shuffleId(), False)


def over_rdd(frame: DataFrame) -> DataFrame:
    """A DataFrame over the RDD that computes `frame`."""
    spark, planned = frame.sparkSession, frame._jdf
    rows = planned.queryExecution().toRdd()
    return DataFrame(
        spark._jsparkSession.internalCreateDataFrame(rows, planned.schema(), False), spark
    )


def broadcast(context: SparkContext, value: Any) -> Broadcast:
    """A broadcast whose file on the driver goes with it. PySpark would keep that until it stops."""
    shared: Any = context.broadcast(value)
    delete_with(context, shared._jbroadcast, Path(shared._path))
    return shared


def delete_with(context: Any, owner: Any, path: Path) -> None:
    """Like a shuffle, the path is deleted once nothing refers to its owner, a JVM object."""
    force = getattr(context._jvm, "org.apache.commons.io.FileDeleteStrategy").FORCE
    cleaner = getattr(context._jvm, "org.apache.commons.io.FileCleaner")
    cleaner.track(str(path), owner, force)


def _united(inputs: Sequence[Records]) -> Records:
    """RDDs with one partitioner are united partition by partition, with no shuffle."""
    return reduce(lambda left, right: left.union(right), inputs)


def _on_column(task: RowTask, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    records = [cell.as_buffer() for batch in batches for cell in batch.column(0)]
    (number,) = (record for record in records if record.size == _NUMBER.size)
    others = (record for record in records if record.size != _NUMBER.size)
    yield from _started(task, _NUMBER.unpack(number)[0], others)


_frozen_modules = 0


def _started(task: Callable[[int, Iterator[bytes]], R], block: int, records: Iterator[bytes]) -> R:
    """Spares a reused Python worker two costs of every task, which can exceed the task's own.

    Spark collects garbage after each task, which need not visit the libraries' own objects. And
    older versions have each cached importer of a zip on the path read that zip's directory again.
    """
    global _frozen_modules
    if len(sys.modules) > _frozen_modules:
        _frozen_modules = len(sys.modules)
        gc.freeze()
        for path, importer in list(sys.path_importer_cache.items()):
            if isinstance(importer, zipimporter):
                del sys.path_importer_cache[path]
    return task(block, records)
