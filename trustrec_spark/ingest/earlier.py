"""Ingest's tables in formats 1 and 2, which kept the merged pairs beside the purchases' rows."""

from functools import reduce

from pyspark.sql import DataFrame

from trustrec_spark.ingest.history import refund_value
from trustrec_spark.schemas import PURCHASE, RATING, DataFacts


def upgraded(
    tables: dict[str, DataFrame], facts: DataFacts, scaling: str
) -> tuple[dict[str, DataFrame], DataFacts]:
    """The same with one table of EVENTS. Tables that are in that form come back as they are."""
    if "rating" not in tables["events"].columns:
        return tables, facts
    tables = dict(tables)
    pairs, history, parts = tables.pop("events"), tables.pop("history", None), []
    if "ratings" in facts.sources:
        rating = "double(rating)" if facts.explicit else "double(NULL)"
        rated = pairs.where(f"{rating} IS NOT NULL OR quantity IS NULL")
        parts.append(_events(rated, f"{RATING}", rating, "NULL"))
    if history is not None:
        type_name = facts.sources["purchases"]["understood"]["columns"].get("event_type", "")
        parts.append(_events(history, "kind", refund_value("quantity", type_name), "basket"))
    elif "purchases" in facts.sources:  # format 1 kept each pair's total alone
        parts.append(
            _events(pairs.where("quantity IS NOT NULL"), f"{PURCHASE}", "quantity", "NULL")
        )
    tables["events"] = reduce(DataFrame.union, parts)
    if facts.explicit:
        return tables, facts
    largest = pairs.selectExpr("double(max(coalesce(quantity, 1)))").collect()[0][0]
    return tables, facts.model_copy(update={"largest_quantity": largest, "scaling": scaling})


def _events(rows: DataFrame, kind: str, value: str, basket: str) -> DataFrame:
    return rows.selectExpr(
        "user",
        "item",
        f"tinyint({kind}) AS kind",
        f"double({value}) AS value",
        "double(time)",
        f"bigint({basket}) AS basket",
    )
