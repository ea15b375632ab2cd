"""The output folder: writing and reading runs, publishing them, and what is asked of one later.

LATEST                       the name of the last complete run, replaced last of all
runs/<name>/manifest.json    there once the run is complete; the run never changes after that
runs/<name>/<table>/         the published tables, in the original ids, each written by its stage
runs/<name>/stages/<stage>-<token>/   a stage's other tables, in dense ids, and then its done.json
runs/<name>/_owner           until LATEST has been moved: the token of the process that may go on
"""

from trustrec_spark.runs.draft import Draft
from trustrec_spark.runs.output import Output
from trustrec_spark.runs.run import FORMAT_VERSION, Run

__all__ = ["FORMAT_VERSION", "Draft", "Output", "Run"]
