"""A stand-in for your own writer: each call appends 5,000 rows to a store, with one column moved if asked.

python writer.py sensors.zarr [SHIFT]
"""

import sys

import numpy as np
import zarr

path, shift = sys.argv[1], float(sys.argv[2]) if len(sys.argv) > 2 else 0.0
array = zarr.open_array(path, mode="a", shape=(0, 4), chunks=(10_000, 4), dtype="float64", fill_value=np.nan)
rows = np.random.default_rng(array.shape[0]).normal(size=(5000, 4))
rows[:, 2] += shift
array.append(rows)
array.attrs["committed_rows"] = array.shape[0]  # only after the append, and through the same handle
