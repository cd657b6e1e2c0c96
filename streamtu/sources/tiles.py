"""A source's rows, a tile at a time, for a task."""

from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextvars import ContextVar
from itertools import pairwise
from threading import Event

import numpy as np

from streamtu.core.units import Place
from streamtu.sources.base import Source
from streamtu.sources.grouped import Grouped

ABANDONED: ContextVar[Event | None] = ContextVar("abandoned", default=None)  # set when a task's job has ended


def stop_if_abandoned() -> None:
    """End a task whose job was interrupted or has failed. Nothing else can stop a thread."""
    if (event := ABANDONED.get()) and event.is_set():
        raise CancelledError


def placed_tiles(source: Source, edges: Sequence[int]) -> Iterator[tuple[Place, np.ndarray]]:
    """As `tiles`, each with what a `Cutter` needs to know of it."""
    if isinstance(source, Grouped):
        return ((tile[:, -1], tile[:, :-1]) for tile in tiles(source.keyed, edges))
    return ((row, tile) for tile, row in zip(tiles(source, edges), edges, strict=False))


def tiles(source: Source, edges: Sequence[int]) -> Iterator[np.ndarray]:
    """The rows between each edge and the next, however the source is chunked."""
    batches = source.batches(edges[0], edges[-1])
    batch = np.empty((0, len(source.columns)), source.dtype)
    for start, stop in pairwise(edges):
        stop_if_abandoned()
        parts = []
        wanted = stop - start
        while len(batch) < wanted:
            if len(batch):
                parts.append(batch.copy())  # a view would keep its whole batch alive while the next is read
            wanted -= len(batch)
            del batch
            batch = next(batches)
        tile = batch[:wanted]
        batch = batch[wanted:]
        yield np.concatenate([*parts, tile]) if parts else tile
    next(batches, None)  # lets the source finish its checks and close its files
