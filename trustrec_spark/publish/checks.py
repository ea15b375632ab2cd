"""What must hold before a run may be published."""

from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark import recommend
from trustrec_spark.config import Settings
from trustrec_spark.errors import RunError
from trustrec_spark.schemas import REFUND
from trustrec_spark.store import Run

PAIR = ["user", "item"]
BROADCAST_PLACES = 10_000_000  # lists up to this size go to the events, which are then not shuffled


def find_faults(run: Run, settings: Settings) -> dict[str, int]:
    """The rows that break each rule, counted in one query."""
    lists, model = run.table("recommend", "recommendations"), run.model()
    events, rules = run.table("ingest", "events"), run.tables("recommend")
    numbers = F.concat(F.array("bias"), "factors", "list_factors")
    faults = {
        "scores that are not finite": lists.where(~_finite("score") | ~_finite("predicted_rating")),
        "factors that are not finite": model.user_factors.union(model.item_factors).where(
            ~_finite(F.array_max(numbers)) | ~_finite(F.array_min(numbers))
        ),
    }
    if not settings.recommend.include_seen:
        # Each event looks up its user alone, which is much faster than looking up the pair.
        by_user = run.to_group("recommend", "recommendations").groupBy("user")
        whole = by_user.agg(F.collect_list("item").alias("list"))
        few = (run.size("recommend", "recommendations") or 0) <= BROADCAST_PLACES
        had = events.join(F.broadcast(whole) if few else whole, "user", "inner")
        faults["listed items that the user has"] = had.where("array_contains(list, item)")
    if "eligible" in rules:
        faults["listed items that are denied"] = lists.join(rules["eligible"], "item", "left_anti")
    if "excluded" in rules:
        faults["listed pairs that are excluded"] = lists.join(rules["excluded"], PAIR, "left_semi")
    names = (table.select(F.lit(name).alias("name")) for name, table in faults.items())
    counts = dict(map(tuple, reduce(DataFrame.union, names).groupBy("name").count().collect()))
    return {name: counts[name] for name in faults if name in counts}


def check_output(run: Run, settings: Settings, faults: dict[str, int], served: int) -> None:
    """Stop if there are faults, or if the `served` users are not all who can have a list."""
    if served < run.facts("ingest")["users"]:
        faults = faults | {"users without a list": _unserved(run, settings)}
    if found := [f"{fault}: {count:,}" for fault, count in faults.items() if count]:
        raise RunError(f"Run {run.name} was not published. It has {'; '.join(found)}.")


def _finite(value: Column | str) -> Column:
    return F.coalesce(F.abs(value) < float("inf"), F.lit(False))  # Spark puts NaN above infinity


def _unserved(run: Run, settings: Settings) -> int:
    """How many users have no list although there is an item that they could be given."""
    data, rules = run.data(), run.tables("recommend")
    offered = data.events.select("item").distinct()
    if (listable := recommend.listable(data, run.model(), rules.get("eligible"))) is not None:
        offered = offered.join(listable, "item", "left_semi")
    had = run.whole.events.select(PAIR)
    had = had.limit(0) if settings.recommend.include_seen else had
    if (history := run.whole.history) is not None:
        had = had.union(history.where(f"kind = {REFUND}").select(PAIR))
    if "excluded" in rules:
        had = had.union(rules["excluded"].select(PAIR))
    had = had.distinct()
    listed = rules["recommendations"].where("rank = 1")
    waiting = run.table("ingest", "users").join(listed, "user", "left_anti")
    theirs = had.join(waiting, "user", "left_semi").join(offered, "item", "left_semi")
    sizes = waiting.join(theirs, "user", "left").groupBy("user").agg(F.count("item").alias("has"))
    return sizes.where(F.col("has") < offered.count()).count()
