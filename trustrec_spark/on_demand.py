"""Lists from a published run with no refit: for users who came later, and for an item."""

import logging
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark import ingest, pmf, recommend, schemas
from trustrec_spark.blocks.data import grid_for
from trustrec_spark.blocks.lineage import settled
from trustrec_spark.config import Settings
from trustrec_spark.errors import InputError
from trustrec_spark.ingest import history as histories
from trustrec_spark.ingest import merge
from trustrec_spark.ingest.ids import BROADCAST_IDS, Numbering
from trustrec_spark.models import consent
from trustrec_spark.publish.ids import with_ids
from trustrec_spark.recommend.reasons import NAMED_USERS
from trustrec_spark.schemas import DataFacts, Dataset, Layout, Model
from trustrec_spark.store import Run

log = logging.getLogger(__name__)
PAIR, LINK = ["user", "item"], ["truster", "trustee"]


def audience(run: Run, items: str | DataFrame, top_n: int) -> DataFrame:
    """`item_id, rank, user_id, score`: the users who are likeliest to take each of the items."""
    model, data, rules = _ranking_model(run), run.data(), run.tables("recommend")
    asked = settled(ingest.read_items(run.spark, items, data), "item")
    if asked.isEmpty():
        raise InputError(f"{ingest.location(items)} names no item that run {run.name} knows.")
    eligible, excluded = rules.get("eligible"), rules.get("excluded")
    if eligible is not None and (denied := asked.join(eligible, "item", "left_anti").count()):
        if denied == asked.count():
            raise InputError(
                f"The catalogue rules of run {run.name} keep out every item in "
                f"{ingest.location(items)}, so there is no audience to find."
            )
        log.info("Items that the run's catalogue rules keep out get no audience: %d", denied)
    found = recommend.audience(
        data, run.trust(), model, run.settings(), asked, top_n, eligible, excluded
    )
    return with_ids(data, found)


def lists(run: Run, inputs: ingest.Inputs, settings: Settings | None = None) -> DataFrame:
    """The published form of RECOMMENDATIONS for the users in `inputs`, known or new.

    What the run holds of a known user counts too, and so do the run's catalogue rules. `settings`
    may differ from the run's in how the inputs are read, and in `recommend`.
    """
    model, facts, fitted = _ranking_model(run), run.whole.facts, run.settings()
    settings = settings or fitted
    if any(getattr(settings, name) != getattr(fitted, name) for name in ("model", "pmf", "lists")):
        raise InputError("model, pmf and lists stay as the run was fitted. Leave them unset.")
    if facts.explicit and facts.scale[0] < facts.scale[1]:  # a few ratings do not show their scale
        ratings = settings.ratings.model_copy(update={"scale": facts.scale})
        settings = settings.model_copy(update={"ratings": ratings})
    given = ingest.read(run.spark, inputs, settings, extract_of=facts)
    if given.facts.explicit and not facts.explicit:
        raise InputError(f"Run {run.name} learned from purchases alone. Give --purchases.")

    users, count = _people(run, given)
    data = _combined(run, given, users, count, settings)
    if (suspects := run.data().suspects) is not None:
        data = data.without(_renumbered(suspects, users))
    trust = _trust(run, given, data, users, settings)
    rules = run.tables("recommend")
    excluded = _renumbered(rules["excluded"], users) if "excluded" in rules else None
    folded = pmf.fold_in(data, trust, model, settings)
    found = recommend.recommend(data, trust, folded, settings, rules.get("eligible"), excluded)
    return with_ids(data, found.where(F.col("user") < given.facts.users), NAMED_USERS)


def _ranking_model(run: Run) -> Model:
    if not run.has("pmf", "item_signals") or run.settings().lists.ranking != "blend":
        raise InputError(
            f"Run {run.name} has no ranker: it is from an earlier release, or lists.ranking was "
            'not "blend". Make a run with the default model first.'
        )
    run.layout = Layout.of(run.settings())
    return run.model()


def _people(run: Run, given: Dataset) -> tuple[DataFrame, int]:
    """The given users and, numbered after them, those whom they trust in the run.

    `stored` is each one's number in the run, or null.
    """
    stored = run.whole
    users = given.users.select("user", "user_id")
    users = settled(Numbering.of(stored, "user").look_up(users, "user_id", "stored"), "user")
    users = _broadcast_if_few(users, given.facts.users)
    if not stored.facts.links:
        return users, given.facts.users
    links = run.trust().where("social").select(LINK).union(stored.links.select(LINK))
    trusted = _renumbered(links, users, "truster").selectExpr("trustee AS stored")
    known = stored.users.selectExpr("user AS stored", "string(user_id) AS text")
    others = known.join(trusted, "stored", "left_semi").join(users, "stored", "left_anti")
    others = others.select(
        (F.row_number().over(Window.orderBy("stored")) + given.facts.users - 1).alias("user"),
        F.expr(f"try_cast(text AS {dict(users.dtypes)['user_id']})"),
        "stored",
    )
    users = settled(users.union(others), "user")
    count = users.count()
    return _broadcast_if_few(users, count), count


def _broadcast_if_few(numbers: DataFrame, rows: int) -> DataFrame:
    """Joined to a broadcast, the run's large tables are spared a shuffle."""
    return F.broadcast(numbers) if rows <= BROADCAST_IDS else numbers


