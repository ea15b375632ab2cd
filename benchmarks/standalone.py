"""A Spark standalone master and two one-core workers on loopback. The tests use it too."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

from trustrec_spark.session import jars

QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


@contextmanager
def running(command, log: Path, **environment):
    """A process on loopback, in its log's folder, which ends together with its children."""
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            env=os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"} | environment,
            cwd=log.parent,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


class Cluster:
    def __init__(self, folder: Path, master: str, workers: list[subprocess.Popen]) -> None:
        self.folder, self.workers = folder, workers
        self.options = ["--master", master]
        for setting in (
            "ui.enabled=false",
            "scheduler.minRegisteredResourcesRatio=1",
            "cores.max=2",
        ):
            self.options += ["--conf", f"spark.{setting}"]

    def kill_an_executor_during_the_fit(self, driver: subprocess.Popen, log: Path) -> None:
        """Some forty tasks into the pmf stage, the loops are running."""

        def tasks():
            logs = self.folder.glob("a/*/*/stderr")
            return sum(each.read_text().count("Finished task") for each in logs)

        wait_for(lambda: "pmf started" in log.read_text() or driver.poll() is not None, 900)
        assert driver.poll() is None, log.read_text()
        before = tasks()
        wait_for(lambda: tasks() > before + 40)
        kill_executor(self.workers[0].pid)
        assert "pmf took" not in log.read_text()


@contextmanager
def cluster(folder: Path, memory: str = "2g"):
    """Each worker has a scratch folder of its own in `folder`."""
    port = free_port()
    master = f"spark://127.0.0.1:{port}"

    def daemon(name, kind, *arguments):
        command = [jars.spark_home() / "bin" / "spark-class", f"org.apache.spark.deploy.{kind}"]
        return running(
            [*command, "--host", "127.0.0.1", "--webui-port", "0", *arguments],
            folder / f"{name}.log",
            SPARK_HOME=str(jars.spark_home()),
            SPARK_SCALA_VERSION="any",
            SPARK_LOCAL_DIRS=str(folder / f"{name}-scratch"),
            SPARK_DAEMON_JAVA_OPTS=f"{QUICK_START} -Dspark.master.rest.enabled=false",
        )

    with ExitStack() as stack:
        stack.enter_context(daemon("master", "master.Master", "--port", str(port)))
        wait_for(lambda: "ALIVE" in (folder / "master.log").read_text())
        size = ["--cores", "1", "--memory", memory, master]
        workers = [daemon(n, "worker.Worker", "--work-dir", folder / n, *size) for n in "ab"]
        yield Cluster(folder, master, list(map(stack.enter_context, workers)))


@contextmanager
def submitted(scratch: Path, mode: str):
    """Gives a function that runs spark-submit, in "local" mode or on a new "cluster"."""
    work = scratch / "submitted"
    shutil.rmtree(work, ignore_errors=True)
    work.mkdir(parents=True)
    with ExitStack() as stack:
        options = ["--master", "local[*]", "--driver-memory", "8g", "--conf=spark.ui.enabled=false"]
        environment = {"PYSPARK_PYTHON": sys.executable, "OPENBLAS_NUM_THREADS": "1"}
        if mode == "cluster":
            started = stack.enter_context(cluster(work, "4g"))
            options = [*started.options, "--executor-memory", "4g"]
            environment["WORKER_PID"] = str(started.workers[0].pid)

        def submit(*words, script=None, **variables):
            script = script or jars.spark_home() / "bin" / "spark-submit"
            command = [script, *options, *map(str, words)]
            with running(command, work / "driver.log", **environment | variables) as driver:
                assert driver.wait() == 0, (work / "driver.log").read_text()[-5000:]
            return (work / "driver.log").read_text()

        yield submit


@contextmanager
def connect_server(folder: Path, memory: str = "2g", cores: str = "2", java: str = ""):
    """Gives the address of a Spark Connect server in local mode, which has no GraphFrames."""
    port, log = free_port(), folder / "connect.log"
    command = [jars.spark_home() / "bin" / "spark-submit", "--master", f"local[{cores}]"]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer"]
    for setting in (
        f"driver.memory={memory}",
        f"local.dir={folder}",
        f"driver.extraJavaOptions={java}",
        "ui.enabled=false",
        "connect.grpc.binding.address=127.0.0.1",
        f"connect.grpc.binding.port={port}",
    ):
        command += ["--conf", f"spark.{setting}"]
    with running(command, log, PYSPARK_PYTHON=sys.executable, OPENBLAS_NUM_THREADS="1") as server:
        wait_for(lambda: "server started" in log.read_text() or server.poll() is not None)
        assert server.poll() is None, log.read_text()
        yield f"sc://127.0.0.1:{port}"


def kill_executor(worker: int) -> None:
    children = psutil.Process(worker).children()  # one may be a dead shell
    (executor,) = [child for child in children if child.name() == "java"]
    executor.kill()
