"""Every call by which the block layer goes past PySpark's public API. Check these on a new Spark.

A `Records` is a JVM RDD of byte arrays with one partition for each block. PySpark's own RDD methods
would pickle the bytes again, and start a Python worker where the JVM can do the work alone.
"""

import gc
import struct
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from zipimport import zipimporter

from pyspark import RDD, Broadcast, SparkContext, StorageLevel
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType, _parse_datatype_string

Records = Any
Task = Callable[[int, Iterator[bytes]], Iterable[bytes]]  # of a block's index and its records
PART = 2**32  # a key is (part + 1) · PART + block; the partitioner reads only its lower half


def key(block: int, part: int = 0) -> bytes:
    """What precedes a record that is to be shuffled or stored."""
    return struct.pack("!q", (part + 1) * PART + block)


def run(
    context: SparkContext, inputs: Sequence[Records], task: Task, stays: bool = False
) -> Records:
    """The output of a Python task over each block's records in all `inputs`.

    RDDs with one partitioner are united partition by partition, with no shuffle. `stays` says
    that the output keeps that partitioner.
    """
    united = inputs[0]
    for records in inputs[1:]:
        united = united.union(records)
    rdd: Any = _python(context, united).mapPartitionsWithIndex(partial(_started, task), stays)
    rdd._bypass_serializer = True
    return rdd._jrdd


def shuffled(context: Any, keyed: Records, blocks: int) -> tuple[Records, Callable[[], None]]:
    """Each record at the block that its key names, and what deletes the shuffle's files."""
    pairs = _pairs(context, keyed).partitionBy(context._jvm.PythonPartitioner(blocks, 0))
    return context._jvm.PythonRDD.valueOfPair(pairs), partial(_delete_shuffle, context, pairs)


def stored(
    context: Any, keyed: Records, blocks: int, parts: int, checkpoint: bool, copies: int
) -> tuple[list[Records], Callable[[], None]]:
    """The records of each part, cached in that many copies, and what frees them.

    A checkpoint takes the records through a shuffle to their own block, behind which a task
    needs no lineage. The driver still has it, for the day that all copies are lost.
    """
    pairs = _pairs(context, keyed)
    if checkpoint:
        pairs = pairs.partitionBy(context._jvm.PythonPartitioner(blocks, 0))
    pairs.persist(context._getJavaStorageLevel(StorageLevel(True, True, False, True, copies)))

    def free() -> None:
        pairs.unpersist(False)
        if checkpoint:
            _delete_shuffle(context, pairs)

    ranges = (pairs.filterByRange(n * PART, (n + 1) * PART - 1) for n in range(1, parts + 1))
    return [context._jvm.PythonRDD.valueOfPair(part) for part in ranges], free


def nothing(context: Any) -> Records:
    return context._jsc.emptyRDD()


def collected(context: SparkContext, records: Records) -> list[bytes]:
    return _python(context, records).collect()


def arrow_batches(frame: DataFrame) -> Records:
    """A DataFrame's rows as serialised Arrow batches, without their schema."""
    return frame._jdf.toArrowBatchRdd().toJavaRDD()


def from_arrow_batches(spark: Any, batches: Records, schema: StructType) -> DataFrame:
    """The reverse. SparkR's helper does it in the JVM; PySpark's would need a second worker."""
    session, helpers = spark._jsparkSession, spark._jvm.org.apache.spark.sql.api.r.SQLUtils
    rows = helpers.toDataFrame(batches, session.parseDataType(schema.json()), session)
    return DataFrame(rows, spark)


def without_plan(frame: DataFrame) -> DataFrame:
    """A DataFrame over the RDD that computes `frame`, which later queries do not plan again."""
    spark, planned = frame.sparkSession, frame._jdf
    rows = planned.queryExecution().toRdd()
    return DataFrame(
        spark._jsparkSession.internalCreateDataFrame(rows, planned.schema(), False), spark
    )


def parsed(schema: str) -> StructType:
    struct_type = _parse_datatype_string(schema)
    assert isinstance(struct_type, StructType)
    return struct_type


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


def _python(context: SparkContext, records: Records) -> RDD:
    return RDD(records, context, NoOpSerializer())


def _pairs(context: Any, keyed: Records) -> Any:
    return context._jvm.PairwiseRDD(keyed.rdd()).asJavaPairRDD()


def _delete_shuffle(context: Any, pairs: Any) -> None:
    cleaner = context._jsc.sc().cleaner()
    if cleaner.isDefined():
        cleaner.get().doCleanupShuffle(pairs.rdd().dependencies().head().shuffleId(), False)


_frozen_modules = 0


def _started(task: Task, block: int, records: Iterator[bytes]) -> Iterable[bytes]:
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
