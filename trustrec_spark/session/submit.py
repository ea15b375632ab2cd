"""What spark-submit.sh runs: `spark-submit` with GraphFrames, and this Python as the driver."""

import os
import sys
from itertools import pairwise

from trustrec_spark.errors import InputError
from trustrec_spark.session import jars, local

LARGE_INPUTS = ("--ratings", "--purchases", "--trust", "--pairs", "--run")


def command(arguments: list[str]) -> tuple[list[str], dict[str, str]]:
    """The command line, and defaults for its environment."""
    jars.java()
    job = next((at for at, word in enumerate(arguments) if word.endswith(".py")), len(arguments))
    options = " ".join(arguments[:job]).replace("=", " ")
    environment = {"SPARK_HOME": str(jars.spark_home())}
    configured = "SPARK_CONF_DIR" in os.environ or (jars.spark_home() / "conf").is_dir()
    if "master local" in options or not (configured or "master " in options or "--prop" in options):
        environment |= {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_DRIVER_MEMORY": local.heap()}
        words = [part for word in arguments[job:] for part in word.split("=", 1)]
        size = local.text_bytes(path for flag, path in pairwise(words) if flag in LARGE_INPUTS)
        environment["SPARK_SUBMIT_OPTS"] = local.java_options(size)
    if "graphframes" not in options:
        arguments = _with_jars(arguments, job, ",".join(jars.graphframes()))
    if "--deploy-mode cluster" not in options:  # otherwise the driver is on another machine
        arguments = [f"--conf=spark.pyspark.driver.python={sys.executable}", *arguments]
    return [str(jars.spark_home() / "bin" / "spark-submit"), *arguments], environment


def _with_jars(arguments: list[str], job: int, extra: str) -> list[str]:
    """spark-submit keeps only the last --jars, so ours join the user's."""
    for at, word in enumerate(arguments[:job]):
        if word.startswith(("--jars=", "spark.jars=")) or arguments[at - 1] == "--jars":
            return [*arguments[:at], f"{word},{extra}", *arguments[at + 1 :]]
    return ["--jars", extra, *arguments]


if __name__ == "__main__":
    try:
        line, defaults = command(sys.argv[1:])
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    os.execve(line[0], line, defaults | dict(os.environ))
