"""The recommend stage from and to DataFrames in dense ids, for callers of the Python API.

Each function computes its result at once, and frees what it made for that.
"""

from contextlib import closing, suppress

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark import schemas
from trustrec_spark.blocks.lineage import computed
from trustrec_spark.config import Settings
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.errors import InputError
from trustrec_spark.ingest.ids import Numbering
from trustrec_spark.items import similar
from trustrec_spark.recommend.audience import audience_of
from trustrec_spark.recommend.fitted import FittedModel, StoredStages
from trustrec_spark.recommend.lists import buy_again_of
from trustrec_spark.recommend.rules import CatalogueRules
from trustrec_spark.schemas import TRUST, Model


def recommend(
    data: Dataset,
    trust: DataFrame,
    model: Model,
    settings: Settings,
    eligible: DataFrame | None = None,
    excluded: DataFrame | None = None,
) -> DataFrame:
    """The RECOMMENDATIONS table.

    If they are given, only items in `eligible` enter a list, and no (user, item) in `excluded`.
    """
    with _fitted(data, trust, model, settings, CatalogueRules(eligible, excluded)) as fitted:
        return computed(fitted.lists.frame())


def buy_again(
    data: Dataset,
    trust: DataFrame,
    model: Model,
    settings: Settings,
    eligible: DataFrame | None = None,
    excluded: DataFrame | None = None,
) -> DataFrame:
    """The BUY_AGAIN table: of what each user has bought, what they are likeliest to buy next."""
    with _fitted(data, trust, model, settings, CatalogueRules(eligible, excluded)) as fitted:
        return computed(buy_again_of(fitted.scoring).frame())


def audience(
    data: Dataset,
    trust: DataFrame,
    model: Model,
    settings: Settings,
    items: DataFrame,
    top_n: int,
    eligible: DataFrame | None = None,
    excluded: DataFrame | None = None,
) -> DataFrame:
    """The AUDIENCE table: the `top_n` likeliest users for each of a DataFrame of `item`."""
    with _fitted(data, trust, model, settings, CatalogueRules(eligible, excluded)) as fitted:
        return computed(audience_of(fitted.scoring, items, top_n).frame())


def similar_items(
    data: Dataset, model: Model, settings: Settings, eligible: DataFrame | None = None
) -> DataFrame:
    """The SIMILAR_ITEMS table: for each item up to `recommend.top_n` eligible ones."""
    no_trust = schemas.empty(data.users.sparkSession, TRUST)
    with _fitted(data, no_trust, model, settings, CatalogueRules(eligible)) as fitted:
        catalogue = fitted.scoring.catalogue_of_own_items()
        return computed(similar.similar_items(catalogue, fitted.scoring.rules).frame())


def predict(
    data: Dataset,
    trust: DataFrame,
    model: Model,
    settings: Settings,
    pairs: DataFrame,
    dense: bool = False,
) -> DataFrame:
    """`pairs` with a finite `prediction`: a rating or, with purchases alone, the ranker's score.

    It has the original ids as `user_id` and `item_id`, or the dense `user` and `item`, which are
    null where they are unknown. `dense` vouches for the latter.
    """
    numbered = pairs
    if not dense:
        numbered = _numbered(numbered, "user", data.users, data)
        numbered = _numbered(numbered, "item", data.items, data)
    with _fitted(data, trust, model, settings, CatalogueRules()) as fitted:
        return fitted.predict(numbered).select(*pairs.columns, "prediction")


def _fitted(
    clean: Dataset, trust: DataFrame, model: Model, settings: Settings, rules: CatalogueRules
) -> "closing[FittedModel]":
    stored = StoredStages(clean=clean, trust=trust, model=model)
    return closing(FittedModel(clean, settings, stored, rules))


def _numbered(pairs: DataFrame, side: str, known: DataFrame, data: Dataset) -> DataFrame:
    """`pairs` with the dense column `side`, unless that may really hold the caller's own ids."""
    original = F.col(f"{side}_id").cast("string")
    if side not in pairs.columns:
        if f"{side}_id" not in pairs.columns:
            raise InputError(f"The pairs need the column {side}_id, and have {pairs.columns}.")
        return Numbering.of(data, side).attach(pairs, f"{side}_id", side, "left")
    is_ours = {f"{side}_id", "rank"} & set(pairs.columns) or _from(
        pairs, side, known, data.events, data.pairs
    )
    mistakable = known.where(original.rlike("^[0-9]+$") & (original != F.col(side).cast("string")))
    if is_ours or (dict(pairs.dtypes)[side].endswith("int") and mistakable.isEmpty()):
        return pairs
    raise InputError(
        f"The pairs' column `{side}` could hold your own ids or trustrec's dense ones. Name it "
        f"{side}_id if they are your own, and otherwise pass dense=True."
    )


def _from(pairs: DataFrame, column: str, *sources: DataFrame) -> bool:
    """Whether the column was taken from one of the sources."""
    for source in sources:
        with suppress(AnalysisException):
            return pairs.select(source[column]) is not None
    return False