def _combined(
    run: Run, given: Dataset, users: DataFrame, count: int, settings: Settings
) -> Dataset:
    """The people's stored rows and the given ones, merged as ingest would have merged them.

    Items have the run's numbers. Where both have the same row, the given one wins.
    """
    stored, items = run.whole, _known_items(run, given)
    ratings = _over(
        _renumbered(_ratings(given), items, "item"), _renumbered(_ratings(stored), users), PAIR
    )
    history = _renumbered(stored.history or schemas.empty(run.spark, schemas.HISTORY), users)
    if given.history is not None:
        later = _renumbered(given.history, items, "item")
        history = _over(later, history, [*PAIR, "time", "kind"])
    rows = history.withColumnRenamed("quantity", "value")
    if stored.facts.only_browsed:
        ratings = ratings.unionByName(histories.interest(rows))
    facts = _combined_facts(stored.facts, given.facts, count)
    purchases = (stored.facts.sources | given.facts.sources).get("purchases")
    type_name = purchases["understood"]["columns"].get("event_type", "") if purchases else ""
    grid = grid_for(run.spark, facts.events, facts.users, facts.items, Layout.of(settings))
    events, _ = merge.events(grid, ratings, histories.net(rows, type_name))
    if not facts.explicit:
        largest = stored.events.agg(F.max(F.coalesce("quantity", F.lit(1)))).collect()[0][0]
        rating = F.least(merge.pseudo_rating(largest, settings.purchases.scaling), F.lit(1))
        events = events.withColumn("rating", rating.cast("float"))
    return replace(
        stored,
        users=users.select("user", "user_id"),
        events=settled(events, "user"),
        history=history,
        links=_over(given.links, _between(stored.links, users), LINK),
        facts=facts,
        layout=Layout.of(settings),
    )


def _known_items(run: Run, given: Dataset) -> DataFrame:
    """For `_renumbered`: the run's number for each given item that it knows."""
    items = given.items.selectExpr("item AS stored", "item_id")
    items = Numbering.of(run.whole, "item").look_up(items, "item_id", "item")
    items = settled(items.select("item", "stored").dropna(), "item")
    if unknown := given.facts.items - items.count():
        if unknown == given.facts.items:
            log.info("Run %s knows none of the items. Check how their ids are written.", run.name)
        log.info("Items that are new since the run do not count: %d", unknown)
    return _broadcast_if_few(items, given.facts.items)


def _ratings(data: Dataset) -> DataFrame:
    """The events that came from the ratings input, as rows to merge again."""
    value = "double(rating)" if data.facts.explicit else "double(NULL)"
    rows = data.events.where(f"{value} IS NOT NULL OR quantity IS NULL")
    rows = rows.selectExpr(*PAIR, f"{value} AS value", "time")
    return rows if "ratings" in data.facts.sources else rows.limit(0)


def _combined_facts(stored: DataFacts, given: DataFacts, users: int) -> DataFacts:
    """The counts are estimates, which size the blocks and tell what kinds of rows there are."""
    facts: dict[str, Any] = {
        "users": users,
        "events": given.events + users * stored.events // stored.users,
        "links": given.links + users * bool(stored.links),
        "kinds": given.kinds | stored.kinds,
    }
    if stored.time_range and given.time_range:
        facts["time_range"] = stored.time_range[0], max(stored.time_range[1], given.time_range[1])
    return stored.model_copy(update=facts)


def _trust(
    run: Run, given: Dataset, data: Dataset, users: DataFrame, settings: Settings
) -> DataFrame:
    """The run's trust among the people, with the given links added. No new paths are sought."""
    carrying = data.links
    if consent.needs_consent(data.facts, settings.network):
        carrying = consent.split_links(carrying).carrying
    declared = carrying.selectExpr(*LINK, "weight", "true AS declared", "true AS social")
    both_ways = given.links.select(LINK).union(given.links.select(LINK[::-1]))
    earlier = _between(run.trust().where("social").select(declared.columns), users)
    earlier = earlier.where("NOT declared").union(
        earlier.where("declared").join(carrying, LINK, "left_semi")
    )
    trust = _over(declared.join(both_ways, LINK, "left_semi"), earlier, LINK).where("weight > 0")
    return settled(trust, "truster") if data.facts.links else trust


def _between(links: DataFrame, users: DataFrame) -> DataFrame:
    """The stored links whose two ends are among the people."""
    return _renumbered(_renumbered(links, users, "truster"), users, "trustee")


def _renumbered(table: DataFrame, numbers: DataFrame, column: str = "user") -> DataFrame:
    """The rows whose `column` is a `stored` number, with the first of `numbers` in its place."""
    numbers = numbers.selectExpr(f"{numbers.columns[0]} AS new", f"stored AS {column}")
    joined = table.join(numbers, column, "inner")
    return joined.withColumn(column, F.col("new")).select(table.columns)


def _over(newer: DataFrame, older: DataFrame, keys: list[str]) -> DataFrame:
    """The newer rows, and the older ones whose keys they lack."""
    same = F.expr(" AND ".join(f"older.{key} <=> newer.{key}" for key in keys))
    return newer.union(older.alias("older").join(newer.alias("newer"), same, "left_anti"))
