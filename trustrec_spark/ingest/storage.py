"""Finding an input's files and reading their first bytes, through Hadoop's FileSystem."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from trustrec_spark import files
from trustrec_spark.config.inputs import FileSettings
from trustrec_spark.ingest.kinds import Input

_UNREADABLE = (
    r"(?:EOF|Zip|FileNotFound|AccessDenied|AccessControl|UnsupportedFileSystem|ParquetDecoding"
    r"|ClassNotFound|URISyntax|Checksum|UnknownHost|UnknownStore|NoAuthWithAWS)Exception.*"
    r"|java\.io\.IOException: (?:.*(?:stream|crc|gzip|block|header|pattern)).*"
    r"|\S+ is not a Parquet file|native \w+ library not available"
    r"|\[(?:PARQUET_TYPE_\w+|COLUMN_ALREADY_EXISTS|CONFLICTING_\w+)\].*"
)


@contextmanager
def reading(source: Input) -> Iterator[None]:
    """Turns the failures that a damaged or unreachable file causes into refusals."""
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        if "CANNOT_MERGE_" in str(error):
            raise source.error(
                "its files give one column different types. Save them alike"
            ) from None
        if found := re.search(_UNREADABLE, str(error), re.IGNORECASE):
            cause = files.redact(found[0])[:300].rstrip(".")
            advice = "Check that it is complete and that Spark can reach it"
            raise source.error(f"it cannot be read ({cause}). {advice}") from None
        raise


class Files:
    """The files at a path or glob, and in folders below it, without those that Spark hides."""

    def __init__(self, spark: SparkSession, path: str, source: Input) -> None:
        if not path:
            raise source.error("the path is empty")
        jvm: Any = spark.sparkContext._jvm
        self._hadoop, self._source = jvm.org.apache.hadoop, source
        self._system, location = files.locate(spark, path)
        self._codecs = self._hadoop.io.compress.CompressionCodecFactory(self._system.getConf())
        self.pattern = files.literal(path) if self._system.exists(location) else path
        found = self._system.globStatus(self._hadoop.fs.Path(self.pattern))
        if not found:
            raise source.error("there is no such file or folder")
        self.listing = sorted(self._walk(found, top=True))
        if not self.listing:
            raise source.error("it is empty, or its files have names that start with _ or a dot")
        self._sizes = {name: size for name, size, _ in self.listing}
        self.names = [name for name, size in self._sizes.items() if size] or list(self._sizes)

    def head(self, name: str, size: int) -> bytes:
        """Up to `size` bytes from the start of a file, decompressed."""
        if not self._sizes[name]:
            return b""
        path = self._hadoop.fs.Path(name)
        stream = self._system.open(path)
        try:
            if codec := self._codecs.getCodec(path):
                stream = codec.createInputStream(stream)
            return bytes(stream.readNBytes(size))
        finally:
            stream.close()

    def _walk(self, statuses: Any, top: bool = False) -> Iterator[tuple[str, int, int]]:
        for status in statuses:
            name = status.getPath().toString()
            hidden = re.search(r"/(\.[^/]*|_[^/=]*|[^/]*\._COPYING_)$", name)
            if name.endswith(("/_delta_log", "/.hoodie", ".metadata.json")):
                raise self._source.error(
                    "it is a Delta, Hudi or Iceberg table, whose files include deleted rows. "
                    "Export it as Parquet, or pass its DataFrame to ingest.prepare"
                )
            if status.isDirectory():
                if top or not hidden:
                    yield from self._walk(self._system.listStatus(status.getPath()))
            elif not hidden:
                yield name, status.getLen(), status.getModificationTime()


def listing(spark: SparkSession, name: str, path: str) -> list[tuple[str, int, int]]:
    """The path, size and time of change of each file that the named input would be read from."""
    source = Input(name, files.redact(path), FileSettings())
    with reading(source):
        return Files(spark, path, source).listing
