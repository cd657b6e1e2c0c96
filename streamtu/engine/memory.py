"""The memory that a pass takes, from shapes alone, and how many tasks may run at once within a budget."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from streamtu.core.errors import InputError
from streamtu.core.scheme import Piece, Scheme
from streamtu.core.text import counted, in_bytes
from streamtu.engine.tree import FAN_IN, depth
from streamtu.sources.base import Source

PROCESS_BYTES = 350 * 10**6  # the interpreter, the libraries, and numba's compiler on a first run
THREAD_BYTES = 8 * 10**6  # a stack, BLAS's buffers and the allocator's slack
ARENA_BYTES = 64 << 20  # what the allocator may keep of a thread's memory after its tasks
COLUMN_BYTES = 40_000  # of each sample's pilot, with the copies that fitting and the effect's scale make
MODEL_SHARE = 4  # a scheme's `fit_bytes` is at least this many times the fitted model
SUMMARY_SHARE = 3  # a scheme's `run_bytes` is at least this many times the sums themselves


@dataclass(frozen=True)
class Footprint:
    """Bytes besides the interpreter's. Arrays that the caller holds already are not counted."""

    held: int  # by the caller while tasks run: loaded samples, the model, and summaries that wait to be merged
    task: int  # by each running task: its buffers and its summary
    alone: int = 0  # by the caller at its peak before or after the tasks: loading, fitting or analysing the table
    model: int = 0  # sent once to each worker of a cluster
    sent: int = 0  # rows that go to a worker with one task, because only the caller has them
    advice: str = "store the data in smaller chunks, or use fewer columns"  # on how to need less

    def here(self, threads: int) -> int:
        """The peak of the caller's process, when it has this many threads for tasks."""
        during = self.held + threads * self.task
        after = self.alone + threads * min(self.task, ARENA_BYTES)
        return PROCESS_BYTES + threads * THREAD_BYTES + max(during, after)

    def on_worker(self, threads: int) -> int:
        return PROCESS_BYTES + 3 * self.model + threads * (self.task + THREAD_BYTES + 3 * self.sent)


def footprint(
    sources: Sequence[Source], scheme: Scheme, pieces: Sequence[Piece], loaded: Sequence[bool] = (False, False)
) -> Footprint:
    """What a pass needs, with the fit before it and the analysis after it. `loaded` samples are first read whole."""
    runs = scheme.runs
    dealt = any(seed is not None for seed in scheme.runs.deal)
    row_bytes = [len(source.columns) * source.dtype.itemsize for source in sources]
    whole = [source.rows * size * held for source, size, held in zip(sources, row_bytes, loaded, strict=False)]
    # A sample is there twice while its batches are joined or its rows shuffled, beside the new order of its rows.
    loading = max(size and size + 8 * source.rows for source, size in zip(sources, whole, strict=True))
    buffers = [source.buffer_bytes() for source in sources]
    pilot = COLUMN_BYTES * sum(len(source.columns) for source in sources)
    model = scheme.fit_bytes // MODEL_SHARE

    spans = max(piece.stop - piece.start for piece in pieces)
    touched = spans if scheme.reading == "runs" else math.ceil(spans * runs.count / min(runs.rows)) + 1
    run_sums = scheme.run_bytes // SUMMARY_SHARE
    summary = run_sums * (runs.count if dealt else min(runs.count, touched))
    # Summaries that wait for a sibling overlap by one run, but where rows are dealt each of them has every run.
    waiting = min(len(pieces) - 1, FAN_IN - 1) * (summary if dealt else run_sums)
    merging = 2 * runs.count * run_sums + depth(len(pieces)) * waiting
    table = runs.count * scheme.run_bytes

    streamed = [0 if held else size for size, held in zip(buffers, loaded, strict=False)]
    reading = max(streamed) if scheme.reading == "each" else sum(streamed)
    task = scheme.task_bytes + reading + 2 * summary + (waiting if len(pieces) > FAN_IN else 0)
    only_here = [size * (s.in_memory or held) for s, size, held in zip(sources, row_bytes, loaded, strict=False)]
    sent = max(read_bytes(piece, only_here) for piece in pieces)
    ways_out = {
        "leave out shuffle=True, which holds the rows in memory here": sum(whole) + loading,
        "use fewer blocks or features": max(table, merging + 2 * summary),
        "use fewer columns or features": max(pilot, scheme.fit_bytes, scheme.task_bytes),
        "store the data in smaller chunks": max(*buffers, reading),
    }
    advice = max(ways_out, key=ways_out.__getitem__)
    alone = max(loading + max(buffers), scheme.fit_bytes, model + pilot + table)
    once = sent if scheme.reading.endswith("stripes") else 0  # every stripe reads the same rows
    return Footprint(sum(whole) + model + merging, task, sum(whole) + alone, model + once, sent - once, advice)


