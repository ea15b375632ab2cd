"""Small data sets for stage tests, written as lists of tuples."""

from pathlib import Path

import pandas as pd
import pytest

from trustrec_spark import schemas
from trustrec_spark.data.dataset import Dataset, Layout

SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"
needs_shared_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="no public data folder")


def table(spark, rows, schema):
    """Rows as a DataFrame held by the JVM, so that reading it starts no Python worker."""
    return spark.createDataFrame(list(rows), schema).coalesce(2).localCheckpoint()


def dataset(spark, events, links=(), users=0, items=0, scale=(1, 5), attributes=None, blocks=None):
    """A Dataset of (user, item, rating[, time]) and (truster, trustee[, weight]) with dense ids.

    With a number of blocks, it travels as on a cluster, without mapped files.
    """
    events = [
        (int(u), int(i), schemas.RATING, float(r), float(t[0]) if t else None, None)
        for u, i, r, *t in events
    ]
    links = [(int(a), int(b), float(w[0]) if w else 1.0) for a, b, *w in links]
    users = max([users, *(e[0] + 1 for e in events), *(max(link[:2]) + 1 for link in links)])
    items = max([items, *(e[1] + 1 for e in events)])
    times = pd.Series([e[4] for e in events]).dropna()
    user_rows = [(u, f"u{u}", (attributes or {}).get(u)) for u in range(users)]
    item_rows = [(i, f"i{i}", None, None, None) for i in range(items)]
    return Dataset(
        users=table(spark, user_rows, schemas.USERS.format(id="string")),
        items=table(spark, item_rows, schemas.ITEMS.format(id="string")),
        events=table(spark, events, schemas.EVENTS),
        links=table(spark, links, schemas.LINKS),
        labels=schemas.empty(spark, schemas.LABELS),
        rejected=schemas.empty(spark, schemas.REJECTED),
        layout=Layout(blocks, mapped_files=blocks is None),
        facts=schemas.DataFacts(
            users=users,
            items=items,
            events=len(events),
            links=len(links),
            explicit=True,
            scale=scale,
            time_range=(times.min(), times.max()) if len(times) else None,
        ),
    )


def anonymous_events(data):
    """How many events count for their item's popularity alone."""
    return data.blocks.anonymous.map(lambda log: log.ratings.height).reduce()
