"""The Dask graph: one task for each piece, and a fixed tree that merges their summaries."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any
from uuid import uuid4

import dask.local
import dask.threaded
from dask.system import CPU_COUNT
from dask.task_spec import Task, TaskRef
from threadpoolctl import ThreadpoolController

from streamtu.engine.options import Engine
from streamtu.engine.pieces import Piece, Scheme, Sums, cut, merge
from streamtu.sources.base import Source

FAN_IN = 8
Summarise = Callable[[Sequence[Source], Piece], Sums]


def reduce(summarise: Summarise, sources: Sequence[Source], scheme: Scheme, engine: Engine) -> Sums:
    """Summarise every piece of the sources, and merge the summaries."""
    pieces = cut(sources, scheme)
    token = uuid4().hex
    graph = {}
    for index, piece in enumerate(pieces):
        key = (f"summarise-{token}", index)
        graph[key] = Task(key, summarise, sources, piece)
    keys: list[Any] = list(graph)
    while len(keys) > 1:
        groups, keys = [keys[start : start + FAN_IN] for start in range(0, len(keys), FAN_IN)], []
        for group in groups:
            keys.append((f"merge-{token}", len(graph)))
            graph[keys[-1]] = Task(keys[-1], merge, *map(TaskRef, group))
    workers = thread_count(engine)
    with single_threaded_blas():
        if workers == 1 or scheme.seconds < 1e-3:
            return dask.local.get_sync(graph, keys[0])
        return dask.threaded.get(graph, keys[0], num_workers=workers)


def thread_count(engine: Engine) -> int:
    return 1 if engine.scheduler == "sync" else engine.workers or CPU_COUNT


_blas_lock = threading.Lock()
_blas_limits: list[Any] = []
_controller = cache(ThreadpoolController)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Keep BLAS to the calling thread. The setting is the whole process's, so the last caller to leave restores it."""
    with _blas_lock:
        _blas_limits.append(_blas_limits[0] if _blas_limits else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()
