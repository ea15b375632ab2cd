"""Tonight against last night: the figures for the person on call, and the stop for a collapse."""

import json
import logging
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.config import Settings
from trustrec_spark.data.dataset import Layout
from trustrec_spark.errors import DamagedRun, InputError
from trustrec_spark.runs import Run, stages
from trustrec_spark.schemas import BROWSED, PURCHASE, RATING

log = logging.getLogger(__name__)
Night = dict[str, Any]
NIGHTS_KEPT = 30
SAMPLED_ROWS = 250_000  # events and list places of the users on whom two runs are compared
SAMPLED_ACTIVE = 1_000  # users with events since last night, who are added to that sample
FEWEST_EVENTS = 100  # with fewer to look for in tonight's input, their loss proves nothing


def check_input(run: Run, latest: Run | None, settings: Settings) -> None:
    """Refuse an input that lost much since the latest run: its upstream has probably failed."""
    if latest is None:
        return
    before, now = latest.facts("ingest"), run.facts("ingest")
    keys = ["events", "users", *(["links"] if "trust" in now["sources"] else [])]
    if ("items" in now["sources"]) == ("items" in before["sources"]):
        keys.append("items")
    for key in keys:
        if now[key] < before[key] * (1 - settings.publish.max_shrink):
            raise _stop(f"The input has {now[key]:,} {key}", latest, f"had {before[key]:,}")


def check_night(
    tonight: Night, latest: Run | None, settings: Settings, inputs: dict[str, str]
) -> None:
    """Refuse a night that rewrote the past, or whose lists serve far less than the latest run's.

    How well last night's lists did never stops a run: after a holiday, that falls to nothing.
    """
    if latest is None:
        return
    least = 1 - settings.publish.max_shrink
    if tonight["events_kept"] is not None and tonight["events_kept"] < least:
        raise _stop(
            "The ids or ratings in the input have changed",
            latest,
            f"had events of which only {tonight['events_kept']:.0%} are still there",
        )
    before = latest.manifest.get("tonight", {"places": latest.manifest["rows"]["recommendations"]})
    floors = {"users": least}
    if _same_lists_wanted(latest, settings, inputs):
        floors |= {"places": least, "items": least**2}  # a new fit can halve the items listed
    words = {"users": "serve {:,} users", "places": "fill {:,} places", "items": "hold {:,} items"}
    for key, floor in floors.items():
        if tonight[key] < floor * before.get(key, 0):
            fell = f"The lists {words[key].format(tonight[key])}"
            raise _stop(fell, latest, f"had {before[key]:,}")


def compare(run: Run, latest: Run | None) -> Night:
    """What needs both runs' tables. A figure that cannot be had is None.

    `lists_kept` is the share of last night's listed items that are listed again, and `events_kept`
    the share of its events that are still in the input. Of the `active_users`, who had a list and
    have taken something new since, `hit_rate` is the share whose list held some of that.
    """
    totals: dict[str, int] = {}
    try:
        if latest:
            with latest.reading():
                totals = {name: total or 0 for name, total in _totals(run, latest).items()}
    except DamagedRun as error:
        run.check_stages("ingest", "recommend")  # the damage must be last night's
        log.info("%s Only its manifest is compared with this run.", error.fault)
    count, active = totals.get, totals.get("active", 0)
    enough = totals.get("events", 0) >= FEWEST_EVENTS
    has_bestsellers = latest is not None and "bestsellers" in latest.facts("recommend")
    return {
        "compared_with": latest.name if latest and totals else None,
        "lists_kept": _share(count("listed_again"), count("listed")),
        "events_kept": _share(count("events_kept"), count("events")) if enough else None,
        "active_users": active,
        "hit_rate": _share(count("hits"), active),
        "hit_rate_bestsellers": _share(count("plain_hits"), active) if has_bestsellers else None,
    }


def earlier_nights(latest: Run | None) -> list[Night]:
    """Each run hands its predecessors' figures on, so they outlast `publish.keep_runs`."""
    if latest is None or "tonight" not in latest.manifest:
        return []
    return [*latest.manifest["earlier_nights"], latest.manifest["tonight"]][-NIGHTS_KEPT:]


