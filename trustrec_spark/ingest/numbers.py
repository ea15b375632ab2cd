"""Numbers as people write them."""

import re
from collections.abc import Callable, Iterable

from pyspark.sql import Column
from pyspark.sql import functions as F

from trustrec_spark.ingest.kinds import Input

_NUMBER = re.compile(r"[-+−(]?[.,]?\d[\d.,]*([eE][-+]?\d+)?[-)]?")
_EITHER = r"[-+−(]?[1-9]\d{0,2}[.,]\d{3}[-)]?"  # 1,200 is a little over one, or twelve hundred
_SPACE = "[ \u00a0\u202f']"


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text))


def mostly(test: Callable[[str], object], values: Iterable[str]) -> bool:
    """Whether four in five of the values that are there pass the test."""
    results = [bool(test(value)) for value in values if value]
    return bool(results) and sum(results) >= 0.8 * len(results)


def decimal_mark(values: list[str], others: list[str], separator: str, source: Input) -> str | None:
    """The mark that a column's values show, or else the other cells. None if nothing shows it."""
    for cells in (values, others):
        sure = (c for c in cells if is_number(c) and not re.fullmatch(_EITHER, c))
        found = [re.findall("[.,]", cell) for cell in sure]
        marks = {each[-1] for each in found if each and each.count(each[-1]) == 1}
        if len(marks) == 1:
            return marks.pop()
    for value in values:
        if re.fullmatch(_EITHER, value) and ("," in value or separator == ";"):
            cause = f"in {value!r}, the mark could set off decimals or thousands"
            raise source.error(cause, "decimal=.", "decimal=,")
    return None


def try_cast(column: str, to: str) -> Column:
    """Null where a cast fails, whether ANSI mode is on or off."""
    return F.expr(f"try_cast({column} AS {to})")


def plain_number(text: Column, mark: str | None) -> Column:
    """A number's text as Spark can cast it: no grouping, a decimal point, a leading minus."""
    plain = text.rlike(r"^-?\d+$" if mark == "," else r"^-?\d+(\.\d+)?$")
    signed = F.regexp_replace(text, r"^\((.*)\)$|^(.*)-$|^−(.*)", "-$1$2$3")
    group = {",": rf"(?:\.|{_SPACE})", ".": f"(?:,|{_SPACE})", None: _SPACE}[mark]
    grouped = rf"^[-+−(]?[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[{mark or '.,'}]\d*)?[-)]?$"
    return (
        F.when(plain, text)
        .when(text.rlike(grouped), F.translate(F.regexp_replace(signed, group, ""), ",", "."))
        .when(text.rlike(f"^(?=.*,){_EITHER}$") & F.lit(mark is None), None)
        .when(text.rlike(f"^{_NUMBER.pattern}$"), F.translate(signed, ",", "."))
    )
