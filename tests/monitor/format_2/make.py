"""Made the states in this folder. They stand for those that users hold, so never run it again."""

import contextlib
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from tests.monitor.format_1.make import command

HERE = Path(__file__).parent.resolve()
DAY_ROWS, SAVED_DAYS = 200, 31
STARTS = {"reference": ["--reference-rows", "1000", "--features", "48"], "own-past": ["--every", "1d", "--time", "ts"]}


def write(days):
    """Bring the lake up to so many days. `amount` is too high on days 29 to 31, and `shop` is missing from day 36."""
    for number in range(days):
        random = np.random.RandomState(number)  # the legacy generator never changes
        date = pd.Timestamp("2024-01-01") + pd.Timedelta(days=number)
        amounts = random.normal(50 + 40 * (29 <= number <= 31), 10, DAY_ROWS)
        shops = pd.Series(random.choice(["north", "south"], DAY_ROWS), dtype="string")
        if number >= 36:
            shops[:] = None
        folder = Path(f"lake/date={date.date()}")
        folder.mkdir(parents=True, exist_ok=True)
        pd.DataFrame({"ts": date, "amount": amounts, "shop": shops}).to_parquet(folder / "part.parquet")
    return "lake"


if __name__ == "__main__":
    for name, options in STARTS.items():
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            command(write(SAVED_DAYS), *options)
            with np.load("state/state.npz") as saved:
                arrays = dict(saved)
            np.savez_compressed("state/state.npz", **arrays)  # the same members, in a smaller file
            shutil.copytree("state", HERE / name, ignore=shutil.ignore_patterns("*.lock", "*.prom"))
