"""Paths as Hadoop's FileSystem sees them, so that every URI that Spark reads works.

Where `spark` may be None, that stands for a local path and no JVM.
"""

import os
import re
import secrets
from functools import lru_cache
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.sql import DataFrameReader, SparkSession

from trustrec_spark.errors import InputError

# Here a file appears only when it is closed, and a rename is a copy.
OBJECT_STORES = ("s3", "s3a", "s3n", "gs", "oss", "cosn", "obs")
# What stands before a URI's @ is secret, and a secret may hold slashes. But on Azure a name alone
# is the container's, and on HDFS `host:8020/` is a port, after which a path may hold an @.
_CREDENTIALS = re.compile(
    r"""((?<![\w+.-]) (?! (?:abfs|wasb)s?://[^\s/:]*@ | (?:\w*hdfs|viewfs)://[^\s/@:]*:\d+/ ) [\w+.-]+://)
    [^\s/@:]* (?: :\S* )? @""",
    re.VERBOSE | re.IGNORECASE,
)


def locate(spark: SparkSession, path: str) -> tuple[Any, Any]:
    """The JVM's `FileSystem` and `Path` for a path or URI."""
    if ":" in path.split("/")[0] and not is_uri(path):
        raise InputError(f"{path}: Hadoop cannot read a path with a colon there. Rename it.")
    jvm: Any = spark.sparkContext._jvm
    location = getattr(jvm, "org.apache.hadoop.fs.Path")(path)  # one call, not one for each dot
    return location.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf()), location


def hadoop(spark: SparkSession) -> Any:
    """The JVM's package `org.apache.hadoop`."""
    jvm: Any = spark.sparkContext._jvm
    return jvm.org.apache.hadoop


def redact(text: str) -> str:
    """The text without the `key:secret@`, `token@` and signed `?query=` of any URI in it."""
    text = re.sub(_CREDENTIALS, r"\1***@", text)
    return re.sub(r"(://[^\s?]*\?)[\w-]+=[^\s'\"\\]*", r"\1***", text)


def strict_reader(spark: SparkSession) -> DataFrameReader:
    """A reader that fails on a damaged or missing file, whatever the site's settings say."""
    return spark.read.options(ignoreCorruptFiles=False, ignoreMissingFiles=False)


def is_uri(path: str) -> bool:
    return re.match(r"[a-zA-Z][\w+.-]+:/", path) is not None


def literal(path: str) -> str:
    """A path that Spark's readers do not take for a glob."""
    return re.sub(r"[\[\]{}*?\\]", r"\\\g<0>", path)


def absolute(spark: SparkSession, path: str) -> str:
    """The path as a URI, with any local links followed."""
    local = local_path(spark, path)
    system, location = locate(spark, f"file:{Path(local).resolve()}" if local else path)
    return system.makeQualified(location).toString()


@lru_cache(256)  # each table is asked about several times, and an answer takes ten calls to the JVM
def local_path(spark: SparkSession | None, path: str) -> str | None:
    """Where Python finds the path, or None if it is not on this machine's own file system."""
    if spark is None:
        return path
    system, location = locate(spark, path)
    uri = system.makeQualified(location).toUri()
    return uri.getPath() if uri.getScheme() == "file" else None


def is_link(spark: SparkSession, path: str) -> bool:
    local = local_path(spark, path)
    return local is not None and Path(local).is_symlink()


def is_object_store(spark: SparkSession, path: str) -> bool:
    return locate(spark, path)[0].getUri().getScheme() in OBJECT_STORES


def check_writable(spark: SparkSession, folder: str) -> None:
    """Refuse an output folder before any work is done for it."""
    try:
        system, location = locate(spark, absolute(spark, folder))
        while not system.exists(location) and location.getParent() is not None:
            location = location.getParent()
    except Py4JJavaError as error:
        cause = error.java_exception.getMessage()
        raise InputError(f"--output {folder} cannot be written: {cause}. Choose another.") from None
    if system.isFile(location):
        raise InputError(
            f"--output {folder}: {location.getName()} exists, and is a file. Give a folder."
        )
    is_local = system.getUri().getScheme() == "file"
    if is_local and not os.access(location.toUri().getPath(), os.W_OK):
        raise InputError(f"--output {folder} cannot be written by this user. Choose another.")


def exists(spark: SparkSession | None, path: str) -> bool:
    if spark is None:
        return Path(path).exists()
    system, location = locate(spark, path)
    return system.exists(location)


def children(spark: SparkSession, folder: str) -> dict[str, float]:
    """The names in a folder, each with its time of change. A missing folder has none."""
    system, location = locate(spark, folder)
    found = system.listStatus(location) if system.exists(location) else []
    return {s.getPath().getName(): s.getModificationTime() / 1000 for s in found}


def read_text(spark: SparkSession | None, path: str) -> str | None:
    """A small file's text, or None if there is no such file."""
    if spark is None:
        return Path(path).read_text("utf-8", "replace") if Path(path).is_file() else None
    system, location = locate(spark, path)
    if not system.isFile(location):
        return None
    stream = system.open(location)
    try:
        jvm: Any = spark.sparkContext._jvm
        return jvm.org.apache.commons.io.IOUtils.toString(stream, "UTF-8")
    finally:
        stream.close()


def write_text(spark: SparkSession, path: str, text: str) -> None:
    """Create or replace a small file so that a reader finds all of it, or what was there before.

    An object store does that by itself. Anywhere else, the file is renamed into place.
    """
    system, location = locate(spark, path)
    scheme = system.getUri().getScheme()
    if scheme == "file":  # Hadoop's checksum file would make two renames of it
        system = system.getRawFileSystem()
    renamed = scheme not in OBJECT_STORES
    first = location.suffix(f".{secrets.token_hex(4)}.tmp") if renamed else location
    try:
        stream = system.create(first, True)
        stream.write(text.encode())
        if renamed:
            stream.hsync()
        stream.close()
        if renamed:
            _replace(spark, system, *map(system.makeQualified, (first, location)))
    finally:
        if renamed:
            system.delete(first, False)


def _replace(spark: Any, system: Any, source: Any, target: Any) -> None:
    scheme = system.getUri().getScheme()
    if scheme == "file":
        Path(system.pathToFile(source).getPath()).replace(system.pathToFile(target).getPath())
    elif scheme in ("hdfs", "viewfs"):
        fs = hadoop(spark).fs
        options = spark.sparkContext._gateway.new_array(fs.Options.Rename, 1)
        options[0] = fs.Options.Rename.OVERWRITE
        context = fs.FileContext.getFileContext(system.getUri(), system.getConf())
        context.rename(source, target, options)
    else:  # Azure's connectors, among others, do not rename onto a file
        system.delete(target, False)
        move(spark, source.toString(), target.toString())


def move(spark: SparkSession, source: str, target: str) -> None:
    system, location = locate(spark, source)
    if not system.rename(location, locate(spark, target)[1]):
        raise OSError(f"Could not move {source} to {target}.")


def delete(spark: SparkSession, path: str) -> None:
    system, location = locate(spark, path)
    system.delete(location, True)
