"""The last stage: checks, the tables with the user's ids, the report and the manifest."""

import platform
import time
from datetime import UTC, datetime
from functools import partial
from importlib import import_module

from trustrec_spark import report, threads
from trustrec_spark.config import Settings
from trustrec_spark.publish import checks, ids
from trustrec_spark.store import FORMAT_VERSION, Draft, Run

LIBRARIES = {"trustrec": "trustrec_spark"} | {n: n for n in ("numba", "numpy", "pandas", "pyarrow")}


def publish(draft: Draft, settings: Settings, inputs: dict[str, str]) -> Run:
    """Complete the run's folder. Readers find it once LATEST names it."""
    started = time.monotonic()
    _, summary, *tables = threads.together(
        partial(checks.check_output, draft, settings),
        partial(report.summarise, draft),
        *(partial(ids.public_table, draft, name) for name in ids.TABLES),
    )
    rows = checks.count_rows(draft.place(dict(zip(ids.TABLES, tables, strict=True))))
    seconds = {stage: record["seconds"] for stage, record in draft.stages.items()}
    manifest = {
        "format_version": FORMAT_VERSION,
        "run_id": draft.name,
        "published": datetime.now(UTC).isoformat(timespec="microseconds"),
        "inputs": inputs,
        "rows": rows,
        "seconds": seconds | {"publish": round(time.monotonic() - started, 2)},
        "versions": {name: import_module(module).__version__ for name, module in LIBRARIES.items()}
        | {"python": platform.python_version(), "spark": draft.spark.version},
        "settings": settings.model_dump(mode="json"),
        "stages": draft.stages,
    }
    return draft.seal(manifest, report.run_report(manifest, summary))
