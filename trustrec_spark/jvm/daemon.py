"""What forks Spark's Python workers in local mode (`spark.python.daemon.module`).

It is Spark's own daemon, less two costs of every task. Spark puts a zipped PySpark and a jar on
the path, whose directories Python reads again each time; the installed PySpark is the same code.
And Spark collects garbage each time, which need not visit the libraries' own objects. It also
loads the stages once, which each worker would otherwise spend a second on.
"""

import gc
import signal
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    archives = [p for p in sys.path if p.endswith((".jar", "pyspark.zip", "-src.zip"))]
    rest = [p for p in sys.path if p not in archives]
    if any(Path(a).is_relative_to(Path(p, "pyspark")) for a in archives for p in rest):
        sys.path[:] = rest
        sys.path_importer_cache.clear()
    for library in ("pandas", "pyspark.worker", "scipy.sparse", "trustrec_spark.pipeline"):
        import_module(library)
    import_module("trustrec_spark.kernels.sparse").empty(1).transposed(1)  # starts Numba
    gc.freeze()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # when the JVM ends, its workers go quietly
    import_module("pyspark.daemon").manager()
