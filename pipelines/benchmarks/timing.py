"""Timing on chosen cores, and the data that the benchmarks share."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import zarr
from threadpoolctl import threadpool_limits

import streamtu as tu

ONE_CORE = tu.Engine(workers=1)


@contextmanager
def cores(count):
    """Hold every thread of this process, and its children, to the first `count` cores."""
    allowed = sorted(os.sched_getaffinity(0))

    def pin(chosen):
        for thread in os.listdir("/proc/self/task"):
            os.sched_setaffinity(int(thread), chosen)

    pin(allowed[:count])
    try:
        with threadpool_limits(count):
            yield
    finally:
        pin(allowed)


def best(function, budget=1.0):
    """(the least seconds that a call took, its value): from two calls or more, but one where that takes over 5 s."""
    times = []
    while len(times) < 2 or sum(times) < budget:
        start = time.perf_counter()
        value = function()
        times.append(time.perf_counter() - start)
        if times[-1] > 5:
            break
    return min(times), value


def shown(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"


def times(ratio):
    return f"{ratio:,.0f}×" if ratio >= 20 else f"{ratio:.1f}×"


def pair(rows, columns, shift=0.0, dtype=np.float32, seed=0):
    x, y = np.random.default_rng(seed).standard_normal((2, rows, columns), np.float32).astype(dtype)
    y[:, 0] += dtype(shift)
    return x, y


def long_stores(folder, rows, columns, chunk_rows):
    """Two zstd arrays of float32. Twenty chunks of each are distinct, and the rest are links to those, to save disk."""
    paths = [Path(folder, f"{name}-{rows}-{columns}.zarr") for name in "xy"]
    for path, values in zip(paths, pair(min(rows, 20 * chunk_rows), columns), strict=True):
        array = zarr.create_array(
            path,
            shape=(rows, columns),
            chunks=(chunk_rows, columns),
            dtype="f4",
            zarr_format=2,
            compressors={"id": "zstd"},
        )
        array[: len(values)] = values
        for chunk in range(20, -(-rows // chunk_rows)):
            os.link(path / f"{chunk % 20}.0", path / f"{chunk}.0")
    return tuple(paths)


def read_with_zarr(paths):
    for path in paths:
        array = zarr.open_array(path, mode="r")
        unit = (array.shards or array.chunks)[0]
        step = unit * max(1, 2**21 // (unit * array.shape[1]))
        for start in range(0, array.shape[0], step):
            array[start : start + step]


def command(*arguments, **variables):
    """Run `streamtu`, and return what it printed."""
    line = [Path(sys.executable).with_name("streamtu"), *map(str, arguments)]
    return subprocess.run(line, env=os.environ | variables, capture_output=True, text=True, check=True).stdout
