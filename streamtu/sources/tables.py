"""Tables with typed columns, by way of Arrow."""

import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import types

from streamtu.core.errors import InputError
from streamtu.sources.base import BATCH_BYTES, MOST_LABELS, Column, Source
from streamtu.sources.categories import codes_of
from streamtu.sources.times import A_TIMESTAMP, NOT_ISO, looks_like_times, seconds_of

A_SAVED_INDEX = "unnamed, like a saved index"
HEAD_ROWS = 1024  # enough to tell timestamps from other text


def is_unnamed(name: str | int) -> bool:
    """Whether this is what pandas calls a saved index, or a column that had no name."""
    return bool(re.fullmatch(r"Unnamed: \d+|__index_level_\d+__", str(name)))


def is_text(stored: pa.DataType) -> bool:
    stored = stored.value_type if types.is_dictionary(stored) else stored
    return types.is_string(stored) or types.is_large_string(stored) or types.is_string_view(stored)


def unreadable(name: str | int, holds: str) -> Column:
    """A column that is left out, and is an error to name."""
    problem = f"holds {holds}, which are neither numbers nor text: convert it, or do not name it"
    return Column(name, unfit=f"neither numbers nor text ({holds})", problem=problem)


def describe(name: str | int, head: pa.Array) -> Column:
    """The column whose first cells these are. Only text needs any: for other types `head` may be empty."""
    stored = head.type.value_type if types.is_dictionary(head.type) else head.type
    is_number = types.is_integer(stored) or types.is_floating(stored) or types.is_decimal(stored)
    if is_text(stored) and looks_like_times(head.cast(pa.large_string())):
        try:
            seconds_of(head)
        except pa.ArrowInvalid:
            return Column(name, unfit=A_TIMESTAMP, problem=NOT_ISO)
        return Column(name, unfit=A_TIMESTAMP)
    if types.is_timestamp(stored) or types.is_date(stored) or types.is_time(stored):
        return Column(name, unfit=A_TIMESTAMP)
    if is_text(stored) or types.is_boolean(stored) or (is_number and types.is_dictionary(head.type)):
        column = Column(name, "category")
    elif is_number or types.is_duration(stored) or types.is_null(stored):
        column = Column(name)
    else:
        return unreadable(name, f"{stored} values")
    return replace(column, unfit=A_SAVED_INDEX) if is_unnamed(name) else column


def encode(cells: pa.Array, column: Column, labels: dict[float, str] | None = None) -> np.ndarray | float:
    """Cells as numbers or codes, with NaN for the missing ones."""
    if column.problem or cells.null_count == len(cells):
        return np.nan
    if types.is_string_view(cells.type):
        cells = cells.cast(pa.large_string())
    if column.kind == "category":
        return codes_of(cells, labels)
    if types.is_dictionary(cells.type):
        return np.append(encode(cells.dictionary, column), np.nan)[
            cells.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        ]
    if types.is_temporal(cells.type) or is_text(cells.type):
        return seconds_of(cells)
    return (cells.cast(pa.float64()) if types.is_decimal(cells.type) else cells).to_numpy(zero_copy_only=False)


class Table(Source):
    """A source that stores its columns apart, and reads only those that are selected."""

    is_table = True
    dtype = np.dtype(np.float64)
    positions: Sequence[int]  # of the selected columns, among all that are stored

    @abstractmethod
    def cells(self, start: int, stop: int) -> Iterator[list[pa.Array]]:
        """The selected columns of the rows start to stop, a batch at a time."""

    def batches(self, start: int, stop: int) -> Iterator[np.ndarray]:
        for arrays in self.cells(start, stop):
            batch = np.empty((len(self.columns), len(arrays[0])))
            for row, cells, column in zip(batch, arrays, self.columns, strict=True):
                try:
                    row[:] = encode(cells, column)
                except pa.ArrowInvalid as error:
                    raise InputError(f"cannot read column {column.name!r} of {self.name}: {error}") from None
            yield batch.T

    def select(self, positions: Sequence[int]) -> "Table":
        part = copy(self)
        part.positions = [self.positions[p] for p in positions]
        part.columns = tuple(self.columns[p] for p in positions)
        return part

    def labels(self, column: int, start: int, stop: int) -> dict[float, str]:
        labels: dict[float, str] = {}
        if self.columns[column].kind == "category":
            for (cells,) in self.select([column]).cells(start, stop):
                encode(cells, self.columns[column], labels)
                if len(labels) >= MOST_LABELS:
                    break
        return labels

    def buffer_bytes(self) -> int:
        return 4 * BATCH_BYTES
