"""Every call by which the block layer goes past PySpark's public API. Check these on a new Spark.

Here records are a JVM RDD of byte arrays with one partition for each block. PySpark's own RDD
methods would pickle the bytes again, and start a Python worker where the JVM can work alone.
"""

import gc
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any
from zipimport import zipimporter

from pyspark import RDD, Broadcast, SparkContext, SparkFiles, StorageLevel
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType, _parse_datatype_string

from trustrec_spark.blocks.records import PART, Free, Records, Task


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
        """RDDs with one partitioner are united partition by partition, with no shuffle."""
        united, *others = inputs or [self._no_records]
        for records in others:
            united = united.union(records)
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

    def as_frame(self, batches: Records, schema: StructType) -> DataFrame:
        """SparkR's helper does it in the JVM; PySpark's would need a second worker."""
        session = self.spark._jsparkSession
        helpers = self.spark._jvm.org.apache.spark.sql.api.r.SQLUtils
        rows = helpers.toDataFrame(batches, session.parseDataType(schema.json()), session)
        return DataFrame(rows, self.spark)

    @cached_property
    def _no_records(self) -> Records:
        return self.shuffled(self.context._jsc.emptyRDD())[0]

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


def is_classic(spark: SparkSession) -> bool:
    """Whether a session has a SparkContext. One of Spark Connect has none."""
    return "_jsc" in vars(spark)


def over_rdd(frame: DataFrame) -> DataFrame:
    """A DataFrame over the RDD that computes `frame`."""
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
