"""What must hold before a run may be published."""

from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from trustrec_spark.config import Settings
from trustrec_spark.errors import InputError
from trustrec_spark.store import Run


def count_rows(tables: dict[str, DataFrame]) -> dict[str, int]:
    """All the tables' sizes, from one query."""
    names = (table.select(F.lit(name).alias("name")) for name, table in tables.items())
    counts = reduce(DataFrame.union, names).groupBy("name").count().collect()
    return dict.fromkeys(tables, 0) | {row["name"]: row["count"] for row in counts}


def check_input(run: Run, latest: Run | None, settings: Settings) -> None:
    """Refuse an input that lost much since the latest run: its upstream has probably failed."""
    if latest is None:
        return
    before, now = latest.facts("ingest"), run.facts("ingest")
    for key in ("events", "users", *(["links"] if "trust" in now["sources"] else [])):
        if now[key] < before[key] * (1 - settings.publish.max_shrink):
            raise InputError(
                f"The input has {now[key]:,} {key}, and the latest run ({latest.path}) had "
                f"{before[key]:,}. Nothing was published. If that is right, accept it with "
                "--set publish.max_shrink=1."
            )


def check_output(run: Run, settings: Settings) -> None:
    lists, model = run.table("recommend", "recommendations"), run.model()
    events, eligible = run.table("ingest", "events"), run.tables("recommend").get("eligible")
    numbers = F.concat(F.array("bias"), "factors", "list_factors")
    listed = lists.where("rank = 1")
    faults = {
        "scores that are not finite": lists.where(~_finite("score") | ~_finite("predicted_rating")),
        "factors that are not finite": model.user_factors.union(model.item_factors).where(
            ~_finite(F.array_max(numbers)) | ~_finite(F.array_min(numbers))
        ),
    }
    if not settings.recommend.include_seen:
        faults["listed items that the user has"] = events.join(lists, ["user", "item"], "left_semi")
    if eligible is not None:
        faults["listed items that are not allowed"] = lists.join(eligible, "item", "left_anti")
    counts = count_rows({**faults, "listed": listed})
    if counts.pop("listed") < run.facts("ingest")["users"]:
        had = events.limit(0) if settings.recommend.include_seen else events
        counts["users without a list"] = _unserved(run, listed, had, eligible)
    if found := [f"{fault}: {count:,}" for fault, count in counts.items() if count]:
        raise RuntimeError(f"Run {run.name} was not published. It has {'; '.join(found)}.")


def _finite(value: Column | str) -> Column:
    return F.coalesce(F.abs(value) < float("inf"), F.lit(False))  # Spark puts NaN above infinity


def _unserved(run: Run, listed: DataFrame, had: DataFrame, eligible: DataFrame | None) -> int:
    """How many users have no list although there is an item that they could be given."""
    offered = run.data().events.select("item").distinct()
    if eligible is not None:
        offered = offered.join(eligible, "item", "left_semi")
    waiting = run.table("ingest", "users").join(listed, "user", "left_anti")
    theirs = had.join(waiting, "user", "left_semi").join(offered, "item", "left_semi")
    sizes = waiting.join(theirs, "user", "left").groupBy("user").agg(F.count("item").alias("has"))
    return sizes.where(F.col("has") < offered.count()).count()
