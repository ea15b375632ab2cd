"""The rules of docs/architecture.md, checked against the source."""

import ast
import re
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCE = {path: path.read_text() for path in (ROOT / "trustrec_spark").rglob("*.py")}
PAGE = (ROOT / "docs" / "architecture.md").read_text()
PRIVATE = r"\._j[a-z]|\._(active_spark|gateway|ensure_init)|api\.r\.|java_gateway|sql\.pandas\."


def package_of(path):
    return path.relative_to(ROOT / "trustrec_spark").parts[0].removesuffix(".py")


def imported(text):
    """The names that follow `trustrec_spark` in a file's imports."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("trustrec_spark"):
            yield from node.module.split(".")[1:2] or (alias.name for alias in node.names)


def test_a_package_imports_only_those_below_it_in_the_manuals_table():
    rows = re.findall(r"^\| (`.*?) \|", PAGE.partition("## Packages")[2].split("\n## ")[0], re.M)
    order = [name for row in rows for name in re.findall(r"`(\w+)`", row)]
    assert set(order) == {package_of(path) for path in SOURCE} - {"__init__"}
    upward = {
        (package_of(path), name)
        for path, text in SOURCE.items()
        for name in imported(text)
        if name in order and order.index(name) < order.index(package_of(path))
    }
    assert not upward


def test_sparks_private_names_are_used_in_one_package_whose_files_are_listed():
    assert {package_of(path) for path, text in SOURCE.items() if re.search(PRIVATE, text)} == {
        "jvm"
    }
    files = {path.stem for path in SOURCE if package_of(path) == "jvm"} - {"__init__"}
    assert files == set(re.findall(r"^\| `jvm\.(\w+)`", PAGE, re.M))


def test_no_two_public_classes_have_one_name():
    names = Counter(re.findall(r"^class ([A-Z]\w*)", "\n".join(SOURCE.values()), re.M))
    assert [name for name, count in names.items() if count > 1] == []
