"""Starting the driver's JVM, and what it is asked through py4j."""

from typing import IO, Any

from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession


def launch(conf: SparkConf, stdout: IO[Any] | None, stderr: IO[Any] | None) -> None:
    """Start a JVM, but no SparkContext yet."""
    gateway = launch_gateway(conf, {"stdout": stdout, "stderr": stderr})
    SparkContext._ensure_initialized(gateway=gateway)


def attach() -> None:
    """Connect to the JVM that spark-submit has started."""
    SparkContext._ensure_initialized()


def is_classic(spark: SparkSession) -> bool:
    """Whether a session has a SparkContext. One of Spark Connect has none."""
    return "_jsc" in vars(spark)


def is_lost() -> bool:
    """Whether this process had a JVM, which no longer answers."""
    context = SparkContext._active_spark_context
    try:
        return context is not None and not context.version
    except (Py4JError, ConnectionError):
        return True


def java_version() -> str:
    return _jvm().System.getProperty("java.specification.version")


def scala_version() -> str:
    return _jvm().scala.util.Properties.versionNumberString()


def set_property(name: str, value: str | None) -> None:
    _jvm().System.setProperty(name, value)


def has_resource(path: str) -> bool:
    return _jvm().Thread.currentThread().getContextClassLoader().getResource(path) is not None


def make_active(spark: Any) -> None:
    """Make the session this thread's own, since a catalog goes by that."""
    _jvm().SparkSession.setActiveSession(spark._jsparkSession)


def cloned_session(spark: SparkSession) -> SparkSession:
    """A session with the same settings, which can be changed without touching the caller's."""
    return SparkSession(spark.sparkContext, spark._jsparkSession.cloneSession())


def silence_accumulators(context: Any) -> None:
    """If the JVM is killed, their thread would print a traceback beside the error that says so."""
    context._accumulatorServer.handle_error = lambda *_: None


def _jvm() -> Any:
    return SparkContext._jvm
