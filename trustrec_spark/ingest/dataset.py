"""The checked inputs, numbered and merged into a Dataset."""

from dataclasses import replace
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark import schemas, threads
from trustrec_spark.blocks.data import grid_for
from trustrec_spark.config.inputs import InputSettings
from trustrec_spark.ingest import descriptions, history, ids, merge, questions, sense
from trustrec_spark.ingest.flaws import NO_CUSTOMER, ONLY_COUNTED, SELF_LINK, ZERO_WEIGHT
from trustrec_spark.ingest.ids import Mention, Numbering
from trustrec_spark.ingest.rows import Rows
from trustrec_spark.ingest.sizing import Size
from trustrec_spark.schemas import Layout, empty

EVENT_INPUTS = ("ratings", "purchases")
_UNKNOWN = "not a known user"


def assemble(
    spark: SparkSession,
    inputs: dict[str, Rows],
    settings: InputSettings,
    before: int | None,
    extract: bool,
) -> schemas.Dataset:
    """`inputs` holds ratings or purchases, and any others. The result reads no input again."""
    size = Size.of(sum(rows.total for rows in inputs.values()))
    users, items = _number(inputs, size)
    used = {}
    for name, rows in inputs.items():
        numbering = items if name == "items" else users
        used[name] = numbering.count(name)
        if name in EVENT_INPUTS and not extract:
            sense.check_events(rows, users, items)
        elif used[name] and not extract:
            sense.check_match(rows, numbering, EVENT_INPUTS)
    questions.stop_if_asked([rows.source for rows in inputs.values()])
    if before is not None:
        inputs = inputs | {n: _until(inputs[n], before) for n in EVENT_INPUTS if n in inputs}
    labels = empty(spark, schemas.LABELS)
    if "labels" in inputs:
        inputs = inputs | {"labels": _of_known_users(inputs["labels"], users)}
        labels = inputs["labels"].kept.groupBy("user").agg((F.max("value") > 0).alias("fake"))
        used["labels"] = labels.count()
    (events, log, merged, facts), (links, used["trust"]), rejected = threads.together(
        lambda: _events(inputs, users, items, settings, extract),
        lambda: _links(spark, inputs.get("trust"), users),
        lambda: _rejected(spark, inputs),
    )
    if "ratings" in inputs and before is None and not extract:
        sense.check_unseen(inputs["ratings"], merged["ratings"], users, items)
    return schemas.Dataset(
        users=descriptions.users(inputs.get("users"), users),
        items=descriptions.items(
            inputs.get("items"),
            [_with_guests(inputs[n]) for n in EVENT_INPUTS if n in inputs],
            items,
        ),
        events=events,
        links=links,
        labels=labels,
        rejected=rejected,
        ignored=events.limit(0),
        history=log,
        layout=Layout.of(settings),
        facts=schemas.DataFacts(
            users=users.size,
            items=items.size,
            links=used["trust"],
            sources={
                name: rows.facts((used | merged)[name], merged["browsing"] * (name == "purchases"))
                for name, rows in inputs.items()
            },
            **facts,
        ),
    )


def _number(inputs: dict[str, Rows], size: Size) -> tuple[Numbering, Numbering]:
    """Everyone in a usable row is known, and so are both ends of a link that says nothing."""
    users, items = list[Mention](), list[Mention]()
    for name, rows in inputs.items():
        frame = rows.kept
        if rows.rejected.keys() & {SELF_LINK, ZERO_WEIGHT}:
            frame = rows.frame.where(f"reason IS NULL OR reason IN {SELF_LINK, ZERO_WEIGHT}")
        for role in rows.source.kind.ids if name != "labels" else ():
            if role == "item_id":
                items.append(Mention(name, _with_guests(rows), role))
            else:
                users.append(Mention(name, frame, role))
    return ids.number(users, items, size)


def _until(rows: Rows, before: int) -> Rows:
    late = f"(reason IS NULL OR reason = '{NO_CUSTOMER}') AND time >= {before}"
    earlier = replace(rows, frame=rows.frame.where(f"NOT coalesce({late}, false)"))
    return replace(earlier, usable=earlier.kept.count())


