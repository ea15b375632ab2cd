"""One user's list in words: what they could be told, and then the people and paths behind it."""

from typing import Any

from trustrec_spark.errors import InputError
from trustrec_spark.runs import Run
from trustrec_spark.schemas import TRUST_LEVELS, DataFacts

Row = dict[str, Any]
PER_ITEM = 3  # people named for each recommendation
REASONS = {
    "taste": "by taste",
    "trusted_users": "through trusted users",
    "popular": "popular",
    "new": "new",
}
FOR_THE_USER = {
    "taste": "Picked for you",
    "trusted_users": "Found through people in your network",
    "popular": "Popular with others",
    "new": "New in the catalogue",
}


def explain(run: Run, user_id: str, paths: bool = False) -> list[str]:
    """The lines to print. Only the rows that concern this user are read into memory.

    Trust is shown for a user who declared links, and with `paths` for anyone.
    """
    found = run.users(user_id=[user_id])
    if not found:
        raise InputError(f"{run.path} has no user {user_id!r}. Write the id as it is in the input.")
    user, own_id = [found[0]["user"]], [found[0]["user_id"]]
    facts = DataFacts.model_validate(run.facts("ingest"))
    listed = run.rows(run.published("recommendations"), user_id=own_id)
    listed.sort(key=lambda row: row["rank"])
    edges = sorted(run.rows(run.published("trust"), truster=own_id), key=lambda r: -r["weight"])
    paths = paths or any(edge["declared"] for edge in edges)
    edges = edges if paths else []
    people = {edge["trustee"] for edge in edges} | {p for r in listed for p in r["via_users"] or ()}
    likes = _likes(run, facts, people, [row["item_id"] for row in listed])
    title = labels(run, {row.get(key) for row in listed for key in ("item_id", "because_item_id")})

    taken = len(_pairs(run, facts, user=user))
    lines = [f"User {user_id} in run {run.name}. Items rated or bought: {taken:,}.", ""]
    lines.append("Recommendations" if listed else "No item is left to recommend.")
    for row in listed:
        predicted = f", predicted rating {row['predicted_rating']:.1f}" if facts.explicit else ""
        lines.append(f"{row['rank']:>3}. {title[row['item_id']]}{predicted}")
        liked, via = likes[row["item_id"]], row["via_users"] or ()
        friends = [str(person) for person in via if person in liked]
        lines.append(f"       {in_words(row, title, friends, facts.explicit)}")
        behind = [edge for edge in edges if edge["trustee"] in liked]
        behind.sort(key=lambda edge: edge["trustee"] not in via)
        for edge in behind[:PER_ITEM]:
            rating = liked[edge["trustee"]]
            did = f"rated it {rating:g}" if facts.explicit and rating is not None else "has it"
            lines.append(f"         user {edge['trustee']} {did}: {_route(edge)}")
    lines += ["", *_suspicion(run, user, own_id)]
    if paths:
        lines += ["", "Trust" if edges else "Trusts nobody."]
    return lines + [f"  user {e['trustee']}: {_route(e)}{_levels(e)}" for e in edges]


def in_words(row: Row, title: dict[Any, str], friends: list[str], explicit: bool) -> str:
    """Why an item is listed, in words that reveal nothing but the user's own items and links."""
    parts = []
    if (because := row.get("because_item_id")) is not None:
        parts.append(f"Because you {'liked' if explicit else 'chose'} {title[because]}")
    if friends:
        parts.append(f"Liked by {', '.join(friends)}, whom you trust")
    return ". ".join(parts) or FOR_THE_USER[row["reason"]]


def labels(run: Run, item_ids: set[Any]) -> dict[Any, str]:
    return {row["item_id"]: item_label(row) for row in run.items(item_id=list(item_ids - {None}))}


def item_label(item: Row) -> str:
    return f"{item['title']} [{item['item_id']}]" if item["title"] else f"item {item['item_id']}"


def _likes(
    run: Run, facts: DataFacts, user_ids: set[Any], item_ids: list[Any]
) -> dict[Any, dict[Any, float | None]]:
    """For each of the items, those of the users who liked it, with their rating."""
    users = {row["user"]: row["user_id"] for row in run.users(user_id=list(user_ids))}
    items = {row["item"]: row["item_id"] for row in run.items(item_id=item_ids)}
    likes: dict[Any, dict[Any, float | None]] = {item_id: {} for item_id in item_ids}
    for pair in _pairs(run, facts, user=list(users), item=list(items)):
        if pair["rating"] is None or pair["rating"] >= facts.least_liked:
            likes[items[pair["item"]]][users[pair["user"]]] = pair["rating"]
    return likes


def _pairs(run: Run, facts: DataFacts, **among: list[int]) -> list[Row]:
    """Some rows of PAIRS. Formats 1 and 2 stored those in place of the events."""
    rows = run.rows(run.stored("ingest", "events"), **among)
    if not rows or run.manifest["format_version"] < 3:
        return rows
    from trustrec_spark.data.pairs import pairs_of_rows  # Numba is slow to import

    return pairs_of_rows(rows, facts)


def _suspicion(run: Run, user: list[int], user_id: list[Any]) -> list[str]:
    (suspect,) = run.rows(run.published("suspects"), user_id=user_id)
    if suspect["flagged"]:
        target = labels(run, {suspect["target_item_id"]}).get(suspect["target_item_id"])
        about = f", with the target {target}" if target else ""
        return [f"Flagged as fake and left out of the models{about}.", suspect["reason"]]
    found = []
    if run.has("shilling", "suspects"):
        found = run.rows(run.stored("shilling", "suspects"), user=user)
    held_items = [item for row in found for item in row.get("held_items") or ()]
    held = "; ".join(map(item_label, run.items(item=held_items)))
    return ["Not flagged as fake.", *([f"Part of a capped surge on: {held}"] if held else [])]


def _route(edge: Row) -> str:
    path = edge["path"] or ()
    through = " -> ".join(map(str, path)) if len(path) > 2 else None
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
