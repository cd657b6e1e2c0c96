"""Tables in memory: pandas, Polars and Arrow, mappings of columns, and NumPy's records and text."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pyarrow as pa

from streamtu.core.errors import InputError
from streamtu.sources.arrays import ArraySource
from streamtu.sources.base import Column, Source, spans
from streamtu.sources.tables import HEAD_ROWS, Table, describe, unreadable


class Frame(Table):
    """Columns in memory, each given as anything that Arrow can hold."""

    in_memory = True

    def __init__(self, named: Sequence[tuple[Any, Any]], name: str, *, is_table: bool = True) -> None:
        self.name, self.is_table, self.positions = name, is_table, range(len(named))
        converted = [_convert(int(key) if isinstance(key, Integral) else str(key), cells) for key, cells in named]
        self.columns, self.arrays = tuple(column for column, _ in converted), [array for _, array in converted]
        lengths = sorted({len(array) for array in self.arrays})
        if len(lengths) > 1:
            raise InputError(f"the columns of {name} differ in length, from {lengths[0]:,} to {lengths[-1]:,} rows")
        self.rows = max(lengths, default=0)

    def cells(self, start: int, stop: int) -> Iterator[list[pa.Array]]:
        for first, last in spans(start, stop, self.batch_rows()):
            yield [_whole(self.arrays[position][first:last]) for position in self.positions]

    def portable(self, start: int, stop: int) -> Source:
        return ArraySource.holding(self, start, stop)


def _whole(cells: Any) -> pa.Array:
    if not isinstance(cells, pa.ChunkedArray):
        return cells
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def _convert(name: str | int, cells: Any) -> tuple[Column, Any]:
    if isinstance(cells, str) or not hasattr(cells, "__len__") or getattr(cells, "ndim", 1) != 1:
        raise InputError(f"column {name!r} must be a sequence with one value for each row")
    try:
        array = to_arrow(cells)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        problem = "mixes values of several types: give it one type, or leave it out with columns="
        return Column(name, problem=problem), pa.nulls(len(cells))
    except pa.ArrowNotImplementedError:
        return unreadable(name, f"{getattr(cells, 'dtype', 'unusual')} values"), pa.nulls(len(cells))
    return describe(name, _whole(array[:HEAD_ROWS])), array


def to_arrow(cells: Any) -> Any:
    """One column as an Arrow array, whole or in chunks."""
    if isinstance(cells, pa.Array | pa.ChunkedArray):
        return cells
    if hasattr(cells, "to_arrow"):
        return cells.to_arrow()
    if hasattr(cells, "sparse"):
        cells = cells.sparse.to_dense()
    if isinstance(cells, np.ndarray):
        if cells.dtype.kind in "ST":
            cells = np.char.decode(cells, errors="replace") if cells.dtype.kind == "S" else cells.astype(object)
        elif not cells.dtype.isnative:
            cells = cells.astype(cells.dtype.newbyteorder("="))
    return pa.array(cells, from_pandas=True)


def open_frame(given: Any, name: str) -> Source:
    """A table, or a single column, which is a plain array."""
    if isinstance(given, Mapping):
        return Frame(list(given.items()), name)
    if isinstance(given, np.ndarray):
        if given.dtype.names:
            return Frame([(field, given[field]) for field in given.dtype.names], name)
        return Frame(list(enumerate(given.reshape(len(given), given[:1].size).T)), name, is_table=False)
    if isinstance(given, pa.Table | pa.RecordBatch):
        return Frame(list(zip(given.column_names, given.columns, strict=True)), name)
    if hasattr(given, "collect"):
        raise InputError(f"{name} is a lazy table: collect it, or write it to Parquet and pass the path")
    if hasattr(given, "get_columns"):  # Polars
        return Frame([(series.name, series) for series in given.get_columns()], name)
    if hasattr(given, "columns") and hasattr(given, "iloc"):  # pandas
        frame = Frame(list(given.items()), name)
        frame.left_out = tuple((str(level), "the table's index") for level in given.index.names if level is not None)
        return frame
    if not hasattr(given, "__len__"):
        raise InputError(f"{name} is a {type(given).__name__}: read it into a table, or pass the path of its files")
    return Frame([(0, given)], name, is_table=False)
