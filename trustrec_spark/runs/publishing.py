"""The last stage: tonight against last night, the report and the manifest."""

import platform
import time
from datetime import UTC, datetime
from importlib import import_module
from itertools import chain

from trustrec_spark.config import Settings
from trustrec_spark.runs import FORMAT_VERSION, Draft, Run, nightly, report

LIST_FIGURES = ("users", "places", "items", "top_item_share")
LIBRARIES = {"trustrec": "trustrec_spark"} | {n: n for n in ("numba", "numpy", "pandas", "pyarrow")}


def publish(draft: Draft, settings: Settings, inputs: dict[str, str], latest: Run | None) -> Run:
    """Complete the run's folder. Readers find it once LATEST names it."""
    started = time.monotonic()
    lists = draft.facts("recommend")
    tonight = {"run_id": draft.name} | {name: lists[name] for name in LIST_FIGURES}
    tonight |= nightly.compare(draft, latest)
    nightly.check_night(tonight, latest, settings, inputs)
    summary = report.summarise(draft)
    published = (done["published"].items() for done in draft.stages.values())
    rows = {name: record["rows"] for name, record in chain(*published)}
    draft.check_stages(*draft.stages)
    seconds = {stage: record["seconds"] for stage, record in draft.stages.items()}
    manifest = {
        "format_version": FORMAT_VERSION,
        "run_id": draft.name,
        "published": datetime.now(UTC).isoformat(timespec="microseconds"),
        "inputs": inputs,
        "rows": rows,
        "tonight": tonight,
        "earlier_nights": nightly.earlier_nights(latest),
        "seconds": seconds | {"publish": round(time.monotonic() - started, 2)},
        "versions": {name: import_module(module).__version__ for name, module in LIBRARIES.items()}
        | {"python": platform.python_version(), "spark": draft.spark.version},
        "settings": settings.model_dump(mode="json"),
        "stages": draft.stages,
    }
    return draft.seal(manifest, report.run_report(manifest, summary))
