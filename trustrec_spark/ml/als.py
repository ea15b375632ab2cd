"""`pyspark.ml.recommendation.ALS` on trustrec's engine, by a change of import."""

from types import SimpleNamespace
from typing import Any

from pyspark.ml import Estimator, Model
from pyspark.ml.util import MLReadable, MLWritable
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import NumericType, StringType

from trustrec_spark.errors import InputError
from trustrec_spark.jvm.ml import AlsModelParams, AlsParams
from trustrec_spark.ml import params
from trustrec_spark.ml.params import (
    ANY_IDS,
    NO_EFFECT,
    OURS,
    Reader,
    Writer,
    columns,
    described,
    require,
    with_setters,
)

MOST_FACTORS = 1000  # the longest tuple that Numba takes; see `kernels.width`
_IGNORED = (
    "blockSize",
    "checkpointInterval",
    "finalStorageLevel",
    "intermediateStorageLevel",
    "numItemBlocks",
    "numUserBlocks",
)


@with_setters
@described(
    **ANY_IDS,
    **dict.fromkeys(_IGNORED, NO_EFFECT),
    rank=f"the number of factors, up to {MOST_FACTORS}",
)
class ALS(Estimator, AlsParams, MLReadable, MLWritable):
    """MLlib's parameters and objectives, and also string and 64-bit ids."""

    def __init__(self, **given: Any) -> None:
        super().__init__()
        self._setDefault(seed=0)
        self.setParams(**given)

    def setParams(self, **given: Any) -> "ALS":
        return params.set_all(self, given)

    def setNumBlocks(self, value: int) -> "ALS":
        return self.setParams(numUserBlocks=value, numItemBlocks=value)

    def _fit(self, dataset: DataFrame) -> "ALSModel":
        from trustrec_spark.als.factorising import FitPlan, factorise  # Numba is slow to import
        from trustrec_spark.als.mllib import MllibObjective

        require(self, "rank", lambda rank: 1 <= rank <= MOST_FACTORS, f"from 1 to {MOST_FACTORS}")
        for name in ("maxIter", "regParam", "alpha"):
            require(self, name, lambda value: 0 <= value < float("inf"), "at least 0")
        require(self, "coldStartStrategy", lambda s: s.lower() in ("nan", "drop"), "nan or drop")
        named = ["userCol", "itemCol", "ratingCol"]
        user, item = columns(dataset, self, "userCol", "itemCol")
        rating = columns(dataset, self, "ratingCol")[0] if self.getRatingCol() else F.lit(1.0)
        rows = dataset.select(user, item, rating).toDF("user", "item", "rating")
        for name, field in zip(named, rows.schema.fields, strict=True):
            if not isinstance(
                field.dataType, NumericType | StringType if name != "ratingCol" else NumericType
            ):
                kind = field.dataType.simpleString()
                raise InputError(f"{name} is a column of {kind}. Cast it to a number.")
        alpha = self.getAlpha() if self.getImplicitPrefs() else None
        objective = MllibObjective(self.getRegParam(), alpha, self.getNonnegative())
        plan = FitPlan(objective, self.getRank(), self.getMaxIter(), self.getSeed())
        factors = factorise(rows, plan)
        model = ALSModel(self.getRank(), *factors)._resetUid(self.uid)
        model._parent = self.copy()
        return self._copyValues(model)

    def write(self) -> Writer:
        return Writer(self, ({}, {}))

    @classmethod
    def read(cls) -> Reader:
        return Reader(cls, lambda _: cls())


