"""How often the interval covers θ, and how the effect and the tolerance behave."""

import numpy as np

import streamtu as tu
from pipelines.studies.simulate import autoregressive, normal, results, two_samples
from pipelines.tables import publish


def gaussian_mmd(shift, columns, bandwidth):
    """θ for two standard normal laws whose means differ by `shift`."""
    spread = bandwidth**2 + 2
    return 2 * (bandwidth**2 / spread) ** (columns / 2) * (1 - np.exp(-(shift**2) / (2 * spread)))


def coverage(runs=1000):
    def covered(name, kind, columns, shift):
        draw, theta = two_samples(kind, 4096, columns, shift), gaussian_mmd(shift, columns, 2)
        found = results(f"{name} {columns} {shift}", runs, draw, tu.MMD(2, scale=False, features=None))
        return float(np.mean([result.interval[0] <= theta <= result.interval[1] for result in found]))

    kinds = {"independent": normal, "AR(0.9)": autoregressive(0.9)}
    rows = (
        (name, columns, *(covered(name, kind, columns, shift) for shift in (0, 0.1, 0.3, 1.5)))
        for name, kind in kinds.items()
        for columns in (1, 4)
    )
    publish("coverage", ["Rows", "Columns", "No shift", "Shift 0.1", "Shift 0.3", "Shift 1.5"], rows)


def tolerance(runs=100):
    def row(shift):
        found = list(
            results(f"tolerance {shift}", runs, two_samples(normal, 200_000, 8, shift), tu.MMD(), tolerance=0.2)
        )
        effects = [result.effect for result in found]
        return (
            f"{shift}",
            float(np.mean([r.verdict == "rejected" for r in found])),
            f"{min(effects):.3f} to {max(effects):.3f}",
        )

    publish("tolerance", ["Shift", "Rejected", "`effect`, least to most"], map(row, (0.05, 0.18, 0.2, 0.22, 0.4, 2)))


STUDIES = [coverage, tolerance]
