"""Made the states in this folder, and what they went on to say. It ran once, under streamtu 0.1.0: never run it again.

`table.npz` is older: Monitor(table(0, 2000), MMD(features=24)) after table(1, 100), as in test_monitor.py.
"""

import contextlib
import io
import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

import streamtu as tu
from streamtu.cli.main import main

HERE = Path(__file__).parent.resolve()
FILE_ROWS = 500
START = ["--reference-rows", "1000", "--features", "48"]
# For each state: the rows of the stream at the time, and whether the change had just been accepted.
STATES = {"waiting": (500, False), "quiet": (2000, False), "changed": (3500, False), "accepting": (3500, True)}


def stream():
    """Column 1 is up by 2 in rows 3,000 to 4,999, and column 2 from row 7,000. The legacy generator never changes."""
    rows = np.random.RandomState(0).normal(10, 1, size=(8000, 3))
    rows[3000:5000, 1] += 2
    rows[7000:, 2] += 2
    return rows


def write(form, stop):
    """Bring the stream in the current folder up to this many rows, and return its path."""
    rows = stream()[:stop]
    if form == "zarr":
        zarr.create_array("s.zarr", data=rows, chunks=(FILE_ROWS, 3), overwrite=True)
        return "s.zarr"
    os.makedirs("lake", exist_ok=True)
    for start in range(0, stop, FILE_ROWS):
        path = Path(f"lake/part-{start // FILE_ROWS}.parquet")
        if not path.exists():
            pq.write_table(pa.table(dict(zip("abc", rows[start : start + FILE_ROWS].T, strict=True))), path)
    return "lake"


def command(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        main(["monitor", *arguments, "--state", "state", "--json"])
    return json.loads(printed.getvalue())


if __name__ == "__main__":
    assert not hasattr(tu, "compare"), "this needs release 0.1.0"
    sequels = {}
    for name, stop in (("quiet", 2003), ("changed", 3503)):
        monitor = tu.Monitor(stream()[:1000], tu.MMD(features=48), first_row=1000)
        monitor.update(stream()[1000:stop])
        monitor.save(HERE / f"python-{name}.npz")
        sequels[f"python-{name}"] = monitor.update(stream()[stop:]).to_dict()
    for form in ("zarr", "parquet"):
        for name, (stop, accepted) in STATES.items():
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                command(write(form, stop), *START)
                if accepted:
                    command(write(form, stop), "--accept")
                ignored = shutil.ignore_patterns("*.lock", "*.prom")
                shutil.copytree("state", HERE / f"{form}-{name}", ignore=ignored)
                sequels[f"{form}-{name}"] = command(write(form, 8000))
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(sequel)}" for name, sequel in sequels.items())
    (HERE / "sequels.json").write_text(f"{{\n{lines}\n}}\n")
