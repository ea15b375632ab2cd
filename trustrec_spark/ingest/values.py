"""Numbers, flags and blanks as people write them."""

import re
import unicodedata
from collections.abc import Callable, Iterable

from pyspark.sql import Column
from pyspark.sql import functions as F

from trustrec_spark.ingest.kinds import Input

MISSING = r"(?i)^\s*(|null|none|nan|nat|n/?a|\\N|0000-00-00.*)\s*$"
FLAGS = {"1": 1, "1.0": 1, "0": 0, "0.0": 0, "true": 1, "false": 0, "yes": 1, "no": 0}
_NUMBER = re.compile(r"[-+−(]?[.,]?\d[\d.,]*([eE][-+]?\d+)?[-)]?")
_EITHER = r"[-+−(]?[1-9]\d{0,2}[.,]\d{3}[-)]?"  # 1,200 is a little over one, or twelve hundred
_DIGITS = r"(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?"
_FULL_WIDTH = "".join(map(chr, range(0xFF0B, 0xFF1A)))  # signs, marks and digits
_SPACE = "[ \u00a0\u202f']"


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def present(values: Iterable[str]) -> list[str]:
    return [value for value in values if not re.match(MISSING, value)]


def mostly(test: Callable[[str], object], values: Iterable[str]) -> bool:
    """Whether four in five of the values that are there pass the test."""
    results = [bool(test(value)) for value in present(values)]
    return bool(results) and sum(results) >= 0.8 * len(results)


def flags(values: Iterable[str]) -> set[int]:
    """Which of 0 and 1 occur in a column that holds nothing else."""
    found = {FLAGS.get(value.lower(), -1) for value in present(values)}
    return set() if -1 in found else found


def shape(text: str) -> str:
    """The text with each number as 9, and each run of words as a."""
    return re.sub(r"[^\W\d]+( [^\W\d]+)*", "a", re.sub(r"\d+([.,]\d+)?", "9", text))


def decimal_mark(values: list[str], others: list[str], separator: str, source: Input) -> str | None:
    """The mark that a column's values show, or else the other cells. None if nothing shows it."""
    for cells in (values, others):
        sure = (c for c in cells if is_number(c) and not re.fullmatch(_EITHER, c))
        found = [re.findall("[.,]", cell) for cell in sure]
        marks = {each[-1] for each in found if each and each.count(each[-1]) == 1}
        if len(marks) == 1:
            return marks.pop()
    if mark := source.earlier.get("decimal"):
        return mark
    for value in values:
        if re.fullmatch(_EITHER, value) and ("," in value or separator == ";"):
            cause = f"in {value!r}, the mark could set off decimals or thousands"
            source.ask(cause, ("decimal", "."), ("decimal", ","))
            return "."
    return None if separator == ";" or not any("." in value for value in values) else "."


def looked_up(text: Column, words: dict[str, int]) -> Column:
    """The number that a word stands for, or null."""
    return F.try_element_at(F.create_map(*(F.lit(x) for pair in words.items() for x in pair)), text)


def plain_number(text: Column, mark: str | None) -> Column:
    """A number's text as Spark can cast it: no grouping, a decimal point, a leading minus.

    Other text is null, and so is a value that needs the `mark` when that is not known.
    """
    plain = F.when(text.rlike(r"^-?\d+(\.\d+)?$" if mark == "." else r"^-?\d+$"), text)
    text = F.translate(text, _FULL_WIDTH, unicodedata.normalize("NFKC", _FULL_WIDTH))
    signed = F.regexp_replace(text, r"^\((.*)\)$|^(.*)-$|^−(.*)", "-$1$2$3")
    group = {",": rf"(?:\.|{_SPACE})", ".": f"(?:,|{_SPACE})", None: _SPACE}[mark]
    grouped = _signed(rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[{mark or '.,'}]\d*)?")
    return (
        plain.when(text.rlike(grouped), F.translate(F.regexp_replace(signed, group, ""), ",", "."))
        .when(text.rlike(f"^{_EITHER}$") & F.lit(mark is None), None)
        .when(text.rlike(_signed(_DIGITS)), F.translate(signed, ",", "."))
        .when(text.rlike("(?i)^(true|yes)$"), "1")
        .when(text.rlike("(?i)^(false|no)$"), "0")
    )


def _signed(digits: str) -> str:
    return rf"^(?:[-+−]?{digits}|{digits}-|\({digits}\))$"
