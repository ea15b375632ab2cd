"""`trustrec predict` for spark-submit, with the same arguments."""

import sys

from trustrec_spark.cli import main

main(["predict", *sys.argv[1:]])
