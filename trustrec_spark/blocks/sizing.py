"""Into how many blocks a run cuts its data."""

import math
from dataclasses import dataclass

from pyspark.sql import SparkSession

from trustrec_spark.jvm.process import is_classic

# Of a Python worker's memory. Its largest value is then well below Spark's limit of 2 GiB.
TASK_BYTES = 2**31
ENTRY_BYTES = 80  # for a rating or a link: the entry in several layouts, and working arrays
USER_BYTES = 8_000  # for a user's neighbours, trust paths and candidates
FACTOR_BYTES, PLACE_BYTES = 32, 100  # for each factor of a row, and each place in its list
# The trust stage fetches the ratings of about REACH other users for each one of the block's own.
REACH, MOST_FETCHED = 40, 150_000_000
# B blocks divide the work by B, but every step then starts B tasks that send B² messages.
BYTES_PER_MESSAGE = 2**25
UNLIMITED_CORES = 200  # what dynamic allocation without a limit is taken to give


@dataclass(frozen=True)
class Size:
    """What decides the bytes of a run."""

    entries: int  # ratings and links
    users: int
    items: int
    rank: int = 64
    top_n: int = 10
    reach: int = REACH

    @property
    def bytes(self) -> int:
        row = self.rank * FACTOR_BYTES + self.top_n * PLACE_BYTES
        own = self.entries * ENTRY_BYTES + self.users * USER_BYTES * (self.reach > 0)
        return own + (self.users + self.items) * row


def block_count(size: Size, cores: int) -> int:
    """One block for each core that has enough to do, and more where memory calls for it.

    Fewer blocks send each other less. The count rises steadily with the data.
    """
    for_fetching = size.reach * (size.entries / MOST_FETCHED - 1)
    needed = math.ceil(max(size.bytes / TASK_BYTES, for_fetching, 1))
    whole_rounds = cores * math.ceil(needed / cores)
    if needed > cores:
        is_close = whole_rounds <= max(1.25 * needed, needed + 1)
        return whole_rounds if is_close else needed
    return max(needed, min(cores, math.isqrt(size.bytes // BYTES_PER_MESSAGE)))


def available_cores(spark: SparkSession) -> int:
    """The cores that the job may get, those of executors that have yet to start included."""
    conf = spark.conf

    def number(name: str, default: int) -> int:
        return int(conf.get(f"spark.{name}", None) or default)

    if is_classic(spark):
        started = spark.sparkContext.defaultParallelism
    else:  # a range has as many partitions
        started = spark.range(2**16).selectExpr("spark_partition_id()").distinct().count()
    if str(conf.get("spark.master", None)).startswith("local") or number("default.parallelism", 0):
        return started
    per_executor = number("executor.cores", 1)
    promised = number("executor.instances", 0) * per_executor
    if str(conf.get("spark.dynamicAllocation.enabled", None)).lower() == "true":
        promised = number("dynamicAllocation.maxExecutors", 0) * per_executor or UNLIMITED_CORES
    return max(started, number("cores.max", promised))
