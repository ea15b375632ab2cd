"""The grid on Spark: a block is a partition, and a step is one Python stage and one shuffle.

Workers hold nothing between steps, so Spark rebuilds what a lost executor had from the lineage.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import RDD, StorageLevel
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType, _parse_datatype_string

from trustrec_spark.blocks.mail import Delivery, Grid, Inbox, Letter, Mail, Work, deliver
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Rows, from_entries
from trustrec_spark.schemas import DataFacts

# The largest block is about 200 MB, whether it is ratings or factors. Fewer blocks send each
# other fewer factors, so a grid has no more than this limit and the cores call for.
MOST_EVENTS, MOST_ROWS = 25_000_000, 500_000
MOST_FETCHED = 150_000_000  # events that one task holds of other blocks
FEWEST_EVENTS = 75_000  # below this, a block's work costs less than its task
BATCH_ROWS = 1_000_000  # of input in one letter
OUTPUT_BYTES = 2**24  # of output in one Arrow batch

Columns = Mapping[str, Any]  # numpy or Arrow arrays by name


class SparkGrid(Grid):
    """`reach` is how many other users' ratings a block may have to fetch for each of its own."""

    def __init__(
        self, spark: SparkSession, facts: DataFacts, blocks: int | None = None, reach: int = 0
    ) -> None:
        entries, rows = facts.events + facts.links, max(facts.users, facts.items)
        cores = spark.sparkContext.defaultParallelism
        fetching = reach * entries / MOST_FETCHED if entries > MOST_FETCHED else 0
        needed = math.ceil(max(entries / MOST_EVENTS, rows / MOST_ROWS, fetching))
        useful = min(entries // FEWEST_EVENTS, cores * math.ceil(needed / cores))
        self.spark, self.facts, self.blocks = spark, facts, blocks or max(1, needed, useful)

    def step(self, work: Work, *mails: Mail) -> Mail:
        letters = self.merge(*mails).mapPartitionsWithIndex(partial(deliver, work, self.blocks))
        return letters.partitionBy(self.blocks, _address)

    def merge(self, *mails: Mail) -> Mail:
        # RDDs with one partitioner are united partition by partition, with no shuffle.
        merged, *others = mails
        for mail in others:
            merged = merged.union(mail)
        return merged

    def keep(self, mail: Mail) -> Mail:
        return mail.persist(StorageLevel.MEMORY_AND_DISK_DESER)

    def run(self, program: Callable[..., Mail], *mails: Mail) -> Mail:
        """`program(grid, *mails)`. A single block takes all its steps in a single task."""
        if self.blocks > 1:
            return program(self, *mails)
        whole = self.merge(*mails).mapPartitions(partial(_run_alone, program, len(mails)))
        return whole.partitionBy(1, _address)

    def scatter(self, frame: DataFrame, build: Callable[[pa.Table, Inbox], list[Letter]]) -> Mail:
        """Send each row to the block that owns its first column, and let `build` shape them."""
        schema = to_arrow_schema(frame.schema)
        parcels = frame.mapInArrow(partial(_cut, self.blocks), "parcel binary")
        mail = _raw(parcels).mapPartitionsWithIndex(_addressed).partitionBy(self.blocks, _address)

        def unpack(box: Inbox) -> list[Letter]:
            batches = [pa.ipc.read_record_batch(parcel, schema) for parcel in box.all("rows")]
            return build(pa.Table.from_batches(batches, schema), box)

        return self.keep(self.step(unpack, mail))

    def matrix(self, entries: DataFrame, height: int, *topics: str) -> Mail:
        """Columns (row, column, one value per topic) as `Rows`. A null value becomes NaN."""

        def build(table: pa.Table, box: Inbox) -> list[Letter]:
            rows, columns, *values = (column.to_numpy() for column in table.columns)
            rows, own = rows // box.blocks, len(box.ids(height))
            return [
                (box.block, topic, from_entries(rows, columns, value, own))
                for topic, value in zip(topics, values, strict=True)
            ]

        return self.scatter(entries.toDF("row", "column", *topics), build)

    def ratings(self, events: DataFrame) -> Mail:
        """The "ratings" matrix: a row per user, and NaN for an event without a rating."""
        return self.matrix(events.select("user", "item", "rating"), self.facts.users, "ratings")

    def links(self, links: DataFrame) -> Mail:
        """The "links" matrix: a row per truster, negative for distrust."""
        return self.matrix(links.select("truster", "trustee", "weight"), self.facts.users, "links")

    def dense(self, vectors: DataFrame, height: int, **widths: int) -> Mail:
        """Columns (id, one array per topic) as matrices of the given widths; 0 for absent ids."""

        def build(table: pa.Table, box: Inbox) -> list[Letter]:
            letters = []
            for (topic, width), column in zip(widths.items(), table.columns[1:], strict=True):
                flat = column.combine_chunks().flatten().to_numpy()
                matrix = np.zeros((len(box.ids(height)), width), flat.dtype)
                matrix[table[0].to_numpy() // box.blocks] = flat.reshape(len(table), width)
                letters.append((box.block, topic, matrix))
            return letters

        return self.scatter(vectors, build)

    def gather(self, work: Callable[[Inbox], Columns], schema: str, *mails: Mail) -> DataFrame:
        """The blocks' columns as one DataFrame."""
        parsed = _parse_datatype_string(schema)
        assert isinstance(parsed, StructType)
        arrow = to_arrow_schema(parsed)
        pack = partial(_pack, work, arrow, self.blocks)
        parcels = self.merge(*mails).mapPartitionsWithIndex(pack)
        frame = self.spark.createDataFrame(parcels, "parcel binary", verifySchema=False)
        return frame.mapInArrow(partial(_unpack, arrow), parsed)

    def first(self, read: Callable[[Inbox], Any], mail: Mail) -> Any:
        """Something small that block 0 knows, on the driver."""
        blocks = self.blocks
        context = self.spark.sparkContext
        return context.runJob(mail, lambda letters: [read(Inbox(0, blocks, letters))], [0])[0]


def array_column(values: Array | Rows) -> pa.Array:
    """The rows of a dense matrix, or the columns of a sparse one, as an Arrow column of lists."""
    if isinstance(values, Rows):
        return pa.ListArray.from_arrays(values.starts.astype(np.int32), values.columns)
    starts = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pa.ListArray.from_arrays(starts, values.ravel())


def _address(block: int) -> int:
    return block


def _run_alone(program: Callable[..., Mail], arguments: int, mail: Iterable[Delivery]) -> Mail:
    return program(Grid(), *[list(mail)] * arguments)


def _cut(blocks: int, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Parcels: the rows for one block as an Arrow batch, and then that block's number."""
    for table in _tables(batches):
        owners = (table[0].to_numpy() % blocks).astype(np.min_scalar_type(blocks))
        order = np.argsort(owners, kind="stable")
        (batch,) = table.take(order).combine_chunks().to_batches()
        start = 0
        for block, size in enumerate(np.bincount(owners)):
            parcel = b"".join([batch.slice(start, size).serialize(), block.to_bytes(4)])
            yield pa.record_batch([[parcel]], ["parcel"])
            start += size


def _tables(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    waiting, rows = [], 0
    for batch in batches:
        waiting.append(batch)
        rows += len(batch)
        if rows >= BATCH_ROWS:
            yield pa.Table.from_batches(waiting)
            waiting, rows = [], 0
    if rows:
        yield pa.Table.from_batches(waiting)


def _raw(parcels: DataFrame) -> RDD:
    """One binary column as bytes. `DataFrame.rdd` would pickle each value as Latin-1 text."""
    context: Any = parcels.sparkSession.sparkContext
    values = getattr(parcels._jdf, "as")(context._jvm.org.apache.spark.sql.Encoders.BINARY())
    return RDD(values.javaRDD(), context, NoOpSerializer())


def _addressed(partition: int, parcels: Iterable[bytes]) -> Iterator[Delivery]:
    for number, parcel in enumerate(parcels):
        yield int.from_bytes(parcel[-4:]), ("rows", (partition, number), parcel)


def _pack(
    work: Callable[[Inbox], Columns], schema: pa.Schema, blocks: int, block: int, mail: Mail
) -> Iterator[tuple[bytes]]:
    columns = work(Inbox(block, blocks, mail))
    table = pa.table({name: columns[name] for name in schema.names}).cast(schema)
    for batch in table.to_batches(max(1, len(table) * OUTPUT_BYTES // (table.nbytes + 1))):
        yield (batch.serialize().to_pybytes(),)


def _unpack(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        for parcel in batch[0]:
            yield pa.ipc.read_record_batch(parcel.as_py(), schema)
