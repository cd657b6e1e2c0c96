"""Rows that are already in memory."""

from collections.abc import Iterator
from copy import copy

import numpy as np

from streamtu.sources.base import BATCH_BYTES, Column, Source


class ArraySource(Source):
    """A (rows, columns) array of numbers."""

    in_memory = True

    def __init__(self, values: np.ndarray, name: str, columns: tuple[Column, ...] | None = None) -> None:
        self.values, self.name, self.rows, self.dtype = values, name, len(values), values.dtype
        self.columns = columns or tuple(map(Column, range(values.shape[1])))
        self.first_row = 0

    def batches(self, start: int, stop: int) -> Iterator[np.ndarray]:
        step = max(1, BATCH_BYTES // (len(self.columns) * self.dtype.itemsize))
        for row in range(start, stop, step):
            yield self.read(row, min(row + step, stop))

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.values[start - self.first_row : stop - self.first_row]

    def portable(self, start: int, stop: int) -> Source:
        part = copy(self)
        part.values, part.first_row = self.read(start, stop), start
        return part

    def buffer_bytes(self) -> int:
        return 0
