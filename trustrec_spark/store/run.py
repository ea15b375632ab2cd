"""Reading one run's folder."""

import json
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from trustrec_spark import files
from trustrec_spark.errors import InputError
from trustrec_spark.schemas import DataFacts, Dataset, Model, ModelFacts

FORMAT_VERSION = 1
LATEST, MANIFEST, REPORT, OWNER = "LATEST", "manifest.json", "report.html", "_owner"
BROADCAST_FLAGGED = 1_000_000


@dataclass
class Run:
    """A run's finished stages. With `spark` None, only the manifest and `rows` can be read."""

    spark: Any
    path: str
    manifest: dict[str, Any]

    @staticmethod
    def open(spark: SparkSession | None, path: str) -> "Run":
        """The published run at `path`, or the latest one if that is an output folder."""
        path = path.rstrip("/")
        if latest := files.read_text(spark, f"{path}/{LATEST}"):
            path = f"{path}/runs/{latest.strip()}"
        if run := Run.published(spark, path):
            return run
        raise InputError(
            f"{path} holds no published run. Give the --output folder of a finished "
            "`trustrec run`, or one of the folders in its runs/."
        )

    @staticmethod
    def published(spark: SparkSession | None, path: str) -> "Run | None":
        try:
            manifest = json.loads(files.read_text(spark, f"{path}/{MANIFEST}") or "")
            version, _ = manifest["format_version"], manifest["versions"]["trustrec"]
        except (ValueError, LookupError, TypeError):
            return None
        if version > FORMAT_VERSION:
            raise InputError(
                f"{path} is in format {version}, and this trustrec reads up to format "
                f"{FORMAT_VERSION}. Upgrade trustrec."
            )
        return Run(spark, path, manifest)

    @property
    def name(self) -> str:
        return self.path.rsplit("/", 1)[-1]

    @property
    def stages(self) -> dict[str, Any]:
        """By stage: its `folder`, `fingerprint`, `seconds`, `facts`, and its `tables`' schemas."""
        return self.manifest["stages"]

    def facts(self, stage: str) -> dict[str, Any]:
        return self.stages[stage]["facts"]

    def tables(self, stage: str) -> dict[str, DataFrame]:
        return {name: self.table(stage, name) for name in self.stages[stage]["tables"]}

    def table(self, stage: str, name: str) -> DataFrame:
        reader = self.spark.read.schema(self.stages[stage]["tables"][name])
        return reader.parquet(files.literal(self._folder(stage, name)))

    def rows(self, stage: str, name: str, **among: list[Any]) -> list[dict[str, Any]]:
        """The few rows of a table whose columns are among the values. Ids compare as text."""
        if not all(among.values()):
            return []
        kinds = {key: "string" if key.endswith("_id") else "int" for key in among}
        if self.spark:
            table = self.table(stage, name)
            for key, values in among.items():
                table = table.where(F.col(key).cast(kinds[key]).isin(values))
            return [row.asDict() for row in table.collect()]
        from pyarrow import dataset  # slow to import, and only needed here

        found = dataset.dataset(self._folder(stage, name))
        for key, values in among.items():
            column = dataset.field(key)
            found = found.filter(
                (column if kinds[key] == "int" else column.cast("string")).isin(values)
            )
        return found.to_table().to_pylist()

    def data(self) -> Dataset:
        """The input, without the flagged users once they are known."""
        tables = self.tables("ingest")
        facts = DataFacts.model_validate(self.facts("ingest"))
        data = Dataset(**tables, ignored=tables["events"].limit(0), facts=facts)
        flagged = self.facts("shilling")["flagged"] if "shilling" in self.stages else 0
        if not flagged:
            return data
        suspects = self.table("shilling", "suspects")
        return data.without(F.broadcast(suspects) if flagged < BROADCAST_FLAGGED else suspects)

    def trust(self) -> DataFrame:
        return self.table("trust", "trust")

    def model(self) -> Model:
        return Model(**self.tables("pmf"), facts=ModelFacts.model_validate(self.facts("pmf")))

    def _folder(self, stage: str, name: str) -> str:
        return f"{self.path}/stages/{self.stages[stage]['folder']}/{name}"
