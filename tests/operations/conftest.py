"""One small run that the tests share. A copy of its folder lets a test skip the stages it keeps."""

import shutil

import pytest
from runs import trustrec

from trustrec_spark.evaluation.community import community


@pytest.fixture(scope="session")
def planted():
    result = community(users=200, fakes=30)
    result.tables["items"]["title"] += " <script>\x1b[2J"
    return result


@pytest.fixture(scope="session")
def inputs(planted, tmp_path_factory):
    """The input options of `trustrec run`."""
    paths = planted.write(tmp_path_factory.mktemp("shop") / "input")
    return [f"--{name}={path}" for name, path in paths.items()]


@pytest.fixture(scope="session")
def night(spark, inputs, tmp_path_factory):
    """The folder of an uninterrupted run named `night`. Tests only read it."""
    output = tmp_path_factory.mktemp("published") / "out [1]"
    trustrec("run", *inputs, "--output", output, "--run-id", "night")
    return output / "runs" / "night"


@pytest.fixture
def output(night, tmp_path):
    """An output folder of the test's own, whose latest run is `night`."""
    return shutil.copytree(night.parents[1], tmp_path / "out")


@pytest.fixture
def unpublished(output):
    """Makes a run in `output` that has finished the stages of `night` and no more."""

    def make(name):
        folder = output / "runs" / name
        sealed = shutil.ignore_patterns("manifest.json", "report.html")
        shutil.copytree(output / "runs" / "night", folder, ignore=sealed)
        (folder / "_owner").write_text("gone")
        return folder

    return make
