"""How a pass goes through the rows, and the pieces of work that its tasks take."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from streamtu.core.units import Runs

MOST_PIECES = 2048
STRIPE_ROWS = 4096


@dataclass(frozen=True)
class Scheme:
    """How a job goes through its rows, and what that costs. It follows from the inputs' shapes alone.

    `reading` says what one piece is:
    - "each": a range of one sample's rows;
    - "together": the same range of every sample;
    - "stripes": a range of one sample's rows, against every row of every sample;
    - "joint stripes": the same range of every sample, against every row;
    - "runs": a multiple of `window_runs` whole runs of every sample.
    """

    route: str
    runs: Runs
    reading: Literal["each", "together", "stripes", "joint stripes", "runs"]
    row_seconds: float  # a rough figure for one core, which only sizes the pieces
    task_bytes: int  # held by a task, besides the sources' buffers
    run_bytes: int  # of summary, for each run
    fit_bytes: int = 0  # held while fitting to the pilot sample
    window_runs: int = 1  # runs that a piece may not part

    @property
    def seconds(self) -> float:
        rows = self.runs.rows
        return self.row_seconds * (sum(rows) if self.reading in ("each", "stripes") else max(rows))


class Piece(NamedTuple):
    sample: int
    start: int  # a row or, when reading "runs", a run
    stop: int
    reads: tuple[tuple[int, int], ...]  # the rows needed from each sample


def stripe_rows(rows: int, count: int = 1) -> int:
    """The height of a stripe, when `count` stripes are wanted; with the default, the most that it can be."""
    height = max(min(max(rows / count, 512), STRIPE_ROWS), rows / MOST_PIECES)
    return 64 * math.ceil(height / 64)


def tile_rows(columns: int) -> int:
    """Rows to encode at a time: few enough to stay in cache, and enough to hide Python's overhead."""
    return max(256, min(32768, 2**18 // columns // 256 * 256))
