"""The tables of statistics that compare two samples: H_ab = <D_a, D_b>, for the difference D_a of the runs' means."""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from streamtu.core.table import Table


class TwoSampleTable(Table):
    """`counts` holds each run's rows in both samples. With `matches`, a row is never compared with its own pair."""

    definite = True
    matches: np.ndarray | None  # each run's sum of k(x_i, y_i)

    @property
    def sizes(self) -> np.ndarray:
        return 2 / (1 / self.counts).sum(1)

    @abstractmethod
    def totals(self) -> tuple[float, float, float]:
        """The sums of k(x, x') − k(x, x) over ordered pairs within X, within Y, and across."""

    def _run_axes(self) -> dict[str, int]:
        return self.axes if self.matches is None else {**self.axes, "matches": 1}

    def row_estimate(self) -> float:
        (x, y), (within_x, within_y, across) = self.counts.sum(0), self.totals()
        across = across / (x * y) if self.matches is None else (across - self.matches.sum()) / (x * (x - 1))
        return float(within_x / (x * (x - 1)) + within_y / (y * (y - 1)) - 2 * across)

    def expected_diagonal(self) -> np.ndarray | None:
        if self.matches is not None:  # pairs may be far more alike than two rows at random
            return None
        rows, (within_x, within_y, across) = self.counts.sum(), self.totals()
        return -(within_x + within_y + 2 * across) / (rows * (rows - 1)) * 2 / self.sizes


class KernelTable(TwoSampleTable):
    """From kernel sums between runs: sums[a, b] holds those within X, within Y, and from X's run a to Y's run b."""

    axes: ClassVar = {"counts": 1, "sums": 2}

    def __init__(self, counts: np.ndarray, sums: np.ndarray, matches: np.ndarray | None, precision: float) -> None:
        self.counts, self.sums, self.matches, self.precision = counts, sums, matches, precision

    def totals(self) -> tuple[float, float, float]:
        return self.sums[..., 0].sum(), self.sums[..., 1].sum(), self.sums[..., 2].sum()

    def _terms(self) -> np.ndarray:
        x, y = self.counts.T
        across = self.sums[..., 2] / np.outer(x, y)
        terms = self.sums[..., 0] / np.outer(x, x) + self.sums[..., 1] / np.outer(y, y) - across - across.T
        # Identical samples leave only the rounding of sums taken in another order, and that must not be tested.
        return terms * (np.abs(terms).max() > 16 * self.precision * np.abs(across).max())


class FeatureTable(TwoSampleTable):
    """From each run's sums of features, (runs, sample, feature), where ‖φ(x)‖² = <norm, φ(x)>."""

    axes: ClassVar = {"counts": 1, "sums": 1}

    def __init__(self, counts: np.ndarray, sums: np.ndarray, matches: np.ndarray | None, norm: np.ndarray) -> None:
        self.counts, self.sums, self.matches, self.norm = counts, sums, matches, norm

    def totals(self) -> tuple[float, float, float]:
        sums = self.sums.sum(0)
        selves = np.outer(sums @ self.norm, self.counts.sum(0))
        pairs = sums @ sums.T - (selves + selves.T) / 2
        return pairs[0, 0], pairs[1, 1], pairs[0, 1]

    def _terms(self) -> np.ndarray:
        gaps = self.sums[:, 0] / self.counts[:, :1] - self.sums[:, 1] / self.counts[:, 1:]
        return gaps @ gaps.T
