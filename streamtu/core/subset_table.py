"""The table of a statistic of any order k, from exact sums of h over the subsets that each k runs hold."""

import math
from itertools import combinations, permutations
from typing import Self

import numpy as np

from streamtu.core.table import Table, centre, centred_variance, distinct_products


class SubsetTable(Table):
    """sums[a, b, …] is the sum of h over the subsets whose rows lie in the runs a ≥ b ≥ …, and zero in other orders."""

    def __init__(self, counts: np.ndarray, sums: np.ndarray, order: int, squares: float) -> None:
        self.squares = squares  # the sum of h² over all subsets
        self.counts = counts
        self.sums = sums
        self.order = order
        self.arity = sums.ndim

    def _run_axes(self) -> dict[str, int]:
        return {"counts": 1, "sums": self.arity}

    def row_estimate(self) -> float:
        return float(self.sums.sum() / math.comb(round(self.counts.sum()), self.arity))

    def v(self, *, by_rows: bool = False) -> float:
        if not by_rows or self.order < self.arity:
            return super().v()
        # Here σ² is the variance of h, which the rows give far more exactly than a few dozen runs do.
        mean_square = self.squares / math.comb(round(self.counts.sum()), self.arity)
        return math.sqrt(math.factorial(self.order) * max(0, mean_square - self.row_estimate() ** 2))

    def _apart(self) -> tuple[np.ndarray, np.ndarray]:
        """The sums, and the numbers of subsets in them, without those that have two rows in one run."""
        subsets = distinct_products(self.counts, self.arity)
        index = np.indices(subsets.shape, sparse=True)
        for axis in range(1, self.arity):
            subsets *= index[axis - 1] > index[axis]
        return np.where(subsets > 0, self.sums, 0), subsets

    def run_estimate(self) -> float:
        sums, subsets = self._apart()
        return float(sums.sum() / subsets.sum())

    def _terms(self) -> np.ndarray:
        return self._projection(self.order)

    def _projection(self, order: int) -> np.ndarray:
        """The mean of h given `order` runs, stretched about θ̂ as the jackknife does, so that it varies as θ̂ does."""
        totals = []
        for values in self._apart():
            kept = sum(values.sum(others) for others in combinations(range(self.arity), self.arity - order))
            totals.append(sum(np.transpose(kept, axes) for axes in permutations(range(order))))
        sums, subsets = map(np.asarray, totals)
        estimate = sums.sum() / subsets.sum()
        stretch = math.comb(self.arity, order) * max(1, len(self) - order) / max(1, len(self) - self.arity)
        return np.where(subsets > 0, estimate + stretch * (sums / np.maximum(subsets, 1) - estimate), 0)

    def _variance(self, order: int) -> float:
        weights = distinct_products(self.counts, order)
        weights /= weights.sum()
        return centred_variance(centre(self._projection(order), weights), weights)

    def next_variance(self) -> float:
        """Nothing beside the declared term, unless h is more degenerate than declared: then it is all there is."""
        return self._variance(self.order + 1) if self.order < self.arity else 0.0

    def lowered(self) -> Self | None:
        """When the null is false, the term of one order less does appear, but only as far as θ̂ accounts for it.

        With h = x₁⋯x_k and Z the standardised mean, `excess` is Z², and so is `explained`, for large Z.
        """
        if self.order == 1:
            return None
        lower = self._variance(self.order - 1)
        variance = centred_variance(self.centred, self.weights)
        if variance > 1e-18 * lower:
            unfolded = (self.weights * self.centred).reshape(len(self), -1)
            squares = np.linalg.eigvalsh(unfolded @ unfolded.T)
            size = abs(self.run_estimate()) * math.sqrt(
                math.factorial(self.order) * squares[-1] / squares.sum() / variance
            )
            excess = lower / (self.order * variance)
            explained = size ** (2 / self.order)
            if excess < 1.3 * explained + 4:
                return None
        elif lower == 0:
            return None
        table = self._copy()
        table.order -= 1
        return table.lowered() or table
