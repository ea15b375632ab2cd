import os
import subprocess
import sys
from pathlib import Path

import pytest
from runs import TRUSTREC

from trustrec_spark import session
from trustrec_spark.errors import InputError
from trustrec_spark.session import jars, local, submit


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"PATH": ""}, "Install Java"),
        ({"JAVA_HOME": "/no/such/java"}, "JAVA_HOME (/no/such/java)"),
        ({"SPARK_API_MODE": "connect"}, "Spark Connect"),
        ({"PATH": os.environ["PATH"]}, "io.graphframes:graphframes-spark"),
    ],
)
def test_what_is_missing_is_said_at_once(tmp_path, environment, message):
    nowhere = {"HOME": str(tmp_path), "DEFAULT_ARTIFACT_REPOSITORY": tmp_path.as_uri()}
    command = [TRUSTREC, "run", "--ratings", "r.csv", "--output", tmp_path / "out"]
    result = subprocess.run(command, env=environment | nowhere, capture_output=True, text=True)
    assert result.returncode == 2
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_jars_come_from_the_mirror_once(tmp_path, monkeypatch):
    for jar in map(Path, jars.graphframes()):
        name, version = jar.stem.rsplit("-", 1)
        folder = tmp_path / "mirror" / "io" / "graphframes" / name / version
        folder.mkdir(parents=True)
        (folder / jar.name).write_text("mirrored")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("DEFAULT_ARTIFACT_REPOSITORY", (tmp_path / "mirror").as_uri())
    fetched = jars.graphframes()
    assert [Path(jar).read_text() for jar in fetched] == ["mirrored"] * 2
    monkeypatch.delattr(subprocess, "run")
    assert jars.graphframes() == fetched


def test_a_callers_session_without_the_jar_is_refused(spark, monkeypatch):
    session.check(spark)
    monkeypatch.setattr(session, "GRAPHFRAMES", "org/graphframes/Absent.class")
    with pytest.raises(InputError, match=r"--packages io\.graphframes:graphframes-spark\d_2"):
        session.check(spark)


def test_local_mode_is_on_loopback_with_this_python_and_one_blas_thread(spark):
    def worker(_):
        import threadpoolctl

        return sys.executable, {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}

    assert spark.sparkContext.parallelize([0], 1).map(worker).collect() == [(sys.executable, {1})]
    assert spark.conf.get("spark.driver.bindAddress") == "127.0.0.1"


def test_partitions_follow_the_size_of_the_input(tmp_path):
    (tmp_path / "days").mkdir()
    (tmp_path / "days" / "a.csv").write_bytes(bytes(100))
    (tmp_path / "b.csv.gz").write_bytes(bytes(10))
    assert local.text_bytes([f"{tmp_path}/days", f"{tmp_path}/*.gz"]) == 140
    assert local.text_bytes(["s3a://bucket/ratings"]) is None
    small, large = (local.configuration(n)["spark.sql.shuffle.partitions"] for n in (140, 2**40))
    assert int(small) < 1000 < int(large)


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        ("job.py --jars", "--jars {} job.py --jars"),
        ("--jars a.jar job.py", "--jars a.jar,{} job.py"),
        ("--conf spark.jars=a.jar job.py", "--conf spark.jars=a.jar,{} job.py"),
        ("--jars graphframes.jar job.py", "--jars graphframes.jar job.py"),
    ],
)
def test_spark_submit_gets_graphframes_beside_the_users_jars(given, passed):
    line, _ = submit.command(given.split())
    assert " ".join(line[2:]) == passed.format(",".join(jars.graphframes()))


def test_a_cluster_gets_none_of_the_local_defaults():
    assert "SPARK_LOCAL_IP" in submit.command(["--master=local[2]", "job.py"])[1]
    assert "SPARK_LOCAL_IP" not in submit.command(["--master", "yarn", "job.py"])[1]
