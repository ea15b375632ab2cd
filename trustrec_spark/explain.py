"""One user's list in words, with the people, trust paths and items behind it."""

from typing import Any

from trustrec_spark.errors import InputError
from trustrec_spark.schemas import TRUST_LEVELS
from trustrec_spark.store import Run

Row = dict[str, Any]
PER_ITEM = 3  # people, and own items, named for each recommendation
REASONS = {"taste": "by taste", "trusted_users": "through trusted users", "popular": "popular"}


def explain(run: Run, user_id: str) -> list[str]:
    """The lines to print. Only the rows that concern this user are read into memory."""
    found = run.rows("ingest", "users", user_id=[user_id])
    if not found:
        raise InputError(f"{run.path} has no user {user_id!r}. Write the id as it is in the input.")
    user = [found[0]["user"]]
    (suspect,) = run.rows("shilling", "suspects", user=user)
    listed = sorted(run.rows("recommend", "recommendations", user=user), key=lambda r: r["rank"])
    edges = sorted(run.rows("trust", "trust", truster=user), key=lambda r: -r["weight"])
    own = [row["item"] for row in run.rows("ingest", "events", user=user)]
    offered = [row["item"] for row in listed]
    people = {p for edge in edges for p in (edge["trustee"], *(edge["path"] or ()))}
    people |= {p for row in listed for p in row["via"] or ()}
    theirs = run.rows("ingest", "events", user=list(people), item=offered)
    alike = run.rows("recommend", "similar_items", item=own, similar_item=offered)
    alike.sort(key=lambda row: -row["score"])
    target = [] if suspect["target_item"] is None else [suspect["target_item"]]
    items = run.rows("ingest", "items", item=offered + target + [row["item"] for row in alike])
    title = {row["item"]: item_label(row) for row in items}
    name = {row["user"]: row["user_id"] for row in run.rows("ingest", "users", user=list(people))}
    explicit = run.facts("ingest")["explicit"]

    lines = [f"User {user_id} in run {run.name}. Items rated or bought: {len(own):,}."]
    if suspect["flagged"]:
        about = "".join(f", with the target {title[item]}" for item in target)
        lines += [f"Flagged as fake and left out of the models{about}.", suspect["reason"]]
    else:
        lines.append("Not flagged as fake.")
    lines += ["", "Recommendations" if listed else "No item is left to recommend."]
    for row in listed:
        predicted = f", predicted rating {row['predicted_rating']:.1f}" if explicit else ""
        lines.append(f"{row['rank']:>3}. {title[row['item']]}: {REASONS[row['reason']]}{predicted}")
        had = {event["user"]: event for event in theirs if event["item"] == row["item"]}
        behind = [edge for edge in edges if edge["trustee"] in had]
        behind.sort(key=lambda edge: edge["trustee"] not in (row["via"] or ()))
        for edge in behind[:PER_ITEM]:
            rating = had[edge["trustee"]]["rating"]
            did = f"rated it {rating:g}" if explicit and rating is not None else "has it"
            lines.append(f"       user {name[edge['trustee']]} {did}: {_route(edge, name)}")
        if like := [title[a["item"]] for a in alike if a["similar_item"] == row["item"]]:
            lines.append(f"       like their {'; '.join(like[:PER_ITEM])}")
    lines += ["", "Trust" if edges else "Trusts nobody."]
    return lines + [f"  user {name[e['trustee']]}: {_route(e, name)}{_levels(e)}" for e in edges]


def item_label(item: Row) -> str:
    return f"{item['title']} [{item['item_id']}]" if item["title"] else f"item {item['item_id']}"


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
