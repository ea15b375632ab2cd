"""`trustrec run` for spark-submit, with the same arguments."""

import sys

from trustrec_spark.cli import main

main(["run", *sys.argv[1:]])
