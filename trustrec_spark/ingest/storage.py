"""Finding an input's files and reading their first bytes, through Hadoop's FileSystem."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from trustrec_spark import files
from trustrec_spark.ingest.kinds import Input

_UNREADABLE = (
    r"(?:EOF|Zip|FileNotFound|AccessDenied|AccessControl|UnsupportedFileSystem|ParquetDecoding"
    r"|ClassNotFound|URISyntax|Checksum|UnknownHost|UnknownStore|NoAuthWithAWS)Exception.*"
    r"|java\.io\.IOException: (?:.*(?:stream|crc|gzip|block|header|pattern)).*"
    r"|\S+ is not a Parquet file|native \w+ library not available"
    r"|\[(?:CANNOT_MERGE_\w+|PARQUET_TYPE_\w+|COLUMN_ALREADY_EXISTS|CONFLICTING_\w+)\].*"
)


@contextmanager
def reading(source: Input) -> Iterator[None]:
    """Turns the failures that a damaged or unreachable file causes into refusals."""
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        if found := re.search(_UNREADABLE, str(error), re.IGNORECASE):
            cause = files.redact(found[0])[:300].rstrip(".")
            advice = "Check that it is complete and that Spark can reach it"
            raise source.error(f"it cannot be read ({cause}). {advice}") from None
        raise


def literal(path: str) -> str:
    """A path in which no character acts as a wildcard."""
    return re.sub(r"[\[\]{}*?\\]", r"\\\g<0>", path)


class Files:
    """The files at a path or glob, and in folders below it, without Spark's hidden ones."""

    def __init__(self, spark: SparkSession, path: str, source: Input) -> None:
        self._system, location = files.locate(spark, path)
        jvm: Any = spark.sparkContext._jvm
        self._codecs = jvm.org.apache.hadoop.io.compress.CompressionCodecFactory(
            self._system.getConf()
        )
        exists = self._system.exists(location)
        self.pattern = literal(path) if exists else path
        found = [self._system.getFileStatus(location)] if exists else self._glob(location)
        if not found:
            raise source.error("there is no such file or folder")
        self._paths = dict(self._walk(found, top=True))
        self.names = sorted(self._paths)
        if not self.names:
            raise source.error("it is empty (names that start with _ or . are passed over)")

    def head(self, name: str, size: int) -> bytes:
        """Up to `size` bytes from the start of a file, decompressed."""
        path = self._paths[name]
        stream = self._system.open(path)
        try:
            if codec := self._codecs.getCodec(path):
                stream = codec.createInputStream(stream)
            return bytes(stream.readNBytes(size))
        finally:
            stream.close()

    def _glob(self, location: Any) -> list[Any]:
        return list(self._system.globStatus(location) or [])

    def _walk(self, statuses: Any, top: bool = False) -> Iterator[tuple[str, Any]]:
        for status in statuses:
            path = status.getPath()
            name = path.toString()
            hidden = re.search(r"/(\.[^/]*|_[^/=]*|[^/]*\._COPYING_)$", name)
            if status.isDirectory():
                if top or not hidden:
                    yield from self._walk(self._system.listStatus(path))
            elif not hidden and status.getLen():
                yield name, path
