"""The tables of statistics that relate two sides of each row, through the product of their centred kernels.

Kernels are centred on the whole sample, after merging. Centring inside each run would lose whatever dependence lies
between runs, which in a sorted table is all of it.
"""

import math
from collections.abc import Callable
from typing import ClassVar

import numpy as np

from streamtu.core.table import PairTable, Table

# An estimate from (Σ K_ij L_ij, Σ_i S_i T_i, Σ S_i, Σ T_i, rows), where S and T are the row sums of K and L,
# and both have zero diagonals.
Estimator = Callable[[float, float, float, float, float], float]


def unbiased_hsic(products: float, row_products: float, first: float, second: float, n: float) -> float:
    """The estimator of Song et al. (2012)."""
    return float(products + first * second / ((n - 1) * (n - 2)) - 2 * row_products / (n - 2)) / (n * (n - 3))


def circular_delta(products: float, row_products: float, first: float, second: float, n: float) -> float:
    """The mean of o(a) o(b) over triples. With s_ij = sign(v_i − v_j), o = −(s_12 + s_23 + s_31), ties included."""
    return float(n * products / 2 - row_products) / math.comb(round(n), 3)


def without_centring_bias(table: Table) -> Table:
    """For units of whole groups, which make the sample's own means far less exact than its number of rows suggests.

    Centring on those means gives any two units the product of their variances in common. With s = Σ w_a² for the
    units' shares w_a, that is about s Σ w_a² H_aa / (1 − s)².
    """
    sizes = table.sizes
    squares = np.square(sizes / sizes.sum())
    bias = squares.sum() * (squares @ np.diagonal(table.terms)) / (1 - squares.sum()) ** 2
    expected = table.expected_diagonal()
    assert expected is not None
    return PairTable(sizes, (table.terms - bias) * np.outer(sizes, sizes), expected * sizes**2)


class ProductTable(Table):
    """From exact sums. `whole` and `inner` hold each run's share of an estimator's sums, for the sample and its block.

    `variance` is the product of the two sides' total variances, for kernels that have one.
    """

    axes: ClassVar = {"counts": 1, "sums": 2, "whole": 1, "inner": 1}

    def __init__(
        self,
        counts: np.ndarray,
        sums: np.ndarray,
        whole: np.ndarray,
        inner: np.ndarray,
        estimator: Estimator,
        variance: float | None,
    ) -> None:
        self.counts = counts
        self.sums = sums
        self.whole = whole
        self.inner = inner
        self.estimator = estimator
        self.variance = variance
        self.definite = variance is not None

    def row_estimate(self) -> float:
        return self.estimator(*np.append(self.whole.sum(0), self.counts.sum()))

    def row_estimates(self, edges: np.ndarray) -> np.ndarray:
        return np.array([self.estimator(*sums) for sums in np.add.reduceat(np.c_[self.inner, self.counts], edges[:-1])])

    def expected_diagonal(self) -> np.ndarray | None:
        return None if self.variance is None else self.variance / self.counts

    def _terms(self) -> np.ndarray:
        return self.sums / np.outer(self.counts, self.counts)


class CrossTable(Table):
    """From each run's sums of φ, of ψ and of φ ⊗ ψ, where ‖φ‖² = <norms[0], φ> and likewise for ψ."""

    axes: ClassVar = {"counts": 1, "first": 1, "second": 1, "cross": 1}
    definite = True

    def __init__(
        self, counts: np.ndarray, first: np.ndarray, second: np.ndarray, cross: np.ndarray, norms: list[np.ndarray]
    ) -> None:
        self.counts = counts
        self.first = first
        self.second = second
        self.cross = cross
        self.norms = norms
        self.rows = rows = counts.sum()
        self.means = [first.sum(0) / rows, second.sum(0) / rows]
        spreads = (
            max(0, (norm - mean) @ mean) * rows / (rows - 1) for norm, mean in zip(norms, self.means, strict=True)
        )
        self.variance = math.prod(spreads)

    def row_estimate(self) -> float:
        a, b = self.norms
        s = self.first.sum(0)
        t = self.second.sum(0)
        cross = self.cross.sum(0)
        products = np.vdot(cross, cross) - a @ cross @ b
        return unbiased_hsic(products, (s - a) @ cross @ (t - b), (s - a) @ s, (t - b) @ t, self.counts.sum())

    def expected_diagonal(self) -> np.ndarray:
        return self.variance / self.counts

    def _terms(self) -> np.ndarray:
        first, second = self.means
        embeddings = self.cross - (self.first - self.counts[:, None] * first)[:, :, None] * second
        embeddings -= first[:, None] * self.second[:, None, :]
        embeddings = embeddings.reshape(len(self), -1)
        # Centring on the sample's own means gives two different rows this much in common, on average.
        return embeddings @ embeddings.T / np.outer(self.counts, self.counts) - self.variance / self.rows**2


class ContingencyTable(Table):
    """For circular association, from each run's counts of rows in pairs of ordered bins."""

    axes: ClassVar = {"counts": 1, "cells": 1}

    def __init__(self, cells: np.ndarray) -> None:
        self.cells = cells
        self.counts = cells.sum((1, 2))
        self.signs = [np.sign(np.subtract.outer(*[np.arange(bins, dtype=float)] * 2)) for bins in cells.shape[1:]]
        margins = cells.sum((0, 2)), cells.sum((0, 1))
        means = [signs @ margin / margin.sum() for signs, margin in zip(self.signs, margins, strict=True)]
        self.kernels = [signs - np.subtract.outer(mean, mean) for signs, mean in zip(self.signs, means, strict=True)]

    def row_estimate(self) -> float:
        first, second = self.signs
        cells = self.cells.sum(0)
        row_products = first @ cells.sum(1) @ cells @ (second @ cells.sum(0))
        return circular_delta(np.vdot(cells, first @ cells @ second.T), row_products, 0, 0, cells.sum())

    def _terms(self) -> np.ndarray:
        shares = self.cells / self.counts[:, None, None]
        turned = self.kernels[0] @ shares @ self.kernels[1].T
        return 3 * shares.reshape(len(self), -1) @ turned.reshape(len(self), -1).T
