"""The checked inputs, numbered and merged into a Dataset."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark import schemas
from trustrec_spark.config.inputs import InputSettings
from trustrec_spark.data.dataset import Dataset, Layout
from trustrec_spark.data.pairs import Counts, MergedEvents, events_frame, scatter_events
from trustrec_spark.errors import InputError
from trustrec_spark.ingest import descriptions, history, ids, questions, sense
from trustrec_spark.ingest.flaws import NO_CUSTOMER, ONLY_COUNTED, SELF_LINK, ZERO_WEIGHT
from trustrec_spark.ingest.ids import Mention, Numbering
from trustrec_spark.ingest.links import merged_links
from trustrec_spark.ingest.rows import Rows
from trustrec_spark.ingest.sizing import TableSize
from trustrec_spark.jvm import threads
from trustrec_spark.schemas import empty

EVENT_INPUTS = ("ratings", "purchases")
_UNKNOWN = "not a known user"


def assemble(
    spark: SparkSession,
    inputs: dict[str, Rows],
    settings: InputSettings,
    before: int | None,
    extract: bool,
) -> Dataset:
    """`inputs` holds ratings or purchases, and any others. The result reads no input again."""
    size = TableSize.of(sum(rows.total for rows in inputs.values()))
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
    items_table = partial(
        descriptions.items,
        inputs.get("items"),
        [_with_guests(inputs[name]) for name in EVENT_INPUTS if name in inputs],
        items,
    )
    (events, counts), (links, link_facts), rejected, described = threads.together(
        lambda: _events(inputs, users, items, Layout.of(settings)),
        lambda: _links(spark, inputs.get("trust"), users),
        lambda: _rejected(spark, inputs),
        items_table,
    )
    if not counts.pairs and not extract:
        raise _nothing_left(inputs, counts)
    if "ratings" in inputs and before is None and not extract:
        sense.check_unseen(inputs["ratings"], counts.rated, users, items)
    used |= {"ratings": counts.rated, "purchases": counts.bought, "trust": link_facts["links"]}
    browsing = counts.browsing
    if "ratings" not in inputs and not counts.kinds[schemas.PURCHASE]:
        used["purchases"], browsing = counts.pairs, 0
    facts = schemas.DataFacts(
        users=users.size,
        items=items.size,
        explicit=counts.ratings > 0,
        scale=inputs["ratings"].understood.get("scale", (0, 1)) if counts.ratings else (0, 1),
        scaling=settings.purchases.scaling,
        sources={
            name: rows.facts(used[name], browsing if name == "purchases" else 0)
            for name, rows in inputs.items()
        },
        **link_facts,
        **counts.as_facts(),
    )
    return Dataset(
        users=descriptions.users(inputs.get("users"), users),
        items=described,
        events=events_frame(events.rows),
        links=links,
        labels=labels,
        rejected=rejected,
        facts=facts,
        layout=Layout.of(settings),
        on_blocks=events,
    )


def _number(inputs: dict[str, Rows], size: TableSize) -> tuple[Numbering, Numbering]:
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
    inputs: dict[str, Rows], users: Numbering, items: Numbering, layout: Layout
) -> tuple[MergedEvents, Counts]:
    """The ratings and the purchases as one table on blocks, where they stay for the whole run."""
    parts = []
    if rows := inputs.get("ratings"):
        numbered = items.attach(users.attach(rows.kept, "user_id", "user"), "item_id", "item")
        parts.append(
            numbered.selectExpr(
                "user",
                "item",
                f"tinyint({schemas.RATING}) AS kind",
                "double(value)",
                "double(time)",
                "bigint(NULL) AS basket",
            )
        )
    if rows := inputs.get("purchases"):
        columns = rows.understood["columns"]
        numbered = users.attach(_with_guests(rows), "user_id", "user", "left")
        numbered = history.once_each(items.attach(numbered, "item_id", "item"), columns)
        parts.append(history.as_events(numbered, columns.get("event_type", "")))
    entries = sum(inputs[name].usable for name in (*EVENT_INPUTS, "trust") if name in inputs)
    grid = layout.grid(users.table.sparkSession, entries, users.size, items.size)
    events = scatter_events(grid, reduce(DataFrame.union, parts), "purchases" in inputs)
    grid.disown(events)  # so that no input is ever read again
    merged = MergedEvents.of(events, users.size, by_browsing=False)
    counts = merged.total()
    if "ratings" not in inputs and not counts.kinds[schemas.PURCHASE]:
        merged = MergedEvents.of(events, users.size, by_browsing=True)
        counts = merged.total()
    return merged, counts


def _nothing_left(inputs: dict[str, Rows], counts: Counts) -> InputError:
    first = inputs.get("ratings") or inputs["purchases"]
    reasons = first.rejected | counts.as_facts()["kinds"]
    found = "".join(f"; {reason}: {count:,}" for reason, count in reasons.items())
    return first.source.error(
        f"no rating or purchase is left to learn from ({first.usable:,} usable rows{found})"
    )


def _links(
    spark: SparkSession, rows: Rows | None, users: Numbering
) -> tuple[DataFrame, dict[str, Any]]:
    """LINKS, and the facts that describe them."""
    if rows is None:
        return empty(spark, schemas.LINKS), {"links": 0, "distrust": False}
    ends = users.attach(users.attach(rows.kept, "truster", "source"), "trustee", "target")
    size = TableSize.of(rows.usable)
    ends = ends.coalesce(1) if size.small else ends.repartition("source")
    links = size.settled(merged_links(ends), "truster")
    counts = links.selectExpr("count(*) AS links", "count_if(weight < 0) > 0 AS distrust")
    return links, counts.collect()[0].asDict()


def _rejected(spark: SparkSession, inputs: dict[str, Rows]) -> DataFrame:
    parts = []
    for name, rows in inputs.items():
        if rows.rejected.keys() - {*ONLY_COUNTED}:
            part = rows.frame.where(~F.col("reason").isin(*ONLY_COUNTED)).select(
                F.lit(name).alias("source"),
                F.regexp_replace("row", "\0", "").alias("row"),
                "reason",
            )
            parts.append(part if rows.is_settled else TableSize(False).settled(part, "row"))
    return reduce(DataFrame.union, parts) if parts else empty(spark, schemas.REJECTED)


def _of_known_users(labels: Rows, users: Numbering) -> Rows:
    frame = users.attach(labels.frame, "user_id", "user", "left")
    unknown = F.col("reason").isNull() & F.col("user").isNull()
    count = frame.where(unknown).count()
    frame = frame.withColumn("reason", F.when(unknown, _UNKNOWN).otherwise(F.col("reason")))
    rejected = labels.rejected | ({_UNKNOWN: count} if count else {})
    return replace(labels, frame=frame, usable=labels.usable - count, rejected=rejected)
