"""What happened in each row of the purchases, and in which basket."""

import re

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.ingest.ids import written
from trustrec_spark.ingest.kinds import Input
from trustrec_spark.ingest.rivals import likely_kind
from trustrec_spark.ingest.values import FLAGS, MISSING, looked_up
from trustrec_spark.ingest.vocabulary import KIND_WORDS, fold, is_named
from trustrec_spark.schemas import PURCHASE, REFUND, SHOP_KINDS, VIEW

IGNORE = -1
MOST_UNKNOWN = 30  # words for a type of event that one stop asks about
_OF_THE_ORDER = ("user_id", "timestamp", "cancelled", "event_type")


def is_status(type_name: str) -> bool:
    """Whether the type column says what became of an order, and not what a user did."""
    return re.search("status|state", fold(type_name)) is not None


def is_blank(role: str) -> Column:
    return F.expr(f"coalesce(string({role}), '')").rlike(MISSING)


def from_first_lines(rows: DataFrame) -> DataFrame:
    """A line without a status takes its order's, and so for what else is written once an order."""
    order = Window.partitionBy("order_id", F.when(is_blank("order_id"), F.col("item_id")))
    continues = is_blank("event_type") & ~is_blank("order_id")
    filled = {}
    for role in filter(rows.columns.__contains__, _OF_THE_ORDER):
        of_the_order = F.max(F.when(~is_blank(role), F.col(role))).over(order)
        filled[role] = F.when(continues & is_blank(role), of_the_order).otherwise(F.col(role))
    return rows.withColumns(filled)


def with_kind(rows: DataFrame, type_name: str, source: Input) -> DataFrame:
    """Adds `kind`. A quantity below 0 is a refund, and one of 0 was seen but not bought."""
    value, changed = F.col("value"), {}
    kind = F.when(value < 0, REFUND).when(value == 0, VIEW).otherwise(PURCHASE)
    if "returned" in rows.columns:
        kept = value - F.expr("coalesce(abs(try_cast(returned AS double)), 0)")
        kind = F.when((value > 0) & (kept <= 0), REFUND).otherwise(kind)
        changed["value"] = F.when(value > 0, F.greatest(kept, F.lit(0))).otherwise(value)
    if "event_type" in rows.columns:
        words = dict(KIND_WORDS)
        if is_named(type_name, "bought"):
            words |= {fold(word): "purchase" if flag else "view" for word, flag in FLAGS.items()}
        words |= {fold(word): kind for word, kind in getattr(source.settings, "kinds", {}).items()}
        folded = F.regexp_replace(F.lower(F.col("event_type").cast("string")), r"[^\p{L}\p{N}]", "")
        named = looked_up(
            folded, {w: IGNORE if k == "ignore" else SHOP_KINDS.index(k) for w, k in words.items()}
        )
        kind = F.when(named == PURCHASE, kind).otherwise(named)
    for role in filter(rows.columns.__contains__, ("cancelled", "part_of")):
        is_zero = F.expr(f"string({role})").rlike(r"(?i)^\s*(0([.,]0*)?|false|no)\s*$")
        kind = F.when(~is_blank(role) & ~is_zero, IGNORE).otherwise(kind)
    if "order_id" in rows.columns:
        changed["order_id"] = F.when(~is_blank("order_id"), F.expr("trim(string(order_id))"))
    return rows.withColumns(changed | {"kind": kind.cast("byte")})


def ask_about_words(words: list[str], source: Input) -> None:
    """For types of event that have no known meaning."""
    for word in words:
        likely = likely_kind(word)
        kinds = dict.fromkeys([*filter(None, [likely]), *SHOP_KINDS, "ignore"])
        answers = ((f"kinds.{fold(word)}", kind) for kind in kinds)
        source.ask(
            f"it is not known what the type of event {word!r} means", *answers, likely=bool(likely)
        )


def once_each(rows: DataFrame, columns: dict[str, str]) -> DataFrame:
    """A tracker sends a purchase again when its page is reloaded. The first counts.

    In an order log, two lines of one item are both real, so this is only for logs of events.
    """
    of_events = "event_type" in columns and not is_status(columns["event_type"])
    if "order_id" not in columns or not (of_events or "transaction" in fold(columns["order_id"])):
        return rows
    is_sale = (F.col("kind") == PURCHASE) & F.col("order_id").isNotNull()
    sendings = Window.partitionBy("order_id", "user", "item").orderBy("time")
    turn = (
        F.row_number().over(sendings.orderBy("time", "value"))
        if of_events
        else F.rank().over(sendings)
    )
    first = rows.where(is_sale).withColumn("turn", turn).where("turn = 1")
    return first.drop("turn").union(rows.where(~is_sale))


def as_events(rows: DataFrame, type_name: str) -> DataFrame:
    """EVENTS. A basket is a user's order, or else all that the user did in one second.

    It is named by the user's id and not their number, so that it is the same in a later extract.
    """
    user_id = written("user_id", dict(rows.dtypes)["user_id"])
    user = f"IF(user IS NULL, NULL, replace({user_id} || ' ', '.0 ', ' '))"
    order = "order_id" if "order_id" in rows.columns else "string(NULL)"
    basket = (
        f"CASE WHEN {order} IS NOT NULL THEN xxhash64({user}, {order}) "
        f"WHEN time IS NOT NULL AND user IS NOT NULL THEN xxhash64({user}, floor(time)) END"
    )
    value = refund_value("value", type_name)
    return rows.selectExpr(
        "user", "item", "kind", f"{value} AS value", "double(time)", f"{basket} AS basket"
    )


def refund_value(value: str, type_name: str) -> str:
    """SQL for an event's `value`. A status of "refunded" cancels its own order, and no other."""
    return value if is_status(type_name) else f"IF(kind = {REFUND}, -abs({value}), {value})"
