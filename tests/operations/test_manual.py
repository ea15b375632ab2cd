"""The manual's examples, run as they are written."""

import re
import shlex
from pathlib import Path

import pytest
from runs import ROOT, trustrec

from trustrec_spark.config import loader

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture
def folder(spark, planted, output, monkeypatch):
    """A working folder with the files that the examples name, and a run in `out`."""
    work = output.with_name("work")
    planted.write(work)
    output.rename(work / "out")
    planted.tables["ratings"].iloc[:5, :2].to_csv(work / "pairs.csv", index=False)
    monkeypatch.chdir(work)
    # The shared JVM keeps its own working folder, so it needs the names spelt out.
    return lambda text: re.sub(
        r"(?<![\w/.])(\w+\.csv|out|scored)\b(?! =| /)", lambda m: str(work / m[0]), text
    )


def test_the_python_page(folder):
    names = {}
    for code in examples("docs/python.md", "python"):
        exec(folder(code), names)
    assert names["published"].count() == names["named"].count() == 5 * names["data"].facts.users
    assert names["results"].where("metric = 'ndcg'").first().value > 0


def test_the_mllib_page(spark, folder):
    before, after, whole = found = [{"spark": spark} for _ in range(3)]
    codes = examples("docs/mllib.md", "python")
    for code, names in zip(codes, found, strict=True):
        exec(folder(code), names)
    assert codes[0].splitlines()[1:] == codes[1].splitlines()[1:]
    assert before["lists"].dtypes == after["lists"].dtypes
    assert before["lists"].count() == after["lists"].count() == whole["lists"].count()


def test_the_serving_page(folder, inputs):
    names = {}
    exec(folder(examples("docs/serving.md", "python")[0]), names)
    assert names["current"]().run_id == "night" and len(names["home_page"]) == 10
    trustrec(
        "run",
        *inputs,
        "--output",
        Path("out").resolve(),
        "--run-id",
        "night",
        "--set=recommend.top_n=12",
    )
    assert names["current"]().run_id == Path("out/LATEST").read_text().strip() != "night"


def test_the_readmes_commands(folder):
    lines = "".join(examples("README.md", "sh")).splitlines()
    run, explain = (
        trustrec(*shlex.split(folder(line))[1:]) for line in lines if line.startswith("trustrec")
    )
    assert "Report:" in run.stdout
    assert "Recommendations" in explain.stdout


def test_every_setting_that_a_page_names_exists():
    named = {key for page in PAGES for key in re.findall(r"--set ([a-z_.]+)=", page.read_text())}
    assert named
    named = {re.sub(r"(?<=\.kinds)\..*", "", key) for key in named}  # a table of the user's words
    assert named - {"section.key"} <= dict(loader.keys()).keys()


def test_the_outputs_page(folder):
    names = {}
    exec(examples("docs/outputs.md", "python")[0], names)
    assert names["lists"]["rank"].max() == 10
    printed = [
        trustrec(*shlex.split(folder(line))[1:]) for line in examples("docs/outputs.md", "sh")
    ]
    assert len(printed) == 2
    assert list(Path("scored").glob("*.parquet"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
