import os
import runpy
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest
from pyspark import SparkContext, SparkFiles
from runs import ENVIRONMENT, ROOT, SUBMIT, TRUSTREC
from tables import dataset

from trustrec_spark import ingest, pipeline, session, shilling
from trustrec_spark.config import Settings
from trustrec_spark.errors import InputError
from trustrec_spark.jvm import process, threads
from trustrec_spark.ml import Recommender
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
    command = [
        TRUSTREC,
        "run",
        "--ratings",
        "r.csv",
        "--trust",
        "t.csv",
        "--output",
        tmp_path / "out",
    ]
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


def test_graphframes_is_demanded_only_by_a_run_that_will_use_it(spark, monkeypatch, tmp_path):
    monkeypatch.setattr(session, "GRAPHFRAMES", "org/graphframes/Absent.class")
    coordinate = r"--packages io\.graphframes:graphframes-spark\d_2"
    for trust, message in ((None, "no such file"), ("t.csv", coordinate)):
        request = pipeline.Request(ingest.Inputs(ratings="missing.csv", trust=trust))
        with pytest.raises(InputError, match=message):
            pipeline.run(spark, request, str(tmp_path))


def test_the_stages_and_the_estimator_name_a_missing_jar_too(spark, monkeypatch):
    monkeypatch.setattr(session, "GRAPHFRAMES", "org/graphframes/Absent.class")
    data = dataset(spark, [(0, 0, 3), (1, 0, 4)], [(0, 1)])
    with pytest.raises(InputError, match="no GraphFrames jar"):
        shilling.find_suspects(data, Settings().shilling)
    with pytest.raises(InputError, match="no GraphFrames jar"):
        Recommender(trust=data.links).fit(data.pairs)


@pytest.mark.parametrize(("version", "refused"), [("3.5.7", True), ("4.0.0", False)])
def test_spark_3_is_refused_on_java_21(version, refused, monkeypatch):
    spark = Mock(version=version, _jsc=None)
    monkeypatch.setattr(process, "java_version", lambda: "21")
    with pytest.raises(InputError, match="on Java 21") if refused else nullcontext():
        session.check(spark)


def test_a_killed_jvm_gives_one_line_and_no_traceback(inputs, tmp_path):
    command = [TRUSTREC, "run", *inputs, "--output", tmp_path]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        next(line for line in run.stderr if "trust started" in line)
        next(child for child in run.children() if child.name() == "java").kill()
        rest = run.stderr.read()
    assert run.returncode == 1
    assert rest.startswith("Error: Spark's JVM") and "Traceback" not in rest, rest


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


