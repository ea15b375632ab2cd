"""Failures of the machine, which need one line and not Spark's traceback."""

import re

from trustrec_spark.errors import RunError
from trustrec_spark.jvm import process

NO_JVM = "Spark's JVM did not start or was killed, most often for want of memory."
CAUSES = {
    r"No space left on device|Disk quota exceeded|File too large|DSQuotaExceeded": (
        "A write failed ({}). Make room in the output folder and in Spark's scratch folder."
    ),
    r"Python worker exited unexpectedly|Python daemon failed|Python worker failed to connect": (
        "A Python worker was killed, most often for want of memory. Leave more memory outside "
        "the JVM's heap, or use fewer cores."
    ),
    r"OutOfMemoryError|MemoryError": "Memory ran out ({}). Give Spark more, or use fewer cores.",
    r"Py4JNetworkError|Answer from Java side is empty|ConnectionRefusedError|JAVA_GATEWAY_EXITED": (
        NO_JVM
    ),
    r"Relative path in absolute URI: \S+": (
        "Hadoop cannot read a file with a colon in its name ({}). Rename it."
    ),
    r"ChecksumException: .*|FileNotFoundException: .*": "A file was changed or removed ({}).",
}


def one_line(error: Exception, trace: str) -> str | None:
    """The cause and the error's notes, or None for a failure that nobody foresaw."""
    found = (words.format(m[0]) for sign, words in CAUSES.items() if (m := re.search(sign, trace)))
    cause = str(error) if isinstance(error, RunError) else next(found, None)
    if cause is None and process.is_lost():  # a call that is cut off can fail in any way
        cause = NO_JVM
    notes = (note for note in getattr(error, "__notes__", []) if "\n" not in note)
    return cause and " ".join([cause, *notes])
