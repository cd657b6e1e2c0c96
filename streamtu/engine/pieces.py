"""The pieces of work that tasks take, the rows that they read, and the summaries that they return."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import pairwise
from threading import Event
from typing import Literal, NamedTuple

import numpy as np

from streamtu.engine.runs import Runs, split_points
from streamtu.sources.base import Source

MOST_PIECES = 2048
STRIPE_ROWS = 4096
ABANDONED: ContextVar[Event | None] = ContextVar("abandoned", default=None)  # set when a task's job has ended


@dataclass(frozen=True)
class Scheme:
    """How a job goes through its rows, and what that costs. It follows from the inputs' shapes alone.

    `reading` says what one piece is:
    - "each": a range of one sample's rows;
    - "together": the same range of every sample;
    - "stripes": a range of one sample's rows, against every row of every sample;
    - "joint stripes": the same range of every sample, against every row;
    - "runs": a multiple of `group` whole runs of every sample.
    """

    route: str
    runs: Runs
    reading: Literal["each", "together", "stripes", "joint stripes", "runs"]
    row_seconds: float  # a rough figure for one core, which only sizes the pieces
    task_bytes: int  # held by a task, besides the sources' buffers
    run_bytes: int  # of summary, for each run
    fit_bytes: int = 0  # held while fitting to the pilot sample
    group: int = 1

    @property
    def seconds(self) -> float:
        rows = self.runs.rows
        return self.row_seconds * (sum(rows) if self.reading in ("each", "stripes") else max(rows))


class Piece(NamedTuple):
    sample: int
    start: int  # a row or, when reading "runs", a run
    stop: int
    reads: tuple[tuple[int, int], ...]  # the rows needed from each sample


class Patch(NamedTuple):
    """Sums for consecutive runs, along the first axis."""

    first: int
    values: np.ndarray


Sums = dict[str, Patch]
Summarise = Callable[[Sequence[Source], Piece], Sums]


def stop_if_abandoned() -> None:
    """End a task whose job was interrupted or has failed. Nothing else can stop a thread."""
    if (event := ABANDONED.get()) and event.is_set():
        raise CancelledError


def merge(*summaries: Sums) -> Sums:
    """Add summaries, in the order given."""
    merged = {}
    for name in dict.fromkeys(name for summary in summaries for name in summary):
        patches = [summary[name] for summary in summaries if name in summary]
        first, last = min(p.first for p in patches), max(p.first + len(p.values) for p in patches)
        total = np.zeros((last - first, *patches[0].values.shape[1:]), patches[0].values.dtype)
        for patch in patches:
            total[patch.first - first :][: len(patch.values)] += patch.values
        merged[name] = Patch(first, total)
    return merged


def cut(sources: Sequence[Source], scheme: Scheme) -> list[Piece]:
    """The job's pieces. They never depend on the workers, so neither does the result."""
    # Longer jobs get both more and longer pieces: 20 ms is four of 5 ms, and an hour is 2,000 of 2 s.
    wanted = min(MOST_PIECES, max(1, round(30 * math.sqrt(scheme.seconds)))) if scheme.seconds > 2e-3 else 1
    if scheme.reading == "runs":
        return _whole_runs(scheme, wanted)
    joint, striped = scheme.reading in ("together", "joint stripes"), scheme.reading.endswith("stripes")
    leaders = [max(sources, key=lambda source: source.unit_rows)] if joint else sources
    pieces = []
    for sample, source in enumerate(leaders):
        count = math.ceil(wanted * source.rows / sum(leader.rows for leader in leaders))
        if striped:  # every stripe reads all the rows, so it must be tall enough to pay for that
            height = stripe_rows(source.rows, count)
            edges = [*range(0, source.rows, height), source.rows]
        else:
            edges = sorted({*map(source.align, split_points(source.rows, count)[:-1].tolist()), 0, source.rows})
        for start, stop in pairwise(edges):
            reads = [
                (0, other.rows) if striped else (start, stop) if joint or index == sample else (0, 0)
                for index, other in enumerate(sources)
            ]
            pieces.append(Piece(sample, start, stop, tuple(reads)))
    return pieces


def stripe_rows(rows: int, count: int = 1) -> int:
    """The height of a stripe, when `count` stripes are wanted; with the default, the most that it can be."""
    height = max(min(max(rows / count, 512), STRIPE_ROWS), rows / MOST_PIECES)
    return 64 * math.ceil(height / 64)


def _whole_runs(scheme: Scheme, wanted: int) -> list[Piece]:
    runs = scheme.runs
    groups = -(-runs.count // scheme.group)
    cuts = np.minimum(split_points(groups, min(wanted, groups)) * scheme.group, runs.count)
    reads = zip(*(pairwise(runs.edges(sample, cuts).tolist()) for sample in range(len(runs.rows))), strict=True)
    return [Piece(0, *span, read) for span, read in zip(pairwise(cuts.tolist()), reads, strict=True)]


def tile_rows(columns: int) -> int:
    """Rows to encode at a time: few enough to stay in cache, and enough to hide Python's overhead."""
    return max(256, min(32768, 2**18 // columns // 256 * 256))


def tiles(source: Source, edges: Sequence[int]) -> Iterator[np.ndarray]:
    """The rows between each edge and the next, however the source is chunked."""
    batches = source.batches(edges[0], edges[-1])
    batch = np.empty((0, len(source.columns)), source.dtype)
    for start, stop in pairwise(edges):
        stop_if_abandoned()
        parts, wanted = [], stop - start
        while len(batch) < wanted:
            if len(batch):
                parts.append(batch.copy())  # a view would keep its whole batch alive while the next is read
            wanted -= len(batch)
            del batch
            batch = next(batches)
        tile, batch = batch[:wanted], batch[wanted:]
        yield np.concatenate([*parts, tile]) if parts else tile
    next(batches, None)  # lets the source finish its checks and close its files
