from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamtu import Sample
from streamtu.sources.opening import open_samples


@contextmanager
def opened(sample):
    with open_samples([sample]) as (source,):
        yield source


def values_of(sample):
    with opened(sample) as source:
        return source.read(0, source.rows).copy()


def cells_of(source):
    """A source as {name: list}, with the text of each category and None for each missing value."""
    table = {}
    for position, (column, cells) in enumerate(zip(source.columns, source.read(0, source.rows).T, strict=True)):
        labels = source.labels(position, 0, source.rows)
        table[column.name] = [None if cell != cell else labels.get(cell, cell) for cell in cells.tolist()]
    return table


def matched(*samples, **options):
    with open_samples(samples, matched=True, **options) as sources:
        assert sources[0].columns == sources[1].columns
        return [cells_of(source) for source in sources]


def saved(path, table, **options):
    """Write a table as Parquet, and any folders above it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)
    return path


def table_of(sample):
    with opened(sample) as source:
        return cells_of(source)


DAY_ROWS = 40_000


def two_days(folder, by, url=None, **options):
    """Two samples of one day each from a lake of 500 days, and their files' size. `by` is "day" or "time".

    The other days have a tenth of the rows, to be quick to write. Reading them would still cost 25 times the two.
    """
    rng, size = np.random.default_rng(0), 0
    for day in range(500):
        rows = DAY_ROWS if day in (100, 400) else DAY_ROWS // 10
        times = np.datetime64("2013-01-01", "s") + (86400 * day + np.arange(rows)).astype("m8[s]")
        table = {"time": times} | {name: rng.normal(size=rows) for name in "abcd"}
        path = saved(folder / f"day={day}" / "0.parquet", table, use_dictionary=False, compression="none")
        size += path.stat().st_size * (rows == DAY_ROWS)
    dates = np.datetime64("2013-01-01") + np.arange(500).astype("m8[D]")
    wheres = [{"day": d} if by == "day" else {"time": slice(dates[d], dates[d + 1])} for d in (100, 400)]
    return tuple(Sample(url or folder, where=where, **options) for where in wheres), size