def submitted(line):
    """The options that spark-submit would go by, and the job with its arguments."""
    words, environment = submit.command(line.split())
    options, job = submit._split(words[1:])
    return dict(options), " ".join(job), environment, " ".join(words)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The site's spark-defaults.conf, not yet written, in the working folder."""
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    monkeypatch.delenv("SPARK_LOCAL_IP", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path / "spark-defaults.conf"


@pytest.mark.parametrize(
    ("options", "defaults", "passed"),
    [
        ("", "", "{}"),
        ("--jars a.jar", "spark.jars b.jar", "a.jar,{}"),
        ("--py-files h.py -v --jars=a.jar", "", "a.jar,{}"),
        ("--conf spark.jars=a.jar", "", "a.jar,{}"),
        ("", "# spark.jars c.jar\nspark.jars = a.jar,\\\n  hdfs\\:/b.jar", "a.jar,hdfs:/b.jar,{}"),
        ("--properties-file own.conf", "spark.jars b.jar", "own.jar,{}"),
        ("--jars graphframes.jar", "", "graphframes.jar"),
    ],
)
def test_spark_submit_gets_graphframes_beside_the_users_jars(site, options, defaults, passed):
    site.write_text(defaults)
    Path("own.conf").write_text("spark.jars own.jar")
    given, job, *_ = submitted(f"{options} job.py --jars")
    assert (given["--jars"], job) == (passed.format(",".join(jars.graphframes())), "job.py --jars")


def test_our_job_gets_graphframes_only_if_it_may_use_it(site):
    job = f"{ROOT}/jobs/pipeline.py --ratings r.csv"
    assert "--jars" not in submitted(job)[0]
    assert all("--jars" in submitted(f"{job} {s}")[0] for s in ("--trust t", "--set model=fst-cf"))


def test_a_cluster_gets_none_of_the_local_defaults(site):
    assert "SPARK_LOCAL_IP" in submitted("--master=local[2] job.py")[2]
    assert "SPARK_LOCAL_IP" not in submitted("--master yarn job.py")[2]
    assert "driver.python" in submitted("--master yarn job.py")[3]
    site.write_text("spark.master yarn\nspark.submit.deployMode cluster")
    assert "SPARK_LOCAL_IP" not in submitted("job.py")[2]
    assert "driver.python" not in submitted("job.py")[3]


def test_a_properties_file_adds_to_the_sites_defaults(site):
    site.write_text("spark.a site\nspark.b site\nspark.master local[1]")
    Path("own.conf").write_text("spark.b own")
    Path("job.py").write_text(
        "from pyspark import SparkConf, SparkContext\n"
        "SparkContext._ensure_initialized()\n"
        "print(SparkConf().get('spark.a'), SparkConf().get('spark.b'))"
    )
    command = [SUBMIT, "--properties-file", "own.conf", "job.py"]
    environment = ENVIRONMENT | {"SPARK_CONF_DIR": str(site.parent)}
    assert subprocess.check_output(command, env=environment, text=True).split() == ["site", "own"]


def test_a_local_session_keeps_the_sites_class_path(site, monkeypatch):
    site.write_text("spark.driver.extraClassPath /site/*")
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setattr(process, "launch", launch := Mock())
    monkeypatch.setattr(SparkContext, "_jvm", None)
    session._launch(0, None, True)
    found = launch.call_args.args[0].get("spark.driver.extraClassPath")
    assert found.split(os.pathsep) == [*jars.graphframes(), "/site/*"]


def test_a_job_that_succeeds_returns(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["pipeline.py", "--help"])
    assert runpy.run_path(str(ROOT / "jobs" / "pipeline.py"))["__doc__"]
    monkeypatch.setattr(sys, "argv", ["pipeline.py", "--output", "out"])
    with pytest.raises(SystemExit, match="2"):
        runpy.run_path(str(ROOT / "jobs" / "pipeline.py"))


def test_jobs_side_by_side_stay_in_the_callers_group(spark):
    context = spark.sparkContext
    context.setLocalProperty("spark.jobGroup.id", "nightly")
    try:
        threads.together(spark.range(1).collect, spark.range(2).collect)
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    context._jsc.sc().listenerBus().waitUntilEmpty()
    assert len(context.statusTracker().getJobIdsForGroup("nightly")) == 2


def test_sparks_scratch_files_and_sockets_are_private(spark):
    folder = Path(SparkFiles.getRootDirectory()).parents[1]
    assert folder.stat().st_mode & 0o777 == 0o700
    assert list(folder.glob("blockmgr-*"))
    assert list(folder.glob(".*.sock")) or spark.version < "4.1"  # which uses TCP


def test_scratch_goes_at_exit_or_after_a_kill_with_the_next_run(tmp_path):
    make = f"from trustrec_spark.session import scratch; scratch.private_folder({str(tmp_path)!r})"
    (tmp_path / "trustrec-demo-mine").mkdir()
    living = Path(session.scratch.private_folder(str(tmp_path)))
    subprocess.run([sys.executable, "-c", f"{make}; import os; os.kill(os.getpid(), 9)"])
    assert len(list(tmp_path.iterdir())) == 3
    subprocess.run([sys.executable, "-c", make], check=True)
    assert {path.name for path in tmp_path.iterdir()} == {living.name, "trustrec-demo-mine"}


def test_a_small_memory_gets_fewer_workers_and_a_smaller_one_is_refused(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 16)
    monkeypatch.setattr(local, "memory", lambda: 3 * 10**9)
    assert (local.master(), int(local.heap()[:-1]) < 700) == ("local[1]", True)
    monkeypatch.setattr(local, "memory", lambda: 64 * 2**30)
    assert local.master() == "local[*]"
    monkeypatch.setattr(local, "memory", lambda: 2**31)
    with pytest.raises(InputError, match="needs 3 GB"):
        local.heap()
