"""The inputs, the roles of their columns, and the questions that reading one raises."""

import re
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from trustrec_spark.config.inputs import FileSettings, PurchasesSettings
from trustrec_spark.errors import InputError
from trustrec_spark.ingest.vocabulary import NAMES, Export, export_of, fold

ID_NAME = r"(?i)([a-z]+[_ -]|user|customer|item|product)id(:token)?"  # which no id is like
DESCRIPTIONS = ("title", "categories", "brand")  # what a log may say of its items
_ORDER_LINE = ("order_id", "event_type", "cancelled", "returned", "part_of")


@dataclass(frozen=True)
class Kind:
    """An input's roles. Without a header they stand in this order: ids, value, extras."""

    ids: tuple[str, ...]
    value: str | None = None
    needs_value: bool = False
    extras: tuple[str, ...] = ()
    named_only: tuple[str, ...] = ()

    @property
    def required(self) -> tuple[str, ...]:
        return self.roles[: len(self.ids) + self.needs_value]

    @property
    def roles(self) -> tuple[str, ...]:
        return (*self.ids, *filter(None, [self.value]), *self.extras, *self.named_only)


KINDS = {
    "ratings": Kind(("user_id", "item_id"), "rating", True, ("timestamp",), DESCRIPTIONS),
    "purchases": Kind(
        ("user_id", "item_id"), "quantity", False, ("timestamp",), _ORDER_LINE + DESCRIPTIONS
    ),
    "trust": Kind(("truster", "trustee"), "weight"),
    "users": Kind(("user_id",)),
    "items": Kind(("item_id",), extras=("title", "categories")),
    "labels": Kind(("user_id",), "label", True),
    "pairs": Kind(("user_id", "item_id")),
    "lists": Kind(("user_id", "item_id"), "rank", True),
    "item list": Kind(("item_id",)),
    "boosts": Kind(("item_id",), "weight", True),
}


class Question(NamedTuple):
    """What an input leaves open. Each answer is a setting of the input's section, and its value."""

    cause: str
    answers: list[tuple[str, Any]]
    likely: bool  # whether the file itself speaks for the first answer


@dataclass(frozen=True)
class Input:
    """One input of a run: what it is, where it is (fit to be shown), and what it was told."""

    name: str
    where: str
    settings: FileSettings
    aliases: dict[str, str] = field(default_factory=dict)  # further names for roles
    # For a few new rows: how the run understood this input, which settles what they leave open.
    earlier: dict[str, Any] = field(default_factory=dict)
    questions: dict[str, Question] = field(default_factory=dict)  # so far, by their first setting
    export: Export | None = None

    @property
    def kind(self) -> Kind:
        return KINDS[self.name]

    @property
    def is_lookup(self) -> bool:
        """Pairs and lists are looked up in a data set, and have no settings of their own."""
        return self.name in ("pairs", "item list", "lists", "boosts")

    @property
    def set_columns(self) -> dict[str, tuple[str, ...]]:
        """The roles whose columns are set."""
        return self.settings.columns.model_dump(exclude_none=True)

    def with_header(self, names: list[str]) -> "Input":
        """The input with the settings of the export that has these columns, if there is one."""
        if isinstance(self.settings, PurchasesSettings) and (export := export_of(names)):
            return replace(self, settings=export.settings(names, self.settings), export=export)
        return self

    def candidates(self, role: str, names: list[str]) -> list[int]:
        """The positions of the names that suit a role best."""
        folded = [fold(name) for name in names]
        patterns = [fold(self.aliases.get(role, role)), fold(role), *NAMES.get(role, ())]
        if self.kind.ids == (role,):
            patterns.insert(3, "id")
        named = [
            name
            for name in self.set_columns.get(role, ())
            if name != "none" and not name.isdecimal()
        ]
        for pattern in list(map(fold, named)) or patterns:
            if found := [i for i, name in enumerate(folded) if re.fullmatch(pattern, name)]:
                return found
        return []

    def ask(self, cause: str, *answers: tuple[str, Any], likely: bool = False) -> None:
        """Note a question. The caller goes on with the first answer, so that one stop tells all."""
        if self.is_lookup:
            raise self.error(cause, "columns")
        self.questions.setdefault(answers[0][0], Question(cause, list(answers), likely))

    def is_open(self, *roles: str) -> bool:
        """Whether a role's column is in question, so that its values are no cause for another."""
        return any(f"columns.{role}" in self.questions for role in roles)

    def error(self, cause: str, *settings: str) -> InputError:
        """A refusal that names the file, the cause and the settings, any of which would cure it."""
        cure = " or ".join(f"--set {self.name}.{setting}" for setting in settings)
        if cure and self.is_lookup:
            cure = f"a UTF-8 CSV file with the header {','.join(self.kind.required)}"
        return InputError(f"{self.name} {self.where}: {cause}." + (cure and f" Use {cure}"))