def _totals(run: Run, latest: Run) -> dict[str, int]:
    """Sums over a sample of users, each of whom is one row of small sets."""
    before, now = latest.facts("ingest"), run.facts("ingest")
    rows = max(before["events"], now["events"]) + latest.manifest["rows"]["recommendations"]
    one_in, active = -(-rows // SAMPLED_ROWS), []
    if one_in > 1 and before["time_range"]:
        active = _active_since(run, before["time_range"][1])
    drawn = F.pmod("person", F.lit(one_in)) == 0
    wanted = drawn | F.expr(f"person IN ({', '.join(map(str, active)) or 'NULL'})")
    rating = F.col("rating") if before["explicit"] and now["explicit"] else F.lit(None)
    # An input may be a moving window, so what is older than its first event is not missed. If that
    # is all of last night's input, tonight's times say nothing, as when they are those of loading.
    expected = F.lit(True)
    if before["time_range"] and now["time_range"]:
        start, ended = now["time_range"][0], before["time_range"][1]
        if start <= ended:
            expected = F.coalesce(F.col("time") >= start, expected)
    event = F.xxhash64("key", rating)

    def items(table: str, value: Column, where: Column | bool = True) -> Column:
        return F.collect_set(F.when((F.col("table") == table) & F.lit(where), value))

    key = F.col("key")
    users = (
        _sampled(latest, "then", wanted)
        .union(_sampled(run, "now", wanted))
        .repartition("person")
        .groupBy("person")
        .agg(
            items("events then", key).alias("had"),
            items("events now", key).alias("has"),
            items("events then", event, expected).alias("events_then"),
            items("events now", event).alias("events_now"),
            items("lists then", key).alias("listed"),
            items("lists now", key).alias("lists"),
        )
        .withColumns({"new": F.array_except("has", "had"), "drawn": drawn})
        .withColumn("best", _bestsellers(latest))
    )
    totals = users.selectExpr(
        "sum(size(events_then)) FILTER (WHERE drawn) AS events",
        "sum(size(array_intersect(events_then, events_now))) FILTER (WHERE drawn) AS events_kept",
        "sum(size(listed)) FILTER (WHERE drawn) AS listed",
        "sum(size(array_intersect(listed, lists))) FILTER (WHERE drawn) AS listed_again",
        "count_if(size(listed) > 0 AND size(new) > 0) AS active",
        "count_if(arrays_overlap(listed, new)) AS hits",
        "count_if(size(new) > 0 AND "
        "arrays_overlap(slice(array_except(best, had), 1, size(listed)), new)) AS plain_hits",
    )
    return totals.collect()[0].asDict()


def _people(run: Run) -> DataFrame:
    """A hash of an id's text is alike in all runs, whatever its number or type."""
    return run.table("ingest", "users").selectExpr("user", "xxhash64(string(user_id)) AS person")


def _taken(run: Run) -> DataFrame:
    """`user, item, rating, time` of the events in which somebody rated or bought something."""
    data = stages.dataset(run, Layout())
    kinds = BROWSED if data.facts.only_browsed else (RATING, PURCHASE)
    rating = f"float(IF(kind = {RATING}, value, NULL)) AS rating"
    return data.events.where(F.col("kind").isin(*kinds)).selectExpr("user", "item", rating, "time")


def _active_since(run: Run, time: int) -> list[int]:
    later = _taken(run).where(F.col("time") >= time + 1).select("user")
    active = _people(run).join(later, "user", "left_semi")
    return [row.person for row in active.orderBy("person").head(SAMPLED_ACTIVE)]


def _sampled(run: Run, when: str, wanted: Column) -> DataFrame:
    """The events and lists of the wanted users."""
    items = run.table("ingest", "items").selectExpr("item", "xxhash64(string(item_id)) AS key")
    events = (
        _taken(run)
        .join(F.broadcast(_people(run).where(wanted)), "user", "inner")
        .join(items, "item", "inner")
        .selectExpr("person", "key", f"'events {when}' AS table", "rating", "time")
    )
    lists = run.frame(run.published("recommendations")).selectExpr(
        "xxhash64(string(user_id)) AS person",
        "xxhash64(string(item_id))",
        f"'lists {when}'",
        "NULL",
        "NULL",
    )
    return events.union(lists.where(wanted))


def _bestsellers(run: Run) -> Column:
    """The keys of the run's recent bestsellers, in order."""
    best = run.facts("recommend").get("bestsellers", [])
    ids = {row["item"]: str(row["item_id"]) for row in run.items(item=best)}
    in_order = F.from_json(F.lit(json.dumps([ids[item] for item in best])), "array<string>")
    return F.transform(in_order, lambda item_id: F.xxhash64(item_id))


def _same_lists_wanted(latest: Run, settings: Settings, inputs: dict[str, str]) -> bool:
    """Another model, length or kind of rule changes what lists hold, and is meant to."""
    before = latest.settings()
    sections = ("model", "lists", "recommend")
    same = all(getattr(before, name) == getattr(settings, name) for name in sections)
    return same and inputs.keys() == latest.manifest["inputs"].keys()


def _share(part: int | None, whole: int | None) -> float | None:
    return round((part or 0) / whole, 4) if whole else None


def _stop(fell: str, latest: Run, before: str) -> InputError:
    return InputError(
        f"{fell}, and the latest run ({latest.path}) {before}. Nothing was published. "
        "If that is right, accept it with --set publish.max_shrink=1."
    )