@with_setters
@described(**ANY_IDS, blockSize=NO_EFFECT)
class ALSModel(Model, AlsModelParams, MLReadable, MLWritable):
    """`userFactors` and `itemFactors` have the columns `id` and `features`."""

    def __init__(self, rank: int = 0, userFactors: Any = None, itemFactors: Any = None) -> None:
        super().__init__()
        self._setDefault(userCol="user", itemCol="item", coldStartStrategy="nan")
        self.rank, self.userFactors, self.itemFactors = rank, userFactors, itemFactors
        self._shared: Any = None  # the items' broadcasts, which all calls for lists use
        self._parent: ALS | None = None

    @property
    def _java_obj(self) -> Any:
        """After a grid search, jobs read the best values by `_java_obj.parent().getRegParam()`."""
        getters = {name: getattr(self, name) for name in dir(type(self)) if name.startswith("get")}
        return SimpleNamespace(parent=lambda: self._parent, rank=lambda: self.rank, **getters)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        columns(dataset, self, "userCol", "itemCol")
        sides = {"user": (self.getUserCol(), self.userFactors)}
        sides["item"] = self.getItemCol(), self.itemFactors
        scored, kinds = dataset, dict(dataset.dtypes)
        for side, (name, table) in sides.items():
            is_mllibs = table.dtypes[0][1] == "int" and kinds.get(name, "string") != "string"
            if is_mllibs and dataset.sparkSession.version >= "4":
                scored = scored.withColumn(name, _as_int(name))
            cure = f"{name} holds a null id. Drop such rows first, for example with dropna()."
            key = F.when(F.isnull(name), F.raise_error(cure)).otherwise(F.col(name))
            table = table.toDF(f"{OURS}{side}_id", f"{OURS}{side}")
            scored = scored.join(table, same_id(scored, key, table), "left")
        prediction = dot(f"{OURS}user", f"{OURS}item", self.rank)
        return params.with_prediction(self, dataset, scored, prediction)

    def recommendForAllUsers(self, numItems: int) -> DataFrame:
        return self._best(self.userFactors, self.itemFactors, numItems, for_users=True)

    def recommendForAllItems(self, numUsers: int) -> DataFrame:
        return self._best(self.userFactors, self.itemFactors, numUsers, for_users=False)

    def recommendForUserSubset(self, dataset: DataFrame, numItems: int) -> DataFrame:
        users = among(self.userFactors, dataset, *columns(dataset, self, "userCol"))
        return self._best(users, self.itemFactors, numItems, for_users=True)

    def recommendForItemSubset(self, dataset: DataFrame, numUsers: int) -> DataFrame:
        items = among(self.itemFactors, dataset, *columns(dataset, self, "itemCol"))
        return self._best(self.userFactors, items, numUsers, for_users=False)

    def _best(self, users: DataFrame, items: DataFrame, count: int, for_users: bool) -> DataFrame:
        from trustrec_spark.als.best import best_lists, share_items

        params.check_count(count)
        if items is not self.itemFactors:
            shared = share_items(items)
        elif self._shared and self._shared.table is items:
            shared = self._shared
        else:
            shared = self._shared = share_items(items)
        return best_lists(users, shared, (self.getUserCol(), self.getItemCol()), count, for_users)

    def write(self) -> Writer:
        tables = {"userFactors": self.userFactors, "itemFactors": self.itemFactors}
        return Writer(self, (tables, {"rank": self.rank}))

    @classmethod
    def read(cls) -> Reader:
        return Reader(cls, lambda parts: cls(parts[1]["rank"], **parts[0]))

    def __repr__(self) -> str:
        return f"ALSModel: uid={self.uid}, rank={self.rank}"


def _as_int(name: str) -> Column:
    """A column of ids as MLlib's `transform` returns it from Spark 4 on.

    It is a new column even where it was an int, so jobs can join it to the one that it came from.
    """
    own, whole = F.col(f"`{name}`"), F.expr(f"try_cast(`{name}` AS int)")
    cure = f"{name} holds an id that is no int, unlike the fitted ones. Cast it to string."
    return F.when(own.eqNullSafe(whole), whole).otherwise(F.raise_error(cure))


def same_id(frame: DataFrame, key: Column, table: DataFrame) -> Column:
    """Whether `key` is the id in `table`'s first column. Text never goes through a number."""
    kinds = frame.select(key).schema[0].dataType, table.schema[0].dataType
    known = F.col(table.columns[0])
    if any(isinstance(kind, StringType) for kind in kinds):
        return key.cast("string") == known.cast("string")
    return key == known


def among(table: DataFrame, frame: DataFrame, key: Column) -> DataFrame:
    """The rows of `table` whose first column is an id in `frame`."""
    wanted = frame.select(key.alias("_wanted"))
    return table.join(wanted, same_id(wanted, F.col("_wanted"), table), "left_semi")


def dot(left: str, right: str, size: int) -> Column:
    """Written out, which Spark compiles; it would interpret a loop."""
    if size > 128:
        return F.expr(f"aggregate(zip_with({left}, {right}, (p, q) -> p * q), 0F, (a, b) -> a + b)")
    return F.expr(" + ".join(f"{left}[{k}] * {right}[{k}]" for k in range(size)))
