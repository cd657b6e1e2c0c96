"""Running a pass in this process: a Dask task for each piece, and one for each merge of the tree."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import dask.threaded
from dask.callbacks import local_callbacks
from dask.task_spec import DataNode, Task, TaskRef

from streamtu.core.scheme import Piece
from streamtu.core.summary import Sums, merge
from streamtu.engine.pieces import Summarise
from streamtu.engine.tree import Node, Tree
from streamtu.sources.base import Source
from streamtu.sources.tiles import ABANDONED


def run_on_threads(
    summarise: Summarise,
    sources: Sequence[Source],
    pieces: Sequence[Piece],
    tree: Tree,
    on_finish: Callable[[Node], None],
    threads: int,
) -> None:
    """Finish the tree. `on_finish` is called in this thread, once each new node is in it."""
    graph: dict[Any, Any] = {}
    nodes = {}
    waiting = [tree.root]
    while waiting:
        node = waiting.pop()
        key = _key(node)
        nodes[key] = node
        if node in tree.finished:
            graph[key] = DataNode(key, tree.finished[node])
        elif node.level == 0:
            graph[key] = Task(key, partial(summarise, sources, pieces[node.place]))
        else:
            graph[key] = Task(key, merge, *(TaskRef(_key(child)) for child in tree.children(node)))
            waiting += tree.children(node)

    def at_start(_: Any, state: dict[str, Any]) -> None:
        state["ready"].sort(reverse=True)  # Dask takes from the end, and files are quickest to read from the start

    def after_task(key: Any, sums: Sums, *_: Any) -> None:
        tree.record(nodes[key], sums)
        on_finish(nodes[key])

    # A job that fails or is interrupted waits for its running tasks, which `ended` stops at their next tile.
    ended = threading.Event()
    pool = ThreadPoolExecutor(threads, "streamtu", initializer=ABANDONED.set, initargs=(ended,))
    with pool, local_callbacks() as callbacks:
        try:
            hooks = (None, at_start, None, after_task, None)  # start, start_state, pretask, posttask, finish
            dask.threaded.get(graph, _key(tree.root), pool=pool, callbacks=[*callbacks, hooks])
        finally:
            ended.set()


def _key(node: Node) -> tuple[str, int, int]:
    return "merge" if node.level else "summarise", node.level, node.place
