"""One user's list in words: what they could be told, and then the people and paths behind it."""

from typing import Any

from trustrec_spark.errors import InputError
from trustrec_spark.schemas import TRUST_LEVELS, DataFacts
from trustrec_spark.store import Run

Row = dict[str, Any]
PER_ITEM = 3  # people named for each recommendation
REASONS = {"taste": "by taste", "trusted_users": "through trusted users", "popular": "popular"}
TOLD = {
    "taste": "Picked for you",
    "trusted_users": "Found through people in your network",
    "popular": "Popular with others",
}


def explain(run: Run, user_id: str, paths: bool = False) -> list[str]:
    """The lines to print. Only the rows that concern this user are read into memory.

    Trust is shown for a user who declared links, and with `paths` for anyone.
    """
    found = run.rows("ingest", "users", user_id=[user_id])
    if not found:
        raise InputError(f"{run.path} has no user {user_id!r}. Write the id as it is in the input.")
    user, facts = [found[0]["user"]], DataFacts.model_validate(run.facts("ingest"))
    (suspect,) = run.rows("shilling", "suspects", user=user)
    listed = sorted(run.rows("recommend", "recommendations", user=user), key=lambda r: r["rank"])
    edges = sorted(run.rows("trust", "trust", truster=user), key=lambda r: -r["weight"])
    paths = paths or any(edge["declared"] for edge in edges)
    edges = edges if paths else []
    own = run.rows("ingest", "events", user=user)
    offered, held = [row["item"] for row in listed], suspect.get("held_items") or []
    people = {p for edge in edges for p in (edge["trustee"], *(edge["path"] or ()))}
    people |= {p for row in listed for p in row["via"] or ()}
    theirs = run.rows("ingest", "events", user=list(people), item=offered)
    theirs = [e for e in theirs if e["rating"] is None or e["rating"] >= facts.least_liked]
    named = {*offered, *held, suspect["target_item"], *(row.get("because") for row in listed)}
    title = labels(run, named)
    name = {row["user"]: row["user_id"] for row in run.rows("ingest", "users", user=list(people))}

    lines = [f"User {user_id} in run {run.name}. Items rated or bought: {len(own):,}.", ""]
    lines.append("Recommendations" if listed else "No item is left to recommend.")
    for row in listed:
        predicted = f", predicted rating {row['predicted_rating']:.1f}" if facts.explicit else ""
        lines.append(f"{row['rank']:>3}. {title[row['item']]}{predicted}")
        liked = {event["user"]: event for event in theirs if event["item"] == row["item"]}
        friends = [str(name[person]) for person in row["via"] or () if person in liked]
        lines.append(f"       {told(row, title, friends, facts.explicit)}")
        behind = [edge for edge in edges if edge["trustee"] in liked]
        behind.sort(key=lambda edge: edge["trustee"] not in (row["via"] or ()))
        for edge in behind[:PER_ITEM]:
            rating = liked[edge["trustee"]]["rating"]
            did = f"rated it {rating:g}" if facts.explicit and rating is not None else "has it"
            lines.append(f"         user {name[edge['trustee']]} {did}: {_route(edge, name)}")
    lines += ["", *_suspicion(suspect, title)]
    if paths:
        lines += ["", "Trust" if edges else "Trusts nobody."]
    return lines + [f"  user {name[e['trustee']]}: {_route(e, name)}{_levels(e)}" for e in edges]


def told(row: Row, title: dict[int, str], friends: list[str], explicit: bool) -> str:
    """Why an item is listed, in words that reveal nothing but the user's own items and links."""
    parts = []
    if row.get("because") is not None:
        parts.append(f"Because you {'liked' if explicit else 'chose'} {title[row['because']]}")
    if friends:
        parts.append(f"Liked by {', '.join(friends)}, whom you trust")
    return ". ".join(parts) or TOLD[row["reason"]]


def labels(run: Run, items: set[int | None]) -> dict[int, str]:
    found = run.rows("ingest", "items", item=list(items - {None}))
    return {row["item"]: item_label(row) for row in found}


def item_label(item: Row) -> str:
    return f"{item['title']} [{item['item_id']}]" if item["title"] else f"item {item['item_id']}"


def _suspicion(suspect: Row, title: dict[int, str]) -> list[str]:
    if suspect["flagged"]:
        target = suspect["target_item"]
        about = "" if target is None else f", with the target {title[target]}"
        return [f"Flagged as fake and left out of the models{about}.", suspect["reason"]]
    held = "; ".join(title[item] for item in suspect.get("held_items") or ())
    return ["Not flagged as fake.", *([f"Part of a capped surge on: {held}"] if held else [])]


def _route(edge: Row, name: dict[int, Any]) -> str:
    path = edge["path"] or ()
    through = " -> ".join(str(name[person]) for person in path) if len(path) > 2 else None
    if edge["declared"]:
        how = "declared" + (f", and by the path {through}" if through else "")
    else:
        how = f"by the path {through}" if through else "inferred from taste"
    return f"trust {edge['weight']:.2f}, {how}"


def _levels(edge: Row) -> str:
    """The fuzzy trust vector, strongest level first."""
    levels = sorted(zip(edge["levels"] or (), TRUST_LEVELS, strict=False), reverse=True)
    shown = [f"{level} {share:.0%}" for share, level in levels if share >= 0.005]
    return f" ({', '.join(shown)})" if shown else ""
