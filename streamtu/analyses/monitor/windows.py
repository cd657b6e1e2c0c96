"""The latest 1, 2, 3, 4, 6, 8, 12, 16, … blocks of a stream, from a logarithmic number of running totals.

Level k remembers the total at the last four multiples of 2**k blocks. Its windows, of 3 and 4 such steps, are measured
when a step ends, so a block costs six windows on average however long the stream is.
"""

from typing import NamedTuple

import numpy as np

from streamtu.numerics.sliding import slide_windows

LEVELS = 48
STRIDES = 2 ** np.maximum(np.arange(2 * LEVELS + 2) // 2 - 1, 0)  # blocks from one look at each window to the next
LENGTHS = STRIDES * np.array([1, 2, *[3, 4] * LEVELS])  # in blocks


class History(NamedTuple):
    """Sums of features, as integers. Past 10¹² rows they wrap around, which leaves their differences exact."""

    blocks: int
    marks: np.ndarray  # (levels, 4, features): the total after block s × 2**level is at [level, s % 4]

    @classmethod
    def empty(cls, features: int) -> "History":
        return cls(0, np.zeros((1, 4, features), np.int64))

    @property
    def total(self) -> np.ndarray:
        return self.marks[0, self.blocks % 4]

    def cuts(self) -> dict[int, np.ndarray]:
        """Each earlier total that is remembered, by the number of blocks that have come since."""
        return {
            self.blocks - (step << level): self.marks[level, step % 4]
            for level in range(len(self.marks))
            for step in range(max(0, (self.blocks >> level) - 3), (self.blocks >> level) + 1)
            if step << level < self.blocks
        }


def slide(
    history: History,
    sums: np.ndarray,
    centre: np.ndarray,
    amplitudes: np.ndarray,
    anchor: tuple[int, np.ndarray] | None = None,
) -> tuple[History, np.ndarray, np.ndarray]:
    """Add blocks, given the sums of each. After each, measure ‖amplitudes × (a window's mean block − centre)‖².

    Returns the new history, these distances as (blocks, windows) with NaN where a window was not due, and the distance
    of all the blocks since `anchor`, which is an earlier count of blocks and the total at that time.
    """
    blocks = history.blocks + len(sums)
    marks = np.zeros((max(1, blocks.bit_length()), *history.marks.shape[1:]), np.int64)
    marks[: len(history.marks)] = history.marks
    distances = np.full((len(sums), 2 * len(marks) + 3), np.nan)
    since, origin = anchor or (-1, history.total)
    slide_windows(np.ascontiguousarray(sums), history.blocks, marks, since, origin, centre, amplitudes, distances)
    return History(blocks, marks), distances[:, :-1], distances[:, -1]
