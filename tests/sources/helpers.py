from contextlib import contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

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
