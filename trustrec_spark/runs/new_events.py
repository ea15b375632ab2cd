"""A published run's model for some users, known or new, with what they did since. Nothing is refit.

The users get numbers of their own, and the items keep the run's.
"""

import logging
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.blocks.frames import sparse_frame
from trustrec_spark.blocks.lineage import settled
from trustrec_spark.config import Settings
from trustrec_spark.data import consent
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.ingest.ids import BROADCAST_IDS, Numbering
from trustrec_spark.recommend import FittedModel, StoredStages
from trustrec_spark.runs import Run, stages
from trustrec_spark.schemas import LINKS, RATING, DataFacts

log = logging.getLogger(__name__)
LINK = ["truster", "trustee"]


def with_new_events(run: Run, stored: Dataset, given: Dataset, settings: Settings) -> FittedModel:
    """The given users come first, and after them those whom they trust in the run."""
    social = stages.trust(run, stored).where("social")
    users, count = _people(stored, social, given)
    data = _combined(run, stored, given, users, count)
    clean = data
    if stages.leaves_something_out(run):
        clean = data.without(_renumbered(stages.suspects(run), users))
    model, rules = stages.model(run, stored), stages.rules(run)
    if rules.excluded is not None:
        rules = rules._replace(excluded=_renumbered(rules.excluded, users))
    known = StoredStages(
        clean=clean,
        trust=_trust(_between(social, users), given, clean, settings),
        model=replace(model, user_factors=model.user_factors.limit(0)),
    )
    fitted = FittedModel(data, settings, known, rules)
    fitted.fold_in()
    return fitted


def _people(stored: Dataset, social: DataFrame, given: Dataset) -> tuple[DataFrame, int]:
    """The users, with `stored` as each one's number in the run or null, and how many they are."""
    users = given.users.select("user", "user_id")
    users = settled(Numbering.of(stored, "user").look_up(users, "user_id", "stored"), "user")
    users = _broadcast_if_few(users, given.facts.users)
    if not stored.facts.links:
        return users, given.facts.users
    links = social.select(LINK).union(stored.links.select(LINK))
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


def _combined(run: Run, stored: Dataset, given: Dataset, users: DataFrame, count: int) -> Dataset:
    """The users' stored events and the given ones. Where both have the same, the given one wins.

    A given rating replaces a stored one, whatever their times.
    """
    later = _renumbered(given.events, _known_items(run, stored, given), "item")
    second = F.expr(f"IF(kind = {RATING}, NULL, floor(time))")
    later, earlier = (
        events.withColumn("second", second) for events in (later, _renumbered(stored.events, users))
    )
    return replace(
        stored,
        users=users.join(
            _renumbered(stored.users.select("user", "attributes"), users), "user", "left"
        ).select("user", "user_id", "attributes"),
        events=_over(later, earlier, ["user", "item", "kind", "second"]).drop("second"),
        links=_over(given.links, _between(stored.links, users), LINK),
        facts=_combined_facts(stored.facts, given.facts, count),
    )


def _known_items(run: Run, stored: Dataset, given: Dataset) -> DataFrame:
    """For `_renumbered`: the run's number for each given item that it knows."""
    items = given.items.selectExpr("item AS stored", "item_id")
    items = Numbering.of(stored, "item").look_up(items, "item_id", "item")
    items = settled(items.select("item", "stored").dropna(), "item")
    if unknown := given.facts.items - items.count():
        if unknown == given.facts.items:
            log.info("Run %s knows none of the items. Check how their ids are written.", run.name)
        log.info("Items that are new since the run do not count: %d", unknown)
    return _broadcast_if_few(items, given.facts.items)


def _combined_facts(stored: DataFacts, given: DataFacts, users: int) -> DataFacts:
    """The counts are estimates, which size the blocks and tell what kinds of events there are."""
    facts: dict[str, Any] = {
        "users": users,
        "events": given.events + users * stored.events // stored.users,
        "links": given.links + users * bool(stored.links),
        "kinds": given.kinds | stored.kinds,
    }
    if stored.time_range and given.time_range:
        facts["time_range"] = stored.time_range[0], max(stored.time_range[1], given.time_range[1])
    return stored.model_copy(update=facts)


def _trust(earlier: DataFrame, given: Dataset, data: Dataset, settings: Settings) -> DataFrame:
    """The run's trust among the users, with the given links added. No new paths are sought."""
    carrying = data.links
    if consent.needs_consent(data.facts, settings.network):
        carrying = sparse_frame(
            consent.split_links(data.blocks).map(lambda own: own.carrying), LINKS
        )
    declared = carrying.selectExpr(*LINK, "weight", "true AS declared", "true AS social")
    both_ways = given.links.select(LINK).union(given.links.select(LINK[::-1]))
    earlier = earlier.where("NOT declared").union(
        earlier.where("declared").join(carrying, LINK, "left_semi")
    )
    return _over(declared.join(both_ways, LINK, "left_semi"), earlier, LINK).where("weight > 0")


def _between(links: DataFrame, users: DataFrame) -> DataFrame:
    """The stored links whose two ends are among the users."""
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
