"""The engine's ALS on a DataFrame in the caller's ids, which the blocks number among themselves.

Workers load this, so it stays outside `ml`: importing `pyspark.ml` costs each a second or two.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, FloatType, FractionalType, StringType, StructType

from trustrec_spark.als.loop import Fit, Given, alternate, cut_sides
from trustrec_spark.als.mllib import MllibObjective
from trustrec_spark.blocks.frames import Columns, Owners, array_column, scatter, to_frame
from trustrec_spark.blocks.lineage import settled
from trustrec_spark.blocks.sizing import Size, available_cores, block_count
from trustrec_spark.blocks.spark import SparkGrid
from trustrec_spark.blocks.values import Block, Blocked, in_one_task, shuffle, unzip, zip_map
from trustrec_spark.errors import InputError
from trustrec_spark.kernels import Array, hash_random
from trustrec_spark.kernels.dense import unit_rows
from trustrec_spark.kernels.sparse import Csr, from_entries, offsets

SIDES = ("user", "item")
ROWS_PER_USER, ROWS_PER_ITEM = 30, 100  # guesses, which only decide the number of blocks


class Keys(NamedTuple):
    """The 64-bit keys of a block's users and items, ascending, and its rows that cannot be used."""

    users: Array
    items: Array
    faulty: int


class FitPlan(NamedTuple):
    objective: MllibObjective
    rank: int
    iterations: int
    seed: int


def factorise(
    rows: DataFrame, plan: FitPlan, blocks: int | None = None
) -> tuple[DataFrame, DataFrame]:
    """The users' and the items' (id, features), from the columns user, item and rating."""
    spark, count = rows.sparkSession, rows.count()
    if not count:
        raise InputError("There are no ratings to fit.")
    size = Size(count, count // ROWS_PER_USER, count // ROWS_PER_ITEM, plan.rank, top_n=0, reach=0)
    grid = SparkGrid(spark, blocks or block_count(size, available_cores(spark)))
    keyed = rows.select(*(_key(rows, side) for side in SIDES), F.col("rating").cast("float"))
    keys, ratings = unzip(_numbered(scatter(grid, keyed, Owners(mixed=True))))
    counts = np.array(keys.map(_summary).collect())
    if faulty := counts[:, 2].sum():
        raise InputError(
            f"{faulty:,} rows have a null id, an id with a fraction, or a rating that is null or "
            "not finite. Drop them first, for example with dataset.dropna()."
        )
    sizes = (counts[:, :2].max(axis=0) * grid.blocks).tolist()
    fitted = _fit(plan, sizes, keys, ratings).cache().computed()
    grid.release_all(keep=[fitted, keys])
    users, items = (
        _with_ids(rows, n, zip_map(partial(_columns, n), keys, fitted), counts) for n in (0, 1)
    )
    return users, items


def _key(rows: DataFrame, side: str) -> Column:
    kind, column = rows.schema[side].dataType, F.col(side)
    if isinstance(kind, StringType):
        return F.when(column.isNotNull(), F.xxhash64(column)).alias(side)
    if isinstance(kind, FractionalType):
        whole = F.expr(f"try_cast({side} AS bigint)")
        return F.when(whole == column, whole).alias(side)
    return column


@in_one_task
def _numbered(rows: Blocked[pa.Table]) -> Blocked[tuple[Keys, Csr]]:
    """A key's number is its place among its owner's keys, times the blocks, plus that block."""
    blocks = rows.grid.blocks

    def local(table: pa.Table) -> tuple[Keys, Csr]:
        usable = table.drop_null()
        user, item, rating = (column.to_numpy() for column in usable.columns)
        (row, users), (column, items) = (pd.factorize(key, sort=True) for key in (user, item))
        faulty = len(table) - int(np.isfinite(rating).sum())
        keys = Keys(users.astype(np.int64), items.astype(np.int64), faulty)
        return keys, from_entries(row, column, rating, len(users))

    def ask(keys: Keys) -> list[Array]:
        owners = hash_random.owners(keys.items, blocks)
        return [keys.items[owners == block] for block in range(blocks)]

    def answer(asked: list[Array], block: Block) -> list[Array]:
        own = np.unique(np.concatenate(asked))
        return [np.searchsorted(own, keys) * blocks + block.index for keys in asked]

    def renumber(
        keys: Keys, ratings: Csr, asked: list[Array], answers: list[Array]
    ) -> tuple[Keys, Csr]:
        numbers = np.zeros(len(keys.items), np.int32)
        numbers[np.argsort(hash_random.owners(keys.items, blocks), kind="stable")] = np.concatenate(
            answers
        )
        own = keys._replace(items=np.unique(np.concatenate(asked)))
        return own, ratings._replace(columns=numbers[ratings.columns])

    keys, ratings = unzip(rows.map(local))
    asked = shuffle(keys.map(ask))
    return zip_map(
        renumber, keys, ratings, asked, shuffle(zip_map(answer, asked, rows.grid.each()))
    )


def _summary(keys: Keys) -> list[int]:
    """The numbers of users, items and faulty rows, and whether each side needs 64 bits."""
    wide = (bool((side != side.astype(np.int32)).any()) for side in keys[:2])
    return [len(keys.users), len(keys.items), keys.faulty, *wide]


@in_one_task
def _fit(
    plan: FitPlan,
    sizes: list[int],
    keys: Blocked[Keys],
    ratings: Blocked[Csr],
) -> Blocked[Fit]:
    """Every block is padded with empty rows to the height of the fullest."""
    blocks, (objective, rank, iterations, seed) = keys.grid.blocks, plan

    def padded(own: Csr) -> Csr:
        return own._replace(starts=offsets(np.pad(own.sizes, (0, sizes[0] // blocks - own.height))))

    def start(side: int, own: Keys) -> Array:
        ids = own.items if side else own.users
        random_keys = (
            hash_random.hashes(ids ^ np.int64(seed), stream=side) >> np.uint64(12)
        ).astype(int)
        vectors = unit_rows(hash_random.vectors(random_keys, rank, 1.0))
        return np.pad(vectors, ((0, sizes[side] // blocks - len(ids)), (0, 0)))

    users, items = (Given(keys.map(partial(start, side))) for side in (0, 1))
    sides = cut_sides(ratings.map(padded), *sizes)
    return alternate(objective, sides, iterations, None, users, items, items_first=True)  # as MLlib


def _columns(side: int, keys: Keys, fit: Fit) -> Columns:
    ids, vectors = (keys.items, fit.items) if side else (keys.users, fit.users)
    return {"id": ids, "features": array_column(vectors[: len(ids)])}


def _with_ids(rows: DataFrame, side: int, columns: Blocked[Columns], counts: Array) -> DataFrame:
    """Numbers come back as int where they all fit, as from MLlib."""
    name, kind = SIDES[side], "long" if counts[:, 3 + side].any() else "integer"
    features = ArrayType(FloatType(), containsNull=False)
    factors = to_frame(columns, StructType().add("id", kind, False).add("features", features))
    if not isinstance(rows.schema[name].dataType, StringType):
        # Read straight from the blocks, the lists would need one more Python worker on each core.
        return settled(factors, "id")
    ids = settled(rows.select(name).distinct(), name)
    if ids.count() != counts[:, side].sum():
        raise InputError(
            f"The {name} ids changed during the fit, or two of them have one 64-bit hash. "
            "Cache the DataFrame first, or number the ids with StringIndexer."
        )
    return factors.join(ids, F.xxhash64(name) == factors["id"]).select(
        F.col(name).alias("id"), "features"
    )
