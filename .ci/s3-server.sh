# Source this with a scratch folder. It starts SeaweedFS on loopback as a background job, fetches
# Hadoop's S3 connector for Spark 4.3, and exports what tests/operations/test_s3.py looks for.
tools=${XDG_CACHE_HOME:-$HOME/.cache}/trustrec-ci
weed=$(command -v weed || echo "$tools/seaweedfs/bin/weed")
[[ -x $weed ]] || micromamba create --yes --quiet --prefix "$tools/seaweedfs" -c conda-forge seaweedfs

export TEST_S3_JARS=$tools/s3-jars TEST_S3_ENDPOINT=http://127.0.0.1:18333
for jar in org.apache.hadoop:hadoop-aws:3.5.0 software.amazon.awssdk:bundle:2.35.4 \
  software.amazon.s3.analyticsaccelerator:analyticsaccelerator-s3:1.3.1; do
  mvn --batch-mode --quiet dependency:copy -Dartifact=$jar -DoutputDirectory="$TEST_S3_JARS"
done

mkdir -p "$1/s3"
AWS_ACCESS_KEY_ID=test-key AWS_SECRET_ACCESS_KEY=test-secret-not-for-logs \
  "$weed" server -dir="$1/s3" -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false \
  -master.port=19333 -master.volumeSizeLimitMB=64 -volume.port=18080 -volume.max=100 \
  -volume.preStopSeconds=0 -filer.port=18888 -s3 -s3.port=18333 -s3.port.iceberg=0 \
  >"$1/s3.log" 2>&1 &
curl --silent --output /dev/null --retry 60 --retry-delay 1 --retry-connrefused $TEST_S3_ENDPOINT