def read_bytes(piece: Piece, row_bytes: Sequence[int]) -> int:
    return sum((stop - start) * size for (start, stop), size in zip(piece.reads, row_bytes, strict=True))


@cache
def machine_bytes() -> float:
    """This machine's memory, or its container's. Windows does not tell it this way, and has no limit but the budget."""
    if os.name != "posix":
        return math.inf
    return min(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), container_bytes(Path("/")))


def container_bytes(root: Path) -> float:
    """The least limit on this process's control group and those above it, as Docker, Kubernetes and SLURM set."""
    limits = [math.inf]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            mount, file = ("memory", "memory.limit_in_bytes") if controllers else ("", "memory.max")  # version 1 or 2
            for folder in (path := Path(group.lstrip("/")), *path.parents):
                with suppress(OSError, ValueError):  # "max" is no limit
                    limits.append(int((root / "sys/fs/cgroup" / mount / folder / file).read_text()))
    return min(limits)


def allowance(budget: int | None) -> tuple[float, str]:
    """The bytes that this process may use, and a phrase that says why."""
    machine = machine_bytes()
    if budget is not None and budget <= machine:
        return budget, f"the memory budget is {in_bytes(budget)}"
    return machine, f"this machine has {in_bytes(min(machine, 1e18))}"


def check_fits(needs: Footprint, peak: int, budget: int | None) -> None:
    """Refuse a job whose least possible peak in this process is too much."""
    allowed, why = allowance(budget)
    if peak > allowed:
        more = f"allow memory='{_rounded_up(peak)}'" if peak <= machine_bytes() else "use a larger machine"
        less = f", or {needs.advice}" if allowed > Footprint(0, 0).here(1) else ""
        raise InputError(f"this job needs {_rounded_up(peak)} of memory, but {why}: {more}{less}")


def threads_within(needs: Footprint, wanted: int, budget: int | None) -> int:
    """As many of the wanted threads as there is memory for."""
    check_fits(needs, needs.here(1), budget)
    allowed, _ = allowance(budget)
    return next(threads for threads in range(wanted, 0, -1) if needs.here(threads) <= allowed)


def check_worker(needs: Footprint, threads: int, limit: int, budget: int | None) -> None:
    """Refuse a job that one of a cluster's workers cannot hold. A `limit` of 0 is none."""
    allowed = min(limit or math.inf, budget or math.inf)
    peak = needs.on_worker(threads)
    if peak > allowed:
        fewer = [count for count in range(threads) if count and needs.on_worker(count) <= allowed]
        way_out = f"start workers of at most {counted(fewer[-1], 'thread')}" if fewer else needs.advice
        raise InputError(
            f"this job needs {_rounded_up(peak)} of memory on a worker of {counted(threads, 'thread')}, but "
            f"{'the memory budget' if allowed == budget else 'its limit'} is {in_bytes(allowed)}: "
            f"allow that much, or {way_out}"
        )


def _rounded_up(size: int) -> str:
    """Three digits that are enough when they are given back as a budget."""
    unit = 10 ** (len(str(size)) - 3)
    return in_bytes(-(-size // unit) * unit)
