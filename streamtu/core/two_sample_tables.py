"""The tables of statistics that compare two samples: H_ab = <D_a, D_b>, for the difference D_a of the runs' means.

Run a holds n_a of X's N rows, whose embeddings add up to S_a, and m_a of Y's M rows, which add up to T_a. For any μ,
its part of the difference between the samples' means is

    w_a D_a = (S_a − n_a μ) / N − (T_a − m_a μ) / M,    w_a = (n_a / N + m_a / M) / 2.

Where the run holds the same share of both samples, μ cancels. Runs of groups seldom do, and may be empty in one sample.
This is the linearisation that cluster-robust variances use (Liang and Zeger, 1986). μ is the plain mean of all the
runs' means: weighted by rows, one large group would make all the others lean one way.
"""

from abc import abstractmethod
from typing import ClassVar

import numpy as np

from streamtu.core.table import Table


class TwoSampleTable(Table):
    """`counts` holds each run's rows in both samples. With `matches`, a row is never compared with its own pair."""

    definite = True

    def __init__(self, counts: np.ndarray, sums: np.ndarray, matches: np.ndarray | None) -> None:
        self.counts = counts
        self.sums = sums
        self.matches = matches  # each run's sum of k(x_i, y_i)
        self.rows = counts.sum(0)  # N and M, which a part of the table keeps

    @property
    def shares(self) -> np.ndarray:
        """w_a."""
        return self.counts @ (0.5 / self.rows)

    @property
    def sizes(self) -> np.ndarray:
        return self.shares * 2 / (1 / self.rows).sum()

    @abstractmethod
    def totals(self) -> tuple[float, float, float]:
        """The sums of k(x, x') − k(x, x) over ordered pairs within X, within Y, and across."""

    @abstractmethod
    def _mean_products(self, first: int, second: int) -> np.ndarray: ...

    def _imbalance(self) -> np.ndarray:
        """w_a D_a is S_a / N − T_a / M less this multiple of μ."""
        return self.counts[:, 0] / self.rows[0] - self.counts[:, 1] / self.rows[1]

    def _centring(self) -> np.ndarray:
        """(runs, sample): the weight of each sum in μ."""
        return np.where(self.counts > 0, 1 / np.maximum(self.counts, 1), 0) / np.count_nonzero(self.counts)

    def _run_axes(self) -> dict[str, int]:
        return self.axes if self.matches is None else {**self.axes, "matches": 1}

    def row_estimate(self) -> float:
        x_rows, y_rows = self.counts.sum(0)
        within_x, within_y, across = self.totals()
        if self.matches is None:
            across_mean = across / (x_rows * y_rows)
        else:
            across_mean = (across - self.matches.sum()) / (x_rows * (x_rows - 1))
        return float(within_x / (x_rows * (x_rows - 1)) + within_y / (y_rows * (y_rows - 1)) - 2 * across_mean)

    def expected_diagonal(self) -> np.ndarray | None:
        if self.matches is not None:  # pairs may be far more alike than two rows at random
            return None
        rows = self.counts.sum()
        within_x, within_y, across = self.totals()
        row_variance = -(within_x + within_y + 2 * across) / (rows * (rows - 1))
        return row_variance * (self.counts / self.rows**2).sum(1) / self.shares**2

    @property
    def sample_counts(self) -> np.ndarray:
        return self.counts.T if self.matches is None else super().sample_counts

    def mean_products(self, first: int, second: int) -> np.ndarray:
        return self._mean_products(first, second) if self.matches is None else self.terms


class KernelTable(TwoSampleTable):
    """From kernel sums between runs: sums[a, b] holds those within X, within Y, and from X's run a to Y's run b."""

    axes: ClassVar = {"counts": 1, "sums": 2, "products": 2}

    def __init__(self, counts: np.ndarray, sums: np.ndarray, matches: np.ndarray | None, precision: float) -> None:
        super().__init__(counts, sums, matches)
        within_x, within_y, across = np.moveaxis(sums, 2, 0)
        x_rows, y_rows = self.rows
        products = within_x / x_rows**2 + within_y / y_rows**2 - (across + across.T) / (x_rows * y_rows)
        imbalance = self._imbalance()
        if imbalance.any():
            x_weights, y_weights = self._centring().T
            x_with_mean = within_x @ x_weights + across @ y_weights  # <S_a, μ>
            y_with_mean = within_y @ y_weights + x_weights @ across
            mean_square = x_weights @ x_with_mean + y_weights @ y_with_mean
            correction = np.outer(imbalance, x_with_mean / x_rows - y_with_mean / y_rows - mean_square * imbalance / 2)
            products -= correction + correction.T
        # Identical samples leave only the rounding of sums taken in another order, and that must not be tested.
        rounding = 16 * precision * np.abs(across).max() / (x_rows * y_rows)
        self.products = products if np.abs(products).max() > rounding else 0 * products  # <w_a D_a, w_b D_b>

    def totals(self) -> tuple[float, float, float]:
        return self.sums[..., 0].sum(), self.sums[..., 1].sum(), self.sums[..., 2].sum()

    def _terms(self) -> np.ndarray:
        return self.products / np.outer(self.shares, self.shares)

    def _mean_products(self, first: int, second: int) -> np.ndarray:
        sums = self.sums[..., first if first == second else 2]
        return (sums if first <= second else sums.T) / np.outer(self.counts[:, first], self.counts[:, second])


class FeatureTable(TwoSampleTable):
    """From each run's sums of features, (runs, sample, feature), where ‖φ(x)‖² = <norm, φ(x)>."""

    axes: ClassVar = {"counts": 1, "sums": 1, "differences": 1}

    def __init__(self, counts: np.ndarray, sums: np.ndarray, matches: np.ndarray | None, norm: np.ndarray) -> None:
        super().__init__(counts, sums, matches)
        self.norm = norm
        self.mean = np.tensordot(self._centring(), sums, 2)
        x_rows, y_rows = self.rows
        self.differences = sums[:, 0] / x_rows - sums[:, 1] / y_rows  # w_a D_a
        if self._imbalance().any():
            self.differences -= np.outer(self._imbalance(), self.mean)

    def totals(self) -> tuple[float, float, float]:
        sums = self.sums.sum(0)
        selves = np.outer(sums @ self.norm, self.counts.sum(0))
        pairs = sums @ sums.T - (selves + selves.T) / 2
        return pairs[0, 0], pairs[1, 1], pairs[0, 1]

    def _terms(self) -> np.ndarray:
        return self.differences @ self.differences.T / np.outer(self.shares, self.shares)

    def _mean_products(self, first: int, second: int) -> np.ndarray:
        means = {sample: self.sums[:, sample] / self.counts[:, [sample]] - self.mean for sample in {first, second}}
        return means[first] @ means[second].T
