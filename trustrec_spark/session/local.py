"""Spark's configuration on one machine, sized from the machine and from the input."""

import os
from collections.abc import Iterable
from glob import glob
from pathlib import Path

from trustrec_spark.errors import InputError
from trustrec_spark.jvm.files import is_uri

MIB = 2**20
SMALL_INPUT = 96 * MIB  # below this, starting things costs more than running them
PARTITION = 32 * MIB  # of input text
LEAST_MEMORY = 2800 * MIB  # a little under 3 GB, which a machine of that size reports
TIGHT_MEMORY = 6000 * MIB  # under this, idle workers give their memory back
BESIDE_HEAP = 1500 * MIB  # the rest of the JVM, the driver's Python, and compiling the kernels
WORKER = 400 * MIB  # one core's Python worker, on small data
PACKED = (".parquet", ".gz", ".bz2", ".zst", ".snappy", ".lz4")  # about a quarter of their text
# Every query brings new code, and by default a JVM spends a quarter of a run optimising it. With
# these it inlines less, and waits ten times as long to see which code is really hot.
LESS_COMPILING = (
    "-XX:MaxInlineLevel=6 -XX:FreqInlineSize=120 -XX:InlineSmallCode=1000 "
    "-XX:Tier4InvocationThreshold=50000 -XX:Tier4MinInvocationThreshold=6000 "
    "-XX:Tier4CompileThreshold=150000"
)


def text_bytes(paths: Iterable[str | None]) -> int | None:
    """About how long the inputs are as text, or None if only Hadoop could tell."""
    total = 0
    for pattern in filter(None, paths):
        if is_uri(pattern) or "{" in pattern:
            return None
        for match in map(Path, glob(pattern) or [pattern]):  # noqa: PTH207
            found = filter(os.path.isfile, (match, *match.rglob("*")))
            total += sum(f.stat().st_size * (4 if f.suffix in PACKED else 1) for f in found)
    return total


def memory() -> int:
    """What this process may use: the machine's, or the lowest limit of a control group it is in."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    own = Path("/proc/self/cgroup")
    for line in own.read_text().splitlines() if own.exists() else []:
        _, controllers, path = line.split(":", 2)
        for group in (Path(path), *Path(path).parents):
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            limit = Path(f"/sys/fs/cgroup/{controllers}{group}", name)
            if limit.exists() and (text := limit.read_text().strip()).isdigit():
                limits.append(int(text))
    return min(limits)


def heap() -> str:
    """Two fifths of the memory, and less of a small one. Python's workers need the rest."""
    if memory() < LEAST_MEMORY:
        raise InputError(
            f"trustrec needs 3 GB of memory, and this process may use {memory() // MIB:,} MB."
        )
    return f"{_heap_bytes() // MIB}m"


def master() -> str:
    """Every core, or as many as there is memory for."""
    workers = (memory() - _heap_bytes() - BESIDE_HEAP) // WORKER
    return "local[*]" if workers >= (os.cpu_count() or 1) else f"local[{max(1, workers)}]"


def _heap_bytes() -> int:
    return min(memory() * 2 // 5, (memory() - BESIDE_HEAP) // 2)


def java_options(input_bytes: int | None) -> str:
    """A short run is over before the optimising compiler or parallel collection repays its cost."""
    options = "-XX:MetaspaceSize=256m -XX:ReservedCodeCacheSize=256m"
    if input_bytes is not None and input_bytes < SMALL_INPUT:
        return f"{options} -XX:+UseSerialGC -Xms500m -Xmn300m -XX:TieredStopAtLevel=1"
    return f"{options} {LESS_COMPILING} -XX:+UseParallelGC"


def configuration(input_bytes: int | None) -> dict[str, str]:
    """For an input of that many bytes as text, or of unknown size."""
    cores = os.cpu_count() or 1
    partitions = 8 * cores if input_bytes is None else 1 + input_bytes // PARTITION
    thrift = {"MALLOC_MMAP_MAX_": "65536", "MALLOC_TRIM_THRESHOLD_": str(MIB)}
    return {
        **{f"spark.executorEnv.{k}": v for k, v in thrift.items() if memory() < TIGHT_MEMORY},
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.executor.killOnFatalError.depth": "0",  # a full heap fails a task, and not the JVM
        "spark.sql.codegen.cache.maxEntries": "1000",
        "spark.sql.artifact.isolation.enabled": "false",
        "spark.cleaner.periodicGC.interval": "1min",  # which deletes finished stages' scratch files
        "spark.shuffle.compress": "false",
        "spark.broadcast.compress": "false",
        "spark.broadcast.blockSize": "256k",  # every stage allocates one block
        "spark.sql.shuffle.partitions": str(cores * -(-partitions // cores)),
        "spark.python.unix.domain.socket.enabled": "true",
        "spark.python.daemon.module": "trustrec_spark.jvm.daemon",
    }
