"""What happened in each row of the purchases, and in which basket."""

import re
from typing import Any

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from trustrec_spark.errors import InputError
from trustrec_spark.ingest.ids import written
from trustrec_spark.ingest.kinds import Input, fold
from trustrec_spark.ingest.values import FLAGS, looked_up
from trustrec_spark.schemas import BROWSED, KINDS, PURCHASE, REFUND, VIEW

IGNORE = len(KINDS)
BOUGHT = "(is|was|has)?(purchased?|bought|buy|ordered|converted)"  # names of a column of 0 and 1
_SPELLINGS = {
    "purchase": "purchase purchased buy bought order ordered transaction sale sold paid complete "
    "completed fulfilled shipped delivered",
    "view": "view viewed pageview pv productview viewitem detail click clicked",
    "cart": "cart addtocart addedtocart addcart addtobasket",
    "wishlist": "wishlist addtowishlist wish fav favorite favourite",
    "remove": "remove removed removefromcart removedfromcart",
    "refund": "refund refunded return returned cancel cancelled canceled cancellation",
}
WORDS = {word: kind for kind, words in _SPELLINGS.items() for word in words.split()}


def with_kind(rows: DataFrame, type_name: str, source: Input) -> DataFrame:
    """Adds `kind`. A quantity below 0 is a refund, and one of 0 was seen but not bought."""
    value = F.col("value")
    kind = F.when(value < 0, REFUND).when(value == 0, VIEW).otherwise(PURCHASE)
    changed = {}
    if "event_type" in rows.columns:
        words = dict(WORDS)
        if re.fullmatch(BOUGHT, fold(type_name)):
            words |= {fold(word): "purchase" if flag else "view" for word, flag in FLAGS.items()}
        words |= {fold(word): told for word, told in getattr(source.settings, "kinds", {}).items()}
        word = F.col("event_type").cast("string")
        folded = F.regexp_replace(F.lower(word), r"[^\p{L}\p{N}]", "")
        named = looked_up(folded, {w: (*KINDS, "ignore").index(k) for w, k in words.items()})
        kind = F.when(named == PURCHASE, kind).otherwise(named)
    if "order_id" in rows.columns:
        changed["order_id"] = F.expr("nullif(nullif(trim(string(order_id)), ''), 'NaN')")
    return rows.withColumns(changed | {"kind": kind.cast("byte")})


def unknown(words: list[str], source: Input) -> InputError:
    """The refusal of types that have no known meaning."""
    return source.error(
        f"it is not known what these types of event mean: {', '.join(map(repr, words))}. "
        f"Each can be one of {', '.join(KINDS)} or ignore",
        f"kinds.{fold(words[0])}=KIND",
        "columns.event_type=none",
    )


def with_basket(rows: DataFrame) -> DataFrame:
    """A basket is a user's order, or else all that the user did in one second.

    It is named by the user's id and not their number, so that it is the same in a later extract.
    """
    user_id = written("user_id", dict(rows.dtypes)["user_id"])
    user = f"IF(user IS NULL, NULL, replace({user_id} || ' ', '.0 ', ' '))"
    order = "order_id" if "order_id" in rows.columns else "string(NULL)"
    basket = (
        f"CASE WHEN {order} IS NOT NULL THEN xxhash64({user}, {order}) "
        f"WHEN time IS NOT NULL AND user IS NOT NULL THEN xxhash64({user}, floor(time)) END"
    )
    return rows.selectExpr(
        "user", "item", "floor(time) AS time", "kind", "value", f"{basket} AS basket"
    )


def table(rows: DataFrame) -> DataFrame:
    """HISTORY, from `with_basket`."""
    return rows.selectExpr("user", "item", "time", "kind", "float(value) AS quantity", "basket")


def net(rows: DataFrame, type_name: str) -> DataFrame:
    """Customers' purchases and refunds, with a refund's `value` below 0.

    A status of "refunded" describes its own basket, so it takes nothing off the pair's others.
    """
    rows = rows.where(f"user IS NOT NULL AND kind IN ({PURCHASE}, {REFUND})")
    value, is_refund = F.col("value"), F.col("kind") == REFUND
    taken = F.abs(value)
    if re.search("status|state", fold(type_name)):
        basket = Window.partitionBy("user", "item", "basket")
        bought = F.sum(F.expr(f"IF(kind = {PURCHASE} AND basket IS NOT NULL, value, 0)"))
        taken = F.when(value < 0, taken).otherwise(F.least(taken, bought.over(basket)))
    return rows.withColumn("value", F.when(is_refund, -taken).otherwise(value))


def interest(rows: DataFrame) -> DataFrame:
    """Customers' views, carts and wishes, as ratings without a value."""
    browsed = rows.where(F.col("user").isNotNull() & F.col("kind").isin(*BROWSED))
    return browsed.selectExpr("user", "item", "double(NULL) AS value", "time")


def facts(history: DataFrame) -> dict[str, Any]:
    """`kinds`, `baskets` and `time_range`, as in DataFacts."""
    several = "basket IS NOT NULL AND min(item) < max(item) AS several"
    each = ("count(*) AS rows", several, "min(time) AS first", "max(time) AS last")
    baskets = history.groupBy("kind", "basket").agg(*map(F.expr, each))
    totals = map(F.expr, ("sum(rows)", "max(several)", "min(first)", "max(last)"))
    found = sorted(baskets.groupBy("kind").agg(*totals).collect())
    return {
        "kinds": {KINDS[kind]: count for kind, count, *_ in found},
        "baskets": any(several for kind, _, several, *_ in found if kind == PURCHASE),
        "time_range": time_range(*(time for row in found for time in row[3:])),
    }


def time_range(*times: int | None) -> tuple[int, int] | None:
    known = [time for time in times if time is not None]
    return (min(known), max(known)) if known else None
