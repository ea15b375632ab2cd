"""Self-contained HTML pages. Every value is escaped, so users' text stays text."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from trustrec_spark.jvm.files import redact
from trustrec_spark.runs.report.summary import summarise

__all__ = ["render", "run_report", "summarise"]


def render(template: str, **context: Any) -> str:
    pages = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {"number": "{:,}".format, "redact": redact}
    return pages.get_template(template).render(context)


def run_report(manifest: dict[str, Any], summary: dict[str, Any]) -> str:
    facts = {stage: record["facts"] for stage, record in manifest["stages"].items()}
    return render("run.html", run=manifest, data=facts["ingest"], model=facts["pmf"], **summary)
