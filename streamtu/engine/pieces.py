"""Cutting a pass into the pieces that its tasks take."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from streamtu.core.scheme import MOST_PIECES, Piece, Scheme, stripe_rows
from streamtu.core.summary import Sums
from streamtu.core.units import split_points
from streamtu.sources.base import Source

Summarise = Callable[[Sequence[Source], Piece], Sums]


def cut(sources: Sequence[Source], scheme: Scheme) -> list[Piece]:
    """The job's pieces. They never depend on the workers, so neither does the result."""
    # Longer jobs get both more and longer pieces: 20 ms is four of 5 ms, and an hour is 2,000 of 2 s.
    wanted = min(MOST_PIECES, max(1, round(30 * math.sqrt(scheme.seconds)))) if scheme.seconds > 2e-3 else 1
    if scheme.reading == "runs":
        return _whole_runs(scheme, wanted)
    joint = scheme.reading in ("together", "joint stripes")
    striped = scheme.reading.endswith("stripes")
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


def _whole_runs(scheme: Scheme, wanted: int) -> list[Piece]:
    runs = scheme.runs
    groups = -(-runs.count // scheme.window_runs)
    cuts = np.minimum(split_points(groups, min(wanted, groups)) * scheme.window_runs, runs.count)
    reads = zip(*(pairwise(runs.edges(sample, cuts).tolist()) for sample in range(len(runs.rows))), strict=True)
    return [Piece(0, *span, read) for span, read in zip(pairwise(cuts.tolist()), reads, strict=True)]
