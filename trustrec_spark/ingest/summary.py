"""What was understood of each input, in words."""

from typing import Any

from trustrec_spark.ingest.understood import Understood
from trustrec_spark.schemas import DataFacts

_SEPARATORS = {"\t": "tabs", " ": "spaces", ",": "commas", ";": "semicolons", "|": "pipes"}


def describe(facts: DataFacts) -> list[str]:
    """Lines for the start of a run."""
    lines = []
    for name, source in facts.sources.items():
        understood = source["understood"]
        lines.append(f"{name}: {understood['path']} ({_layout(understood)})")
        lines += [f"  {line}" for line in _details(source, understood)]
        if name == "purchases" and len(facts.kinds) > 1:
            lines.append("  " + ", ".join(f"{kind}: {n:,}" for kind, n in facts.kinds.items()))
        lines += [f"  {remark}" for remark in understood.get("remarks", [])]
    sizes = f"{facts.users:,} users, {facts.items:,} items, {facts.events:,} events"
    return [*lines, f"in all: {sizes}, {facts.links:,} links"]


def _layout(understood: Understood) -> str:
    parts = [understood["format"]]
    if separator := understood.get("separator"):
        parts = [
            f"{understood['encoding']} text separated by {_SEPARATORS.get(separator, separator)}"
        ]
        parts.append("header" if understood["header"] else "no header")
    if understood.get("title_lines"):
        parts.append(f"{understood['title_lines']} line(s) of title skipped")
    if understood.get("decimal") == ",":
        parts.append("decimal commas")
    counts = {"files": understood.get("files", 1), "layouts": understood.get("layouts", 1)}
    parts += [f"{count:,} {name}" for name, count in counts.items() if count > 1]
    return ", ".join(parts)


def _details(source: dict[str, Any], understood: Understood) -> list[str]:
    columns = ", ".join(f"{role} = {column}" for role, column in understood["columns"].items())
    if "time" in understood:
        columns += f" ({understood['time']})"
    others = {"attributes": understood.get("attributes"), "unread": understood.get("unread")}
    for key, names in others.items():
        if names:
            columns += f"; {key}: {', '.join(names[:10])}{', ...' * (len(names) > 10)}"
    reasons = "; ".join(f"{why}: {n:,}" for why, n in source["rejected_by_reason"].items())
    counts = [
        f"{source['used']:,} used",
        f"{source['merged']:,} merged",
        *([f"{source['browsing']:,} of browsing"] if source["browsing"] else []),
        *([f"{source['guests']:,} of guests"] if source["guests"] else []),
        *(f"{n:,} {why}" for why, n in source["passed_over"].items()),
        f"{source['rejected']:,} rejected" + (reasons and f" ({reasons})"),
    ]
    lines = [columns, f"{source['rows']:,} rows: {', '.join(counts)}"]
    if "export" in understood:
        lines.insert(0, f"read as {understood['export']}")
    if "scale" in understood:
        low, high = understood["scale"]
        lines.append(f"scale {low:g} to {high:g}, {understood['scale_is']}")
        if understood["scale_is"] == "inferred" and "off the scale" in reasons:
            lines[-1] += "; to keep the ratings off it, use --set ratings.scale=[LOW,HIGH]"
    if "matched" in understood:
        lines.append(f"{understood['matched']:.1%} of its ids have ratings or purchases")
    return lines
