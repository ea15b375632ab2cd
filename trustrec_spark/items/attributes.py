"""What `--items` says of each item, as TF-IDF vectors of categories, title words and attributes."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from trustrec_spark.blocks.exchange import interleave
from trustrec_spark.blocks.frames import sparse_blocks
from trustrec_spark.blocks.values import Shared
from trustrec_spark.data.dataset import Dataset
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr, empty, from_entries
from trustrec_spark.schemas import VALUE_SEPARATOR

MOST_TERMS = 40  # of one item
COMMON_TERMS = 32  # that the rating model's prior and the trust groups see
_WORDS = r"regexp_extract_all(lower(coalesce(title, '')), '[\\p{L}\\p{N}]{2,}', 0)"
# A number with decimals, such as a price, counts by its size. A whole number may be a code.
_VALUE = (
    r"IF(value RLIKE '^[0-9]{1,15}\\.[0-9]*[1-9][0-9]*$', "
    "string(floor(2 * log2(double(value)))), lower(value))"
)


def attributes_of(data: Dataset) -> Shared[Csr]:
    """A row of unit length for each item."""
    if not data.may_have("items"):
        return data.blocks.grid.broadcast(empty(data.facts.items))
    terms = ["transform(categories, name -> 'c' || lower(name))"]
    if "attributes" in data.items.columns:  # format 1 has none
        each = f"transform(split(values, '{VALUE_SEPARATOR}'), value -> key || '=' || {_VALUE})"
        terms.append(f"flatten(map_values(transform_values(attributes, (key, values) -> {each})))")
    terms.append(f"transform({_WORDS}, word -> 'w' || word)")
    listed = ", ".join(f"coalesce({part}, array())" for part in terms)
    terms_of_item = f"slice(array_distinct(concat({listed})), 1, {MOST_TERMS})"
    rows = data.items.selectExpr("item", f"explode({terms_of_item}) AS term")
    return data.blocks.grid.broadcast(tf_idf(_hashed(data, rows)))


def categories_of(data: Dataset) -> Csr:
    if not data.may_have("items"):
        return empty(data.facts.items)
    return numbered_categories(data.blocks.whole.items)


def numbered_categories(items: pa.Table) -> Csr:
    """Each item's categories, numbered in the order of their names."""
    lists = items["categories"].combine_chunks()
    numbers, _ = pd.factorize(lists.flatten().to_pandas(), sort=True)
    rows = lists.value_parent_indices().to_numpy()
    return from_entries(rows, numbers, np.ones(len(rows)), len(items))


def tf_idf(terms: Csr) -> Csr:
    """From each item's numbered terms. One that no other item has counts only in the length."""
    items = np.bincount(terms.columns)[terms.columns]
    weights = np.log((1 + np.count_nonzero(terms.sizes)) / items).astype(np.float32)
    lengths = np.sqrt(terms.sums(weights**2))
    return terms.with_values(weights).scaled(1 / np.maximum(lengths, 1e-9)).where(items > 1)


def common_terms(attributes: Csr, ids: Array) -> Array:
    """Whether each of some items has each of the most common terms."""
    counts = np.bincount(attributes.columns)
    common = np.argsort(-counts, kind="stable")[: min(COMMON_TERMS, np.count_nonzero(counts))]
    column = np.full(len(counts), len(common))
    column[common] = np.arange(len(common))
    own, table = attributes.take(ids), np.zeros((len(ids), len(common) + 1), np.float32)
    table[own.row_of_entry, column[own.columns]] = 1
    return table[:, :-1]


def _hashed(data: Dataset, terms: DataFrame) -> Csr:
    """Rows (item, term) as a matrix. A term's hash travels in two parts, as column and value."""
    code = F.xxhash64("term")
    entries = terms.select(
        "item", F.pmod(code, 2**16).cast("int"), F.shiftright(code, 41).cast("float")
    )
    rows = interleave(sparse_blocks(data.blocks.grid, entries, data.facts.items).collect())
    _, numbers = np.unique(rows.values.astype(np.int64) * 2**16 + rows.columns, return_inverse=True)
    return Csr(rows.starts, numbers.astype(np.int32), np.ones(len(numbers), np.float32))
