"""What a summary costs against its rows: level, power and size.

Set TABLES to the folder that faults.py describes. Without it, the power study is skipped.
"""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.stats import gmean

import streamtu as tu
from pipelines.studies import faults
from pipelines.studies.comparison import compared, rows_needed
from pipelines.studies.simulate import ONE_THREAD, autoregressive, generators, normal
from pipelines.tables import publish


def summarised(x, **options):
    return tu.summarise(x, engine=ONE_THREAD, **options)


def labelled(rng, rows, columns):
    """Numbers that depend on a common label, and a label of thousands of values."""
    shop = rng.integers(5, size=rows)
    numbers = {f"n{index}": shop + rng.standard_normal(rows) for index in range(columns - 2)}
    return numbers | {"shop": shop.astype(str), "item": (rng.zipf(1.2, rows) % 5000).astype(str)}


def summary_level(runs=50):
    settings = {
        "normal, 100 × 4": lambda rng: normal(rng, 100, 4),
        "collinear, 1,000 × 20": lambda rng: faults.collinear(rng, 1000),
        "labels, 2,000 × 6": lambda rng: labelled(rng, 2000, 6),
        "AR(0.9), 4,000 × 4": lambda rng: autoregressive(0.9)(rng, 4000, 4),
    }

    def row(name, draw):
        pvalues = [compared(summarised(draw(rng)), draw(rng)).pvalue for rng in generators(f"summary {name}", runs)]
        return name, runs, float(np.mean(np.array(pvalues) <= 0.05))

    publish("summary level", ["Rows", "Runs", "Changed"], (row(*setting) for setting in settings.items()))


def summary_power():
    if "TABLES" not in os.environ:
        return

    def rows():
        needed = []
        for name, case in list(faults.cases(Path(os.environ["TABLES"])).items())[:14]:
            needed.append(rows_needed(name, lambda x, y: compared(summarised(x), y).pvalue, *case))
            yield name, f"{needed[-1]:,}"
        yield "Geometric mean", f"**{gmean(needed):,.0f}**"

    publish("summary power", ["Change", "Rows"], rows())


def summary_size(parts=100):
    whole = None
    for rng in generators("summary size", parts):
        part = summarised(rng.standard_normal((1_000_000, 16), dtype=np.float32), like=whole)
        whole = part if whole is None else whole + part
    with TemporaryDirectory() as folder:
        whole.save(path := Path(folder, "whole.summary"))
        publish(
            "summary size",
            ["Rows", "Columns", "File"],
            [[f"{whole.rows:,}", 16, f"{path.stat().st_size / 1e6:.1f} MB"]],
        )


STUDIES = [summary_level, summary_power, summary_size]
