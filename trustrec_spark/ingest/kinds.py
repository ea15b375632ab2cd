"""The inputs, the columns that each has, and the usual names of those columns."""

import re
from dataclasses import dataclass, field
from typing import Any

from trustrec_spark.config.inputs import FileSettings
from trustrec_spark.errors import InputError

_USER = "(user|customer|client|member|account|reviewer|visitor|buyer|profile|person|cust)"
_ITEM = "(item|product|movie|book|article|artist|track|song|game|business|anime|recipe|content)"
_ID = "(id|idx|no|number|code|key)"
_EVENT = "(invoice|order|purchase|transaction|trans|review|rating|event|unix|unixreview)"
ID_NAME = r"(?i)([a-z]+[_ -]|user|customer|item|product)id(:token)?"  # which no id is like
# For each role, patterns of folded names from the surest to the loosest. Its own name beats all.
_SPELLINGS = {
    "user_id": (f"{_USER}{_ID}|uid", _USER, f"{_USER}name|queryid"),
    "item_id": (f"{_ITEM}{_ID}|stockcode|sku|isbn|asin|iid", f"{_ITEM}|parentasin"),
    "rating": (
        f"({_ITEM}|user|review|star|overall)?(ratings?|score)|stars|overall|vote",
        "relevance|(is)?liked?|thumbs?(up)?",
    ),
    "quantity": (
        "(order|item|product)?(qty|quantity)(ordered|sold)?|units|count|plays|playcount",
        "weight",
    ),
    "timestamp": (
        f"{_EVENT}?(date|datetime|timestamp)|(created|rated|purchased|ordered)(at|on)?|ts",
        f"{_EVENT}?(time|dt|ts)|tdat",
    ),
    "order_id": (f"(order|invoice|basket|receipt|transaction){_ID}", "invoice|basket|receipt"),
    "event_type": ("event|(event|action|behaviou?r|interaction)(type|name)?", "(order)?status"),
    "truster": (
        "(trust[eo]r|source|src|from|follower)(user)?(id|nodeid)?|user(id)?[1a](id)?",
        f"{_USER}{_ID}?",
    ),
    "trustee": (
        "(trustee|trusted|target|dst|to|followee|followed|following|friend)(user)?(id|nodeid)?"
        "|user(id)?[2b](id)?",
    ),
    "weight": ("trust(value|score|level|weight|rating)?|value|strength|sign|rating|score",),
    "rank": ("position|pos|place", "score|rating|prediction|relevance"),
    "label": ("(is)?(fake|spam|spammer|shill|attacker)",),
    "title": (f"{_ITEM}?(title|name)", "description"),
    "categories": (f"{_ITEM}?(category|genres?)(name)?", "tags"),
}


def fold(name: str) -> str:
    """A column's name without letter case, spaces or punctuation, or RecBole's `:token`."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name.casefold())


@dataclass(frozen=True)
class Kind:
    """An input's roles. Without a header they stand in this order: ids, value, extras."""

    ids: tuple[str, ...]
    value: str | None = None
    needs_value: bool = False
    extras: tuple[str, ...] = ()

    @property
    def required(self) -> tuple[str, ...]:
        return self.roles[: len(self.ids) + self.needs_value]

    @property
    def roles(self) -> tuple[str, ...]:
        return (*self.ids, *filter(None, [self.value]), *self.extras)


KINDS = {
    "ratings": Kind(("user_id", "item_id"), "rating", True, ("timestamp",)),
    "purchases": Kind(
        ("user_id", "item_id"), "quantity", False, ("timestamp", "order_id", "event_type")
    ),
    "trust": Kind(("truster", "trustee"), "weight"),
    "users": Kind(("user_id",)),
    "items": Kind(("item_id",), extras=("title", "categories")),
    "labels": Kind(("user_id",), "label", True),
    "pairs": Kind(("user_id", "item_id")),
    "lists": Kind(("user_id", "item_id"), "rank", True),
    "item list": Kind(("item_id",)),
}


@dataclass(frozen=True)
class Input:
    """One input of a run: what it is, where it is (fit to be shown), and what it was told."""

    name: str
    where: str
    settings: FileSettings
    aliases: dict[str, str] = field(default_factory=dict)  # further names for roles
    # For a few new rows: how the run understood this input, which settles what they leave open.
    earlier: dict[str, Any] = field(default_factory=dict)

    @property
    def kind(self) -> Kind:
        return KINDS[self.name]

    @property
    def is_lookup(self) -> bool:
        """Pairs and lists are looked up in a data set, and have no settings of their own."""
        return self.name in ("pairs", "item list", "lists")

    @property
    def told(self) -> dict[str, str]:
        """The roles whose column is set."""
        return self.settings.columns.model_dump(exclude_none=True)

    def candidates(self, role: str, names: list[str]) -> list[int]:
        """The positions of the names that suit a role best."""
        folded = [fold(name) for name in names]
        patterns = [fold(self.aliases.get(role, role)), fold(role), *_SPELLINGS[role]]
        if self.kind.ids == (role,):
            patterns.insert(3, "id")
        if self.told.get(role, "none") != "none" and not self.told[role].isdecimal():
            patterns = [fold(self.told[role])]
        for pattern in patterns:
            if found := [i for i, name in enumerate(folded) if re.fullmatch(pattern, name)]:
                return found
        return []

    def error(self, cause: str, *settings: str) -> InputError:
        """A refusal that names the file, the cause and the settings, any of which would cure it."""
        cure = " or ".join(f"--set {self.name}.{setting}" for setting in settings)
        if cure and self.is_lookup:
            cure = f"a UTF-8 CSV file with the header {','.join(self.kind.required)}"
        return InputError(f"{self.name} {self.where}: {cause}." + (cure and f" Use {cure}"))
