"""Lists on blocks as the columns of a table."""

from trustrec_spark.blocks.frames import Columns
from trustrec_spark.kernels import Array
from trustrec_spark.kernels.sparse import Csr


def ranked_columns(best: Csr, ids: Array, names: tuple[str, str]) -> Columns:
    """Lists as the columns (names[0], rank, names[1], score)."""
    owners = ids[best.row_of_entry]
    return {names[0]: owners, "rank": best.ranks + 1, names[1]: best.columns, "score": best.values}
