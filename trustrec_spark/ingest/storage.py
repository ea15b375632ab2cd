"""Finding an input's files and reading their first bytes, through Hadoop's FileSystem."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from trustrec_spark.ingest.dialect import LONG_LINE
from trustrec_spark.ingest.kinds import Input
from trustrec_spark.jvm import files

_UNREADABLE = (
    r"(?:EOF|Zip|FileNotFound|AccessDenied|AccessControl|UnsupportedFileSystem|ParquetDecoding"
    r"|ClassNotFound|URISyntax|Checksum|UnknownHost|UnknownStore|NoAuthWithAWS)Exception.*"
    r"|java\.io\.IOException: (?:.*(?:stream|crc|gzip|block|header|pattern)).*"
    r"|\S+ is not a Parquet file|native \w+ library not available"
    r"|\[(?:PARQUET_TYPE_\w+|COLUMN_ALREADY_EXISTS|CONFLICTING_\w+)\].*"
)
# A huge line can fill the heap inside Spark's reader, before any expression can measure it.
_TOO_LONG = (
    r"OutOfMemoryError.*(\n.*){0,12}(LineReader|TextFileFormat|FileFormat\$\$anon|Jackson)"
    r"|Length of parsed input"
)
_HIDDEN = r"\..*|_[^=]*|.*\._COPYING_"
# Each table format's record of its commits. The data files beside it include deleted rows.
_LOGS = {"Delta": "_delta_log/*.json", "Iceberg": "metadata/*.metadata.json", "Hudi": ".hoodie"}
_IN_TABLE = (
    "it holds files of a Delta, Hudi or Iceberg table, which include deleted rows. Give the "
    "folder of a whole Delta or Iceberg table, or table:NAME, or a DataFrame of the rows you want"
)


@contextmanager
def reading(source: Input) -> Iterator[None]:
    """Turns the failures that a damaged or unreachable file causes into refusals."""
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        if "CANNOT_MERGE_" in (text := str(error)):
            cause = "its files give one column different types. Save them alike"
        elif re.search(_TOO_LONG, text):
            cause = LONG_LINE
        elif found := re.search(_UNREADABLE, text, re.IGNORECASE):
            cause = f"it cannot be read ({files.redact(found[0])[:300].rstrip('.')}). "
            cause += "Check that it is complete and that Spark can reach it"
        else:
            raise
        raise source.error(cause) from None


class Files:
    """The files at a path or glob, and in folders below it, without those that Spark hides.

    `paths` selects just these for Spark's readers. A table's folder has its log as its `listing`.
    """

    def __init__(self, spark: SparkSession, path: str, source: Input) -> None:
        if not path:
            raise source.error("the path is empty")
        self._hadoop, self._source = files.hadoop(spark), source
        self._system, location = files.locate(spark, path)
        self._codecs = self._hadoop.io.compress.CompressionCodecFactory(self._system.getConf())
        is_glob = not self._system.exists(location)
        pattern = path if is_glob else files.literal(path)
        found = {s.getPath().toString(): s for s in self._glob(pattern)}
        if not found and re.search(r"@(v\d+|\d{17})$", path):
            raise source.error(
                "an earlier version of a Delta table cannot be named by its path. Read it with "
                "the option versionAsOf or timestampAsOf, and pass the DataFrame"
            )
        if not found:
            raise source.error("there is no such file or folder")
        wild = re.search(r"[^/]*[*?\[{].*", path.rstrip("/")) if is_glob else None
        depth = wild[0].count("/") + 1 if wild else 0
        self._roots = [name for name in found if not (depth and _hidden(name.split("/")[-depth:]))]
        self.paths = [pattern] if self._roots == list(found) else [*map(files.literal, self._roots)]
        # Where a glob runs through folders like day=2024-01-31, they are still columns.
        keyed = wild and self._roots and "=" in self._roots[0].split("/")[-depth]
        self.base = self._roots[0].rsplit("/", depth)[0] if keyed else None
        is_folder = not is_glob and self._system.isDirectory(location)
        self.table_format, statuses = self._log(self._roots[0]) if is_folder else (None, [])
        if self.table_format == "Hudi":
            raise source.error(_IN_TABLE)
        self.listing = sorted(
            map(_entry, statuses or self._walk([found[name] for name in self._roots], top=True))
        )
        if not self.listing:
            raise source.error("it is empty, or its files have names that start with _ or a dot")
        self.sizes = {name: size for name, size, _ in self.listing}
        self.names = [name for name, size in self.sizes.items() if size] or list(self.sizes)

    @property
    def keys(self) -> dict[tuple[str, ...], str]:
        """Each run of folders like day=2024-01-31 below the path, with a file that lies in it."""
        depth = (self.base or self._roots[0]).count("/") + 1
        below = {name: name.split("/")[depth:-1] for name in self.names}
        return {tuple(f.split("=")[0] for f in dirs if "=" in f): n for n, dirs in below.items()}

    def head(self, name: str, size: int) -> bytes:
        """Up to `size` bytes from the start of a file, decompressed."""
        if not self.sizes[name]:
            return b""
        path = self._hadoop.fs.Path(name)
        stream = self._system.open(path)
        try:
            if codec := self._codecs.getCodec(path):
                stream = codec.createInputStream(stream)
            return bytes(stream.readNBytes(size))
        finally:
            stream.close()

    def stop_if_in_table(self) -> None:
        above = {
            name[: m.start()] for name in self._roots for m in re.finditer(r"(?<![:/])/", name)
        }
        for folder in above:
            with suppress(Py4JJavaError):  # a folder further up need not be readable
                if "=" not in folder.rsplit("/", 1)[-1] and self._log(folder)[0]:
                    raise self._source.error(_IN_TABLE)

    def _glob(self, pattern: str) -> list[Any]:
        return list(self._system.globStatus(self._hadoop.fs.Path(pattern)) or [])

    def _log(self, folder: str) -> tuple[str | None, list[Any]]:
        for form, pattern in _LOGS.items():
            if statuses := self._glob(f"{files.literal(folder)}/{pattern}"):
                return form, statuses
        return None, []

    def _walk(self, statuses: Any, top: bool = False) -> Iterator[Any]:
        for status in statuses:
            name = status.getPath().getName()
            if name in ("_delta_log", ".hoodie") or name.endswith(".metadata.json"):
                raise self._source.error(_IN_TABLE)
            if status.isDirectory():
                if top or not _hidden([name]):
                    yield from self._walk(self._system.listStatus(status.getPath()))
            elif not _hidden([name]):
                yield status


def _entry(status: Any) -> tuple[str, int, int]:
    return status.getPath().toString(), status.getLen(), status.getModificationTime()


def _hidden(names: list[str]) -> bool:
    return any(re.fullmatch(_HIDDEN, name) for name in names)
