"""The only place that builds a SparkSession or knows jar coordinates."""

import os
import sys
from typing import IO, Any

import pyspark
from pyspark import SparkConf
from pyspark.sql import SparkSession

from trustrec_spark.errors import InputError
from trustrec_spark.jvm import process
from trustrec_spark.session import jars, local, properties, scratch

GRAPHFRAMES = "org/graphframes/GraphFramePythonAPI.class"
LONGEST_SOCKET_FOLDER = 60  # a socket's whole path has to fit in 104 bytes
ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
PAGE_SIZE = "spark.buffer.pageSize"
ICU_CASES = "spark.sql.icu.caseMappings.enabled"
EVERYWHERE = {
    PAGE_SIZE: "2m",  # by default each sort, aggregate and join zeroes up to 64 MiB
    "spark.executor.defaultJavaOptions": local.LESS_COMPILING,
    "spark.sql.adaptive.coalescePartitions.minPartitionSize": "8m",  # less is not worth a task
    ICU_CASES: "false",  # their tables cost each JVM two seconds
    # With this, `mapInArrow` shares the Python workers of the other tasks.
    "spark.sql.execution.pyspark.udf.simplifiedTraceback.enabled": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
    **{f"spark.executorEnv.{name}": "1" for name in ONE_THREAD},
    # Blocks are large. These let a worker reuse their memory, and move them in fewer pieces.
    "spark.executorEnv.MALLOC_MMAP_MAX_": "0",
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(2**29),
    "spark.buffer.size": str(2**20),
    "spark.shuffle.file.buffer": "1m",
    "spark.sql.execution.arrow.maxRecordsPerBatch": "50000",  # of factors, under 110 MB
}
CONNECT_PLUGINS = "spark.connect.extensions.relation.classes"
GRAPHFRAMES_PLUGIN = "org.apache.spark.sql.graphframes.GraphFramesConnect"
NO_CONNECT = (
    "A run needs a classic SparkSession, and this is Spark Connect. Unset SPARK_REMOTE and "
    "SPARK_API_MODE and use spark-submit.sh, or use the estimators in trustrec_spark.ml."
)


def start(
    input_bytes: int | None = 0, log: IO[bytes] | None = None, graphframes: bool = True
) -> SparkSession:
    """The session that spark-submit prepared, or else a local one on loopback.

    Local mode is sized for `input_bytes` of text (None: unknown), and its JVM writes to `log`.
    Without `graphframes` it fetches no jar. What spark-submit was told wins over the defaults here.
    """
    if "SPARK_REMOTE" in os.environ or os.environ.get("SPARK_API_MODE") == "connect":
        raise InputError(NO_CONNECT)
    if running := SparkSession.getActiveSession():
        return running
    if "PYSPARK_GATEWAY_PORT" in os.environ:
        process.attach()
    else:
        _launch(input_bytes, log, graphframes)
    _check_java(pyspark.__version__)
    conf, defaults = SparkConf(), dict(EVERYWHERE)
    if (conf.get("spark.master") or "local").startswith("local"):
        os.environ["PYSPARK_PYTHON"] = sys.executable
        defaults |= local.configuration(input_bytes)
        _make_scratch_private(conf)
    for key, value in defaults.items():
        conf.setIfMissing(key, value)
    conf.setIfMissing("spark.log.level", "ERROR")
    # Each broadcast join takes a whole page, and reads its size from the JVM's properties alone.
    process.set_property(PAGE_SIZE, conf.get(PAGE_SIZE))
    spark = SparkSession.builder.appName("trustrec").config(conf=conf).getOrCreate()
    # A task that reads a DataFrame as an RDD sees these properties, and not the session's settings.
    spark.sparkContext.setLocalProperty(ICU_CASES, conf.get(ICU_CASES, "false"))
    process.silence_accumulators(spark.sparkContext)
    return spark


def check(spark: Any, connect: bool = False) -> None:
    """Stop before any work if the session will not do. With `connect`, Spark Connect's will."""
    if process.is_classic(spark):
        _check_java(spark.version)
    elif not connect:
        raise InputError(NO_CONNECT)
    elif min(spark.version, pyspark.__version__) < "4":
        raise InputError("On Spark Connect, trustrec needs Spark 4 as the server and the client.")


def _check_java(spark_version: str) -> None:
    java = process.java_version()
    if spark_version.startswith("3.") and float(java) >= 21:
        raise InputError(
            f"Spark {spark_version} cannot use Arrow on Java {java}, and trustrec needs Arrow. "
            "Set JAVA_HOME to a Java 17, or use Spark 4."
        )


def need_graphframes(spark: Any) -> None:
    """Stop before any work if the session lacks the GraphFrames jar."""
    if not process.is_classic(spark):
        return _need_graphframes_plugin(spark)
    if not process.has_resource(GRAPHFRAMES):
        main, graphx = jars.coordinates(spark.version, process.scala_version())
        raise InputError(
            f"This Spark session has no GraphFrames jar. Start it with --packages {main}, or "
            f"give that jar and {graphx} to --jars."
        )
    return None


def _need_graphframes_plugin(spark: SparkSession) -> None:
    if "graphframes" not in str(spark.conf.get(CONNECT_PLUGINS, None)).lower():
        raise InputError(
            "Trust links need GraphFrames on the Spark Connect server. Start it with the package "
            f"graphframes-connect and {CONNECT_PLUGINS}={GRAPHFRAMES_PLUGIN}, or leave them out."
        )


def _launch(input_bytes: int | None, log: IO[bytes] | None, graphframes: bool) -> None:
    """A local JVM. The options in PYSPARK_SUBMIT_ARGS come later, so they win."""
    jars.java()
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_HOME": str(jars.spark_home())}
    site = properties.parse(properties.site_text())
    conf = SparkConf(loadDefaults=False).setMaster(local.master())
    conf.set("spark.ui.showConsoleProgress", "false")
    conf.set("spark.driver.memory", local.heap())
    for key, separator, ours in (
        ("spark.driver.extraClassPath", os.pathsep, jars.graphframes() if graphframes else []),
        ("spark.driver.defaultJavaOptions", " ", [local.java_options(input_bytes)]),
    ):
        if value := separator.join(filter(None, [*ours, site.get(key)])):
            conf.set(key, value)
    if folders := os.environ.pop("SPARK_LOCAL_DIRS", None):  # it would beat the private ones
        conf.set("spark.local.dir", folders)
    process.launch(conf, log or sys.__stderr__, log)


def _make_scratch_private(conf: SparkConf) -> None:
    """Spark puts shuffles, sockets and libraries in Java's temporary folder, or in the user's."""
    folder = scratch.private_folder()
    process.set_property("java.io.tmpdir", folder)
    if len(os.fsencode(folder)) > LONGEST_SOCKET_FOLDER:
        conf.setIfMissing("spark.python.unix.domain.socket.enabled", "false")
    if theirs := conf.get("spark.local.dir"):
        conf.set("spark.local.dir", ",".join(map(scratch.private_folder, theirs.split(","))))
