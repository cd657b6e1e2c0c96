"""Temporary folders that do not outlive their job, however it ends."""

import errno
import glob
import shutil
import signal
import socket
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def process_lock(path: Path) -> Iterator[bool]:
    """Hold a lock that ends with this process, or raise `filelock.Timeout` if another has it.

    Gives False on a file system that has no locks, as Lustre may not. A marker file would outlive a killed job.
    """
    with ExitStack() as stack:
        held = True
        try:
            stack.enter_context(FileLock(path, timeout=0, fallback_to_soft=False))
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            held = False
        yield held


@contextmanager
def scratch_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """A new folder, removed on exit or on SIGTERM. Those that killed jobs left under the same prefix go first."""
    remove_abandoned(parent, prefix)
    prefix = _for_this_machine(prefix)
    with _exit_on_sigterm(), tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as name:
        folder = Path(name)
        with process_lock(folder / "lock"):
            (folder / "locked").touch()  # until now, the folder would have looked abandoned
            yield folder


def remove_abandoned(parent: Path, prefix: str) -> None:
    """Remove the scratch folders whose jobs have died."""
    for marker in parent.glob(f"{glob.escape(_for_this_machine(prefix))}*/locked"):
        with suppress(OSError), process_lock(marker.with_name("lock")) as abandoned:
            if abandoned:
                shutil.rmtree(marker.parent)


def _for_this_machine(prefix: str) -> str:
    """On some shared file systems, a lock holds within one machine only."""
    return f"{prefix}{socket.gethostname()}+"


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Let SIGTERM unwind the stack, unless the program handles it."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return

    def leave(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    signal.signal(signal.SIGTERM, leave)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
