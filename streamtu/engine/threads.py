"""Running pieces in this process, on Dask's threads."""

import threading
from collections import deque
from collections.abc import Callable, Sequence

import dask.threaded
from dask.task_spec import Task

from streamtu.engine.pieces import ABANDONED, Piece, Summarise, Sums
from streamtu.sources.base import Source


def run_here(
    summarise: Summarise,
    sources: Sequence[Source],
    pieces: dict[int, Piece],
    collect: Callable[[int, Sums], None],
    threads: int,
) -> None:
    """Summarise the pieces, and `collect` each one's summary: never two at once, and none after this has ended."""
    if threads == 1:
        for index, piece in pieces.items():
            collect(index, summarise(sources, piece))
        return
    waiting, lock, ended = deque(pieces), threading.Lock(), threading.Event()

    def summarise_next() -> None:
        # Taking the pieces in order, whichever task Dask starts, keeps few summaries waiting for their siblings.
        index, token = waiting.popleft(), ABANDONED.set(ended)
        try:
            sums = summarise(sources, pieces[index])
        finally:
            ABANDONED.reset(token)
        with lock:
            if not ended.is_set():
                collect(index, sums)

    graph = {("summarise", index): Task(("summarise", index), summarise_next) for index in pieces}
    try:
        dask.threaded.get(graph, list(graph), num_workers=threads)
    finally:
        with lock:
            ended.set()
