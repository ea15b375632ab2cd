"""Against the S3 server on loopback that .ci/run starts."""

import os
import secrets
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from pyarrow.fs import S3FileSystem, copy_files
from runs import ENVIRONMENT, ROOT, SUBMIT, TRUSTREC, assert_same_lists, contents, latest, trustrec

ENDPOINT, JARS = os.environ.get("TEST_S3_ENDPOINT"), os.environ.get("TEST_S3_JARS")
KEY, SECRET = "test-key", "test-secret-not-for-logs"
S3A = {
    "endpoint": ENDPOINT,
    "endpoint.region": "us-east-1",
    "path.style.access": "true",
    "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    "access.key": KEY,
    "secret.key": SECRET,
}


@pytest.mark.skipif(not (ENDPOINT and JARS), reason="no S3 server: .ci/run starts one")
def test_a_run_reads_from_and_publishes_to_s3_and_keeps_the_secret(
    inputs, output, night, planted, tmp_path
):
    assert urlsplit(ENDPOINT).hostname == "127.0.0.1"
    s3 = S3FileSystem(
        access_key=KEY,
        secret_key=SECRET,
        endpoint_override=ENDPOINT,
        region="us-east-1",
        allow_bucket_creation=True,
    )
    bucket = f"shop-{secrets.token_hex(4)}"
    s3.create_dir(bucket)
    for folder, name in ((Path(inputs[0].split("=", 1)[1]).parent, "in"), (output, "out")):
        copy_files(str(folder), f"{bucket}/{name}", destination_filesystem=s3)
    spark = [f"--conf=spark.hadoop.fs.s3a.{key}={value}" for key, value in S3A.items()]
    spark += ["--jars", ",".join(map(str, Path(JARS).glob("*.jar")))]
    remote = [f"--{name}=s3a://{KEY}:{SECRET}@{bucket}/in/{name}.csv" for name in planted.tables]
    remote += ["--output", f"s3a://{bucket}/out", "--set", "publish.keep_runs=1"]

    def call(*command, **more):
        done = subprocess.run(command, env=ENVIRONMENT | more, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-5000:]
        assert SECRET not in done.stdout + done.stderr
        return done.stdout

    call(SUBMIT, *spark, ROOT / "jobs" / "pipeline.py", *remote)
    copy = tmp_path / "copy"
    copy.mkdir()
    copy_files(f"{bucket}/out", str(copy), source_filesystem=s3)
    assert not contents(copy / "runs" / "night")
    assert_same_lists(latest(copy), night)
    assert not any(SECRET.encode() in p.read_bytes() for p in copy.rglob("*") if p.is_file())
    user = ["--user", planted.newcomer]
    local_spark = {"PYSPARK_SUBMIT_ARGS": " ".join([*spark, "pyspark-shell"])}
    text = call(TRUSTREC, "explain", "--run", f"s3a://{bucket}/out", *user, **local_spark)
    assert text == trustrec("explain", "--run", copy, *user).stdout
