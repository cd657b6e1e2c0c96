"""What the rest of the package knows about an input: a matrix of numbers that is read by row range."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

BATCH_BYTES = 8 << 20


@dataclass(frozen=True)
class Column:
    """One column. In a plain array, its name is its index.

    A category's cells are codes: whole numbers below 2**52 that depend on the text alone, so they agree between
    sources, processes and releases. In either kind, NaN is a missing value.
    """

    name: str | int
    kind: Literal["number", "category"] = "number"


class Source(ABC):
    """Rows of numbers. A source never writes to its input, and pickles so that a task can read it anywhere."""

    name: str  # for messages and results, so it never holds a credential
    rows: int
    columns: tuple[Column, ...]
    dtype: np.dtype  # of the batches
    unit_rows: int = 1  # the most rows that are stored, and so decoded, together
    in_memory: bool = False
    left_out: tuple[tuple[str, str], ...] = ()  # (column, why)
    notes: tuple[str, ...] = ()  # what else the user should know about how it was read

    @abstractmethod
    def batches(self, start: int, stop: int) -> Iterator[np.ndarray]:
        """Exactly the rows start to stop, in order, as (rows, columns) arrays of about BATCH_BYTES or one unit.

        Batches are in native byte order, and hold float32, float64 or integers. They may be read-only or strided.
        """

    def read(self, start: int, stop: int) -> np.ndarray:
        """The rows start to stop as one array."""
        parts = list(self.batches(start, stop)) or [np.empty((0, len(self.columns)), self.dtype)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def stretches(self, ranges: Sequence[tuple[int, int]]) -> np.ndarray:
        """The rows of a few short, ascending ranges as one array."""
        return np.concatenate([self.read(start, stop) for start, stop in ranges])

    def align(self, row: int) -> int:
        """The first row of the stored unit that holds `row`: ranges that start there decode nothing twice."""
        return row - row % self.unit_rows

    def portable(self, start: int, stop: int) -> "Source":
        """A source that can read the rows start to stop, under the same numbers, and is small to send to a worker."""
        return self

    def labels(self, column: int, start: int, stop: int) -> dict[float, str]:
        """The text of each code that the category at this position has in the rows start to stop."""
        return {}

    def buffer_bytes(self) -> int:
        """The most memory that one `batches` call holds at a time, copies made while decoding included."""
        return 3 * max(BATCH_BYTES, min(self.unit_rows, self.rows) * len(self.columns) * self.dtype.itemsize)

    def fingerprint(self) -> str:
        """Text that changes when the stored data does, as far as can be told without reading it all."""
        return ""
