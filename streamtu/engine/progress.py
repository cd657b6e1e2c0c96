"""The progress bar of a long pass."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 1.0


@contextmanager
def progress_bar(title: str, done: int, total: int, *, wanted: bool) -> Iterator[Callable[[], None]]:
    """Gives the function to call for each finished task. The bar appears after a second, and is erased at the end."""
    ended = threading.Event()

    def advance() -> None:
        nonlocal done
        done += 1

    def draw() -> None:
        if ended.wait(QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.progress import Progress, TimeElapsedColumn

        columns = (*Progress.get_default_columns(), "left,", TimeElapsedColumn(), "so far")
        options = {"auto_refresh": False, "transient": True, "redirect_stdout": False, "redirect_stderr": False}
        with Progress(*columns, console=Console(stderr=True), speed_estimate_period=600, **options) as bar:  # type: ignore[arg-type]
            task = bar.add_task(title, total=total, completed=done)
            while not ended.wait(0.1):
                bar.update(task, completed=done, refresh=True)

    if not (wanted and sys.stderr and sys.stderr.isatty()):
        yield advance
        return
    drawer = threading.Thread(target=draw, name="streamtu-progress", daemon=True)
    drawer.start()
    try:
        yield advance
    finally:
        ended.set()
        drawer.join()
