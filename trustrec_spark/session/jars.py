"""Java, and the GraphFrames jars that suit the installed Spark."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from pyspark.find_spark_home import _find_spark_home

from trustrec_spark.errors import InputError
from trustrec_spark.jvm.files import redact

GROUP = "io.graphframes"
VERSIONS = {"3": "0.11.0", "4": "0.12.3"}  # by Spark's major version


def spark_home() -> Path:
    return Path(_find_spark_home())


def cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "trustrec"


def java() -> str:
    """The program that Spark's own scripts would start."""
    home = os.environ.get("JAVA_HOME")
    program = shutil.which(Path(home, "bin", "java") if home else "java")
    if program is None:
        where = f"in JAVA_HOME ({home})" if home else "on PATH"
        raise InputError(f"There is no Java {where}. Install Java 17, or set JAVA_HOME.")
    return str(program)


def coordinates(spark_version: str, scala_version: str) -> list[str]:
    """The Maven coordinates of GraphFrames and of the graph library that it needs."""
    major = spark_version.split(".")[0]
    build = f"spark{major}_{'.'.join(scala_version.split('.')[:2])}:{VERSIONS[major]}"
    return [f"{GROUP}:graphframes-{build}", f"{GROUP}:graphframes-graphx-{build}"]


def installed() -> tuple[str, str]:
    """The versions of Spark and of its Scala."""
    core = next(spark_home().glob("jars/spark-core_*.jar"))
    scala, spark = core.stem.removeprefix("spark-core_").split("-", 1)
    return spark, scala


def graphframes() -> list[str]:
    """The jars as local files. Only a jar that is not in the cache folder is fetched."""
    files = []
    for coordinate in coordinates(*installed()):
        jar = cache() / "{1}-{2}.jar".format(*coordinate.split(":"))
        if not jar.exists():
            _fetch(coordinate, jar)
        files.append(str(jar))
    return files


def _fetch(coordinate: str, jar: Path) -> None:
    """Run Spark's copy of Ivy by itself, which keeps it quiet and to one remote repository."""
    mirror = os.environ.get("DEFAULT_ARTIFACT_REPOSITORY", "")
    command = [java(), f"-Dlocal={(Path.home() / '.m2' / 'repository').as_uri()}"]
    command += [f"-Dmirror={mirror}", f"-Dremote={'mirror' if mirror else 'central'}"]
    command += ["-jar", str(next(spark_home().glob("jars/ivy-*.jar"))), "-error", "-notransitive"]
    command += ["-settings", str(Path(__file__).with_name("ivysettings.xml"))]
    command += ["-dependency", *coordinate.split(":"), "-cache", "ivy"]
    command += ["-retrieve", "[artifact]-[revision].[ext]"]
    try:
        jar.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=jar.parent) as scratch:
            subprocess.run(command, cwd=scratch, check=True, capture_output=True, timeout=90)
            Path(scratch, jar.name).replace(jar)
    except (OSError, subprocess.SubprocessError) as error:
        cause = redact(str(error)) if isinstance(error, OSError) else "no repository served it"
        raise InputError(
            f"Could not fetch the GraphFrames jar {coordinate}: {cause}. Name a Maven mirror in "
            f"DEFAULT_ARTIFACT_REPOSITORY, or save the jar as {jar} (XDG_CACHE_HOME moves that "
            "folder)."
        ) from None