def _with_guests(rows: Rows) -> DataFrame:
    """The usable rows and, of the purchases, those of guests too."""
    if rows.source.name != "purchases" or NO_CUSTOMER not in rows.rejected:
        return rows.kept
    return rows.frame.where(f"reason IS NULL OR reason = '{NO_CUSTOMER}'")


def _events(
    inputs: dict[str, Rows],
    users: Numbering,
    items: Numbering,
    settings: InputSettings,
    extract: bool,
) -> tuple[DataFrame, DataFrame | None, dict[str, int], dict[str, Any]]:
    """The events, the history, the rows used of each input, and the facts that describe them."""
    votes = log = net = None
    size = Size.of(sum(rows.total for rows in inputs.values()))
    scale, given = (0, 1), [inputs[name] for name in EVENT_INPUTS if name in inputs]
    if rows := inputs.get("ratings"):
        votes = items.attach(users.attach(rows.kept, "user_id", "user"), "item_id", "item")
        scale = rows.understood.get("scale", scale)
    if rows := inputs.get("purchases"):
        log = items.attach(
            users.attach(_with_guests(rows), "user_id", "user", "left"), "item_id", "item"
        )
        log = history.once_each(log, rows.understood["columns"])
        log = size.settled(history.with_basket(log), "user", "basket")
        net = history.net(log, rows.understood["columns"].get("event_type", ""))
    total, spark = sum(rows.usable for rows in given), users.table.sparkSession
    grid = grid_for(spark, total, users.size, items.size, Layout.of(settings))
    (events, totals), (facts, browsing) = threads.together(
        lambda: merge.events(grid, votes, net), lambda: history.facts(log) if log else ({}, 0)
    )
    if log and not votes and "purchase" not in facts["kinds"]:
        events, totals = merge.events(grid, history.interest(log), None)
        totals, browsing = totals._replace(bought=totals.rated), 0
    if not totals.events and not extract:
        reasons = given[0].rejected | facts.get("kinds", {})
        counts = "".join(f"; {reason}: {n:,}" for reason, n in reasons.items())
        raise given[0].source.error(
            f"no rating or purchase is left to learn from ({given[0].usable:,} usable rows{counts})"
        )
    if not totals.ratings:
        rating = merge.pseudo_rating(totals.largest, settings.purchases.scaling)
        events = events.withColumn("rating", rating)
    times = *(totals.time_range or ()), *(facts.get("time_range") or ())
    facts |= {
        "events": totals.events,
        "repeats": totals.repeats,
        "explicit": totals.ratings > 0,
        "scale": scale if totals.ratings else (0, 1),
        "time_range": history.time_range(*times),
    }
    used = {"ratings": totals.rated, "purchases": totals.bought, "browsing": browsing}
    return events, log and history.table(log), used, facts


def _links(spark: SparkSession, rows: Rows | None, users: Numbering) -> tuple[DataFrame, int]:
    if rows is None:
        return empty(spark, schemas.LINKS), 0
    ends = users.attach(users.attach(rows.kept, "truster", "source"), "trustee", "target")
    size = Size.of(rows.usable)
    ends = ends.coalesce(1) if size.small else ends.repartition("source")
    links = size.settled(merge.links(ends), "truster")
    return links, links.count()


def _rejected(spark: SparkSession, inputs: dict[str, Rows]) -> DataFrame:
    parts = []
    for name, rows in inputs.items():
        if rows.rejected.keys() - {*ONLY_COUNTED}:
            part = rows.frame.where(~F.col("reason").isin(*ONLY_COUNTED)).select(
                F.lit(name).alias("source"),
                F.regexp_replace("row", "\0", "").alias("row"),
                "reason",
            )
            parts.append(part if rows.is_settled else Size(False).settled(part, "row"))
    return reduce(DataFrame.union, parts) if parts else empty(spark, schemas.REJECTED)


def _of_known_users(labels: Rows, users: Numbering) -> Rows:
    frame = users.attach(labels.frame, "user_id", "user", "left")
    unknown = F.col("reason").isNull() & F.col("user").isNull()
    count = frame.where(unknown).count()
    frame = frame.withColumn("reason", F.when(unknown, _UNKNOWN).otherwise(F.col("reason")))
    rejected = labels.rejected | ({_UNKNOWN: count} if count else {})
    return replace(labels, frame=frame, usable=labels.usable - count, rejected=rejected)
