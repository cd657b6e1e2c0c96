"""Running pieces in this process, on Dask's threads."""

import threading
from collections import deque
from collections.abc import Callable, Sequence

import dask.threaded
from dask.task_spec import Task

from streamtu.core.scheme import Piece
from streamtu.core.summary import Sums
from streamtu.engine.pieces import Summarise
from streamtu.sources.base import Source
from streamtu.sources.tiles import ABANDONED

STOPPING_SECONDS = 2.0  # how long a job that ends early waits for its tasks, which stop at their next tile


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
    waiting, running, change, ended = deque(pieces), set(), threading.Condition(), threading.Event()

    def summarise_next() -> None:
        with change:
            if ended.is_set():
                return
            # Taking the pieces in order, whichever task Dask starts, keeps few summaries waiting for their siblings.
            running.add(index := waiting.popleft())
        token = ABANDONED.set(ended)
        try:
            sums = summarise(sources, pieces[index])
            with change:
                if not ended.is_set():
                    collect(index, sums)
        finally:
            ABANDONED.reset(token)
            with change:
                running.remove(index)
                change.notify()

    graph = {("summarise", index): Task(("summarise", index), summarise_next) for index in pieces}
    try:
        dask.threaded.get(graph, list(graph), num_workers=threads)
    finally:
        with change:
            ended.set()
            change.wait_for(lambda: not running, STOPPING_SECONDS)
