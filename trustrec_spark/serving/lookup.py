"""Finding a few users' rows in a large table, without holding the table in memory."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from trustrec_spark.kernels import Array


class Lookup:
    """It holds the range of some key columns in each row group, and reads those that may match.

    The files stay open, so they can still be read once their run has been deleted.
    """

    def __init__(self, folder: str, keys: Sequence[str]) -> None:
        paths = sorted(Path(folder).glob("*.parquet"))
        files = [pq.ParquetFile(pa.OSFile(str(path))) for path in paths]
        self.schema: pa.Schema = files[0].schema_arrow
        self._groups = [(file, n) for file in files for n in range(file.num_row_groups)]
        self._ranges = {key: self._ranges_of(key) for key in keys}
        self._lock = threading.Lock()  # a file has one position to read from

    def rows(self, key: str, values: Sequence[Any], columns: list[str] | None = None) -> pa.Table:
        places, lowest, highest = self._ranges[key]
        wanted = np.zeros(len(places), bool)
        for value in values:
            wanted |= (lowest <= value) & (value <= highest)
        by_file = defaultdict(list)
        for place in places[wanted]:
            file, group = self._groups[place]
            by_file[file].append(group)
        if not by_file:
            return self.schema.empty_table().select(columns or self.schema.names)
        with self._lock:
            parts = [
                file.read_row_groups(own, columns, use_threads=False)
                for file, own in by_file.items()
            ]
        found = pa.concat_tables(parts)
        return found.filter(pc.is_in(found[key], pa.array(values, found[key].type)))

    def _ranges_of(self, key: str) -> tuple[Array, Array, Array]:
        """The groups in which the key is not always null, with its lowest and highest value."""
        found = []
        for place, (file, group) in enumerate(self._groups):
            known = file.metadata.row_group(group).column(self.schema.names.index(key)).statistics
            if known is not None and known.has_min_max:
                found.append((place, known.min, known.max))
            elif known is None or known.num_values:
                ends = pc.min_max(file.read_row_group(group, [key])[key]).as_py()
                found.append((place, ends["min"], ends["max"]))
        places, lowest, highest = zip(*found, strict=True) if found else ((), (), ())
        kind = np.int64 if pa.types.is_integer(self.schema.field(key).type) else object
        return np.array(places, int), np.array(lowest, kind), np.array(highest, kind)
