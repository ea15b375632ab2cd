"""The names and words that inputs use, from words.toml, and the exports in exports/."""

import re
import tomllib
from collections.abc import Sequence
from functools import cache
from importlib import resources

from trustrec_spark.config.base import Section
from trustrec_spark.config.inputs import PurchasesSettings

_FOLDER = resources.files(__package__)
_WORDS = tomllib.loads((_FOLDER / "words.toml").read_text(encoding="utf-8"))


def _by_word(table: str) -> dict[str, str]:
    return {word: meaning for meaning, words in _WORDS[table].items() for word in words.split()}


NAMES = {
    role: [pattern.format(**_WORDS["parts"]) for pattern in patterns]
    for role, patterns in _WORDS["names"].items()
}
HINTS: dict[str, str] = _WORDS["hints"]
GUEST_IDS: str = _WORDS["guest_ids"]
KIND_WORDS, LIKELY_KINDS, ZONES = _by_word("kinds"), _by_word("likely_kinds"), _by_word("zones")


class Export(Section):
    """A kind of file that some product writes, and the settings with which to read it."""

    name: str
    recognised_by: tuple[tuple[str, ...], ...]
    """A file is this export if it has all the columns of one of these lists."""
    match_case: bool = False
    purchases: PurchasesSettings

    def settings(self, names: Sequence[str], given: PurchasesSettings) -> PurchasesSettings:
        """The export's settings for the columns that a file has, under what the user has set."""
        own, present = self.purchases, {*map(fold, names), "none"}
        columns = {
            role: tuple(name for name in places if fold(name) in present) or None
            for role, places in own.columns.model_dump(exclude_none=True).items()
        }
        columns |= given.columns.model_dump(exclude_none=True)
        unset = {key: value for key, value in own if getattr(given, key) is None}
        merged = {
            "columns": own.columns.model_copy(update=columns),
            "kinds": own.kinds | given.kinds,
        }
        return given.model_copy(update=unset | merged)


def fold(name: str) -> str:
    """A column's name without letter case, spaces or punctuation, or RecBole's `:token`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.casefold())


def is_named(name: str, role: str) -> bool:
    return any(re.fullmatch(pattern, fold(name)) for pattern in NAMES[role])


def export_of(names: Sequence[str]) -> Export | None:
    """The export that a file with these columns is, if any."""
    for export in exports():
        spelling = str if export.match_case else fold
        present = set(map(spelling, names))
        if any(present.issuperset(map(spelling, each)) for each in export.recognised_by):
            return export
    return None


@cache
def exports() -> list[Export]:
    files = sorted((_FOLDER / "exports").iterdir(), key=lambda file: file.name)
    return [
        Export(**tomllib.loads(file.read_text(encoding="utf-8")))
        for file in files
        if file.name.endswith(".toml")
    ]
