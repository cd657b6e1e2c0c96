"""Where a job runs."""

from dataclasses import dataclass
from os import PathLike
from typing import Any

from streamtu.errors import InputError, check_count


@dataclass(frozen=True)
class Engine:
    """Where and how a job runs. None of these options changes its result.

    Parameters
    ----------
    scheduler
        "threads" or "sync". None means threads.
    workers
        Threads to use. None means one for each core that this process may use.
    device
        "cpu".
    progress
        Show a progress bar on standard error, when that is a terminal and the job is long.
    """

    scheduler: Any = None
    workers: int | None = None
    memory: int | str | None = None
    checkpoint: str | PathLike[str] | None = None
    device: str = "cpu"
    progress: bool = False

    def __post_init__(self) -> None:
        if self.workers is not None:
            check_count("workers", self.workers, 1)
        if self.device != "cpu":
            raise InputError(f"device={self.device!r} is not available: streamtu has no GPU support, so use 'cpu'")
