"""A standalone master and two workers on loopback."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import psutil
import pytest
from runs import ENVIRONMENT, ROOT, SUBMIT, assert_same_lists, latest, wait_for

from trustrec_spark.session import jars

LOOPBACK = ENVIRONMENT | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
QUICK_START = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
# The pipeline job, with blocks so small that the fit has to cross between the executors.
JOB = f"""
import trustrec_spark.blocks.spark
trustrec_spark.blocks.spark.FEWEST_EVENTS = 1000
{(ROOT / "jobs" / "pipeline.py").read_text()}
"""


@contextmanager
def running(command, log, **environment):
    """A process, which ends together with its children."""
    with log.open("w") as output:
        process = subprocess.Popen(
            command,
            env=LOOPBACK | environment,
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


@pytest.fixture
def cluster(tmp_path):
    """The master's address, and the workers' processes."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    master = f"spark://127.0.0.1:{port}"

    def daemon(name, kind, *arguments):
        command = [jars.spark_home() / "bin" / "spark-class", f"org.apache.spark.deploy.{kind}"]
        return running(
            [*command, "--host", "127.0.0.1", "--webui-port", "0", *arguments],
            tmp_path / f"{name}.log",
            SPARK_HOME=str(jars.spark_home()),
            SPARK_SCALA_VERSION="any",
            SPARK_LOCAL_DIRS=str(tmp_path / f"{name}-scratch"),
            SPARK_DAEMON_JAVA_OPTS=f"{QUICK_START} -Dspark.master.rest.enabled=false",
        )

    with ExitStack() as stack:
        stack.enter_context(daemon("master", "master.Master", "--port", str(port)))
        wait_for(lambda: "ALIVE" in (tmp_path / "master.log").read_text())
        size = ["--cores", "1", "--memory", "2g", master]
        workers = [daemon(n, "worker.Worker", "--work-dir", tmp_path / n, *size) for n in "ab"]
        yield master, list(map(stack.enter_context, workers))


def test_losing_an_executor_during_the_fit_gives_local_modes_lists(
    cluster, inputs, output, night, tmp_path
):
    master, workers = cluster
    log = tmp_path / "driver.log"
    command = [SUBMIT, "--master", master, "--driver-java-options", QUICK_START]
    for setting in (
        f"executor.extraJavaOptions={QUICK_START}",
        "sql.shuffle.partitions=3",
        "ui.enabled=false",
        "scheduler.minRegisteredResourcesRatio=1",
        "cores.max=2",
    ):
        command += ["--conf", f"spark.{setting}"]
    (tmp_path / "job.py").write_text(JOB)
    command += [tmp_path / "job.py", *inputs, "--output", output, "--run-id", "cluster"]

    def tasks():
        return sum(p.read_text().count("Finished task") for p in tmp_path.glob("a/*/*/stderr"))

    with running(command, log) as driver:
        wait_for(lambda: "Validation NDCG" in log.read_text() or driver.poll() is not None, 400)
        assert driver.poll() is None, log.read_text()
        before = tasks()
        wait_for(lambda: tasks() > before + 20)
        children = psutil.Process(workers[0].pid).children()  # spark-class may leave a dead shell
        (executor,) = [child for child in children if child.name() == "java"]
        executor.kill()
        assert "pmf took" not in log.read_text()
        assert driver.wait(400) == 0, log.read_text()
    assert "Lost executor" in log.read_text()
    assert latest(output).name == "cluster"
    assert_same_lists(latest(output), night)
