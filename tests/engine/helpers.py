import numpy as np
import zarr

ROWS = 400_000


def numbered_store(path):
    """Two columns, of which the first is the row's number, so that a score function can tell what it is given."""
    values = np.c_[np.arange(ROWS), np.random.default_rng(0).normal(size=ROWS)]
    zarr.create_array(path, data=values, chunks=(10_000, 2))
    return str(path)
