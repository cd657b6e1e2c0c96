"""Zarr arrays of any size that take little disk."""

import os
from pathlib import Path

import numpy as np
import zarr

DISTINCT_CHUNKS = 13


def repeated_store(path: Path, rows: int, columns: int, seed: int, chunk_bytes: int = 2**22) -> str:
    """Normal float64 noise under zstd, in which a few distinct chunks recur at random, as hard links.

    Every chunk is still fetched and decoded, but from the page cache, so the time of a disk is not in it.
    """
    rng, height = np.random.default_rng(seed), chunk_bytes // (8 * columns)
    array = zarr.create_array(path, shape=(rows, columns), chunks=(height, columns), dtype="float64")
    distinct = min(rows, DISTINCT_CHUNKS * height)
    array[:distinct] = rng.normal(size=(distinct, columns))
    for index in range(DISTINCT_CHUNKS, -(-rows // height)):
        (path / "c" / str(index)).mkdir()
        os.link(path / "c" / str(rng.integers(DISTINCT_CHUNKS)) / "0", path / "c" / str(index) / "0")
    return str(path)
