"""Running the command, in this process or in its own, and reading what it published."""

import hashlib
import json
import os
import sys
from pathlib import Path

import pandas as pd
from click.testing import CliRunner

from trustrec_spark.cli import main

ROOT = Path(__file__).parents[2]
TRUSTREC = Path(sys.executable).with_name("trustrec")
SUBMIT = ROOT / "spark-submit.sh"
ENVIRONMENT = os.environ | {"PYSPARK_DRIVER_PYTHON": sys.executable}


def trustrec(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def latest(output):
    return output / "runs" / (output / "LATEST").read_text().strip()


def manifest(run):
    return json.loads((run / "manifest.json").read_text())


def lists(run):
    return pd.read_parquet(run / "recommendations").sort_values(
        ["user_id", "rank"], ignore_index=True
    )


def assert_same_lists(run, other):
    pd.testing.assert_frame_equal(lists(run), lists(other), atol=1e-3)


def contents(folder):
    """A digest of every file, by its path in the folder."""
    found = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): hashlib.sha256(path.read_bytes()).digest() for path in found}
