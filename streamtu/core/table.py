"""The small table that the rows are reduced to, and from which every estimate and null law follows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import cached_property, reduce
from itertools import combinations, pairwise
from typing import ClassVar, Self

import numpy as np

from streamtu.core.units import USUAL_RUNS


class Table(ABC):
    """Sums over runs of rows. With runs in place of rows, the statistic is a U-statistic of the run-level `terms`.

    A subclass names its arrays in `axes`, each with how many of its leading axes count runs.
    """

    axes: ClassVar[dict[str, int]]
    order = 2  # d + 1: how many runs meet in one term
    definite = False  # the terms are inner products <D_a, D_b>, diagonal included, so θ cannot be negative
    arity = 2  # the fewest runs that an estimate between runs needs
    counts: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        """Rows in each run."""
        return self.counts

    def __len__(self) -> int:
        return len(self.counts)

    @abstractmethod
    def row_estimate(self) -> float:
        """The U-statistic of all the rows."""

    @abstractmethod
    def _terms(self) -> np.ndarray: ...

    @cached_property
    def terms(self) -> np.ndarray:
        """A symmetric array with `order` axes: the mean of h between runs. For order 2, this is H_ab."""
        return self._terms()

    @cached_property
    def weights(self) -> np.ndarray:
        """The weight of each term in the estimate: zero where a run meets itself, and 1 in all."""
        weights = distinct_products(self.sizes, self.order)
        return weights / weights.sum()

    @cached_property
    def centred(self) -> np.ndarray:
        """The terms without the parts that fewer runs explain. It is the same whether or not the null holds."""
        return centre(self.terms, self.weights)

    def run_estimate(self) -> float:
        """The U-statistic without the subsets that have two rows in one run."""
        return float(np.vdot(self.weights, self.terms))

    def row_estimates(self, edges: np.ndarray) -> np.ndarray:
        """The U-statistic of the rows of each block of runs between the edges."""
        return np.array([self.take(np.arange(start, stop)).row_estimate() for start, stop in pairwise(edges)])

    def run_estimates(self, blocks: Sequence[np.ndarray]) -> np.ndarray:
        """`run_estimate` of each block of runs."""
        if self.arity > self.order or len(self) > 2 * USUAL_RUNS:  # the terms would not do, or would be too many
            return np.array([self.take(runs).run_estimate() for runs in blocks])
        cells = [np.ix_(*[runs] * self.order) for runs in blocks]
        return np.array([np.average(self.terms[cell], weights=self.weights[cell]) for cell in cells])

    @property
    def sample_counts(self) -> np.ndarray:
        """The rows in each (sample, run). The mean embedding is the first sample's, less any second's."""
        return self.sizes[None]

    def mean_products(self, first: int, second: int) -> np.ndarray:
        """For a definite table, the inner products of two samples' runs' means, up to terms in one run alone."""
        return self.terms

    def expected_diagonal(self) -> np.ndarray | None:
        """The mean of H_aa under the null, for independent rows, where the rows themselves tell it."""
        return None

    def next_variance(self) -> float:
        """The variance that terms of the next order add to the estimate."""
        return 0.0

    def lowered(self) -> Self | None:
        """This table at one order less, if its terms are plainly less degenerate than declared."""
        return None

    def v(self, *, by_rows: bool = False) -> float:
        """The scale v = σ_{d+1} √((d+1)!) C(k, d+1) of the two-stage limit. With `by_rows`, rows are independent."""
        squares = np.vdot(distinct_products(self.sizes, self.order), self.centred**2)
        return math.sqrt(squares / free_terms(len(self), self.order))

    def merge(self, edges: np.ndarray) -> Self:
        """The table of the longer runs between the edges."""
        if len(edges) - 1 == len(self):
            return self
        return self._along_runs(lambda values, axis: np.add.reduceat(values, edges[:-1], axis=axis))

    def take(self, runs: np.ndarray) -> Self:
        """The table of some of the runs, in ascending order."""
        if len(runs) == len(self):
            return self
        return self._along_runs(lambda values, axis: values.take(runs, axis))

    def _run_axes(self) -> dict[str, int]:
        return self.axes

    def _copy(self) -> Self:
        table = copy(self)
        for cached in ("terms", "weights", "centred"):
            vars(table).pop(cached, None)
        return table

    def _along_runs(self, change: Callable[[np.ndarray, int], np.ndarray]) -> Self:
        table = self._copy()
        for name, count in self._run_axes().items():
            setattr(table, name, reduce(change, range(count), getattr(self, name)))
        return table


class Means(Table):
    """Independent groups of values of h, from drawn subsets or from windows: each group's sum, and its weight."""

    axes: ClassVar = {"counts": 1, "sums": 1}
    order = arity = 1

    def __init__(self, counts: np.ndarray, sums: np.ndarray, blocks: np.ndarray | None = None) -> None:
        self.counts = counts
        self.sums = sums
        self.blocks = blocks  # the U_j within the windows

    def row_estimate(self) -> float:
        return float(self.sums.sum() / self.counts.sum())

    def _terms(self) -> np.ndarray:
        return self.sums / self.counts


class PairTable(Table):
    """Sums of a symmetric h over ordered pairs of rows, a row with itself included; `selves` has those alone."""

    axes: ClassVar = {"counts": 1, "sums": 2, "selves": 1}
    definite = True

    def __init__(self, counts: np.ndarray, sums: np.ndarray, selves: np.ndarray) -> None:
        self.counts = counts
        self.sums = sums
        self.selves = selves

    def row_estimate(self) -> float:
        rows = self.counts.sum()
        return float((self._total() - self.selves.sum()) / (rows * (rows - 1)))

    def expected_diagonal(self) -> np.ndarray:
        return self.selves.sum() / self.counts.sum() / self.counts

    def _total(self) -> float:
        return self.sums.sum()

    def _terms(self) -> np.ndarray:
        return self.sums / np.outer(self.counts, self.counts)


class Embeddings(PairTable):
    """As `PairTable`, for h(x, y) = <ξ(x), ξ(y)>, from each run's sum of ξ."""

    axes: ClassVar = {"counts": 1, "sums": 1, "selves": 1}

    def _total(self) -> float:
        return np.square(self.sums.sum(0)).sum()

    def _terms(self) -> np.ndarray:
        means = self.sums / self.counts[:, None]
        return means @ means.T


def distinct_products(sizes: np.ndarray, order: int) -> np.ndarray:
    """The products of `order` sizes, and zero wherever an index repeats."""
    products = reduce(np.multiply.outer, [sizes] * order, np.ones(()))
    for first, second in combinations(range(order), 2):
        np.moveaxis(products, (first, second), (0, 1))[np.diag_indices(len(sizes))] = 0
    return products


def centre(terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Take the weighted mean out along each axis in turn, which leaves the top term of Hoeffding's decomposition."""
    terms = terms - np.vdot(weights, terms)
    for axis in range(terms.ndim if terms.ndim > 1 else 0):
        total = weights.sum(axis, keepdims=True)
        terms = terms - (weights * terms).sum(axis, keepdims=True) / np.where(total > 0, total, 1)
    return terms


def free_terms(runs: int, order: int) -> int:
    """The degrees of freedom that centring leaves among the subsets of runs."""
    return max(1, math.comb(runs, order) - math.comb(runs, order - 1))


def centred_variance(centred: np.ndarray, weights: np.ndarray) -> float:
    """The variance that these centred terms give their weighted mean."""
    runs = len(centred)
    order = centred.ndim
    squares = np.square(weights * centred).sum()
    return float(math.factorial(order) * squares * math.comb(runs, order) / free_terms(runs, order))
