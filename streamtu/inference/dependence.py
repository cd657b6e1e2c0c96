"""Rows that come in an order: how long runs must be to act as independent units, and what to do if none are."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from streamtu.core.table import Table
from streamtu.core.units import USUAL_RUNS, nested_points, split_points
from streamtu.inference.laws import Spectral, sided, student_pvalue

FEWEST_RUNS = 16
# A sample wanders if AR(1) runs with its lag-one correlation would be worth fewer independent ones than this. Between
# single rows, narrow kernels hide about half of the correlation.
FEWEST_WORTH, FEWEST_WORTH_OF_ROWS = 24, 56
FLAG = 2.0  # standard errors of lag-one correlation that count as dependence
# The lag-one correlation among the longest runs from which a sample counts as wandering. It lies between what a random
# walk and AR(0.99) give at 8,192 rows. An embedding that is the product of two has about the square of it.
PERSISTENT, PERSISTENT_PRODUCT = 0.42, 0.22


@dataclass(frozen=True, eq=False)
class Units:
    """A table whose runs count as independent, and its blocks."""

    table: Table
    block_edges: np.ndarray
    by_rows: bool  # the rows themselves count as independent, so pairs inside a run are used
    merged: bool = False
    persistent: bool = False  # dependence remains between the longest runs allowed
    growing: bool = False  # it does not fade as the runs get longer
    wander: float = 1.0  # see `Table.wander`
    correlation: float | None = None  # what is left between neighbours, if it was looked for

    @cached_property
    def coarse(self) -> Table:
        """The table at a size that is quick to analyse."""
        count = len(self.table)
        table = self.table if count <= 2 * USUAL_RUNS else self.table.merge(split_points(count, USUAL_RUNS))
        return table if self.correlation is None else table.ordered(1 + 2 * self.correlation, self.wander)

    @cached_property
    def estimate(self) -> float:
        return self.table.row_estimate() if self.by_rows else self.coarse.run_estimate()

    @cached_property
    def block_estimates(self) -> np.ndarray:
        return self.table.block_estimates(self.block_edges, by_rows=self.by_rows)


def as_given(table: Table, blocks: int, *, by_rows: bool) -> Units:
    return Units(table, split_points(len(table), blocks), by_rows)


def independent_units(table: Table, blocks: int, *, product: bool = False) -> Units:
    """Merge neighbouring runs until their lag-one correlation is gone, and then once more.

    The last merge is for the correlation that is too weak to see, which is about half of the last that was seen.
    """
    if len(table) < max(6, 2 * table.order + 2):
        return as_given(table, blocks, by_rows=False)
    levels = [(blocks, len(table) // blocks)]  # (blocks, runs in each)
    while math.prod(levels[-1]) > FEWEST_RUNS:
        wanted = max(FEWEST_RUNS, math.prod(levels[-1]) // 2)
        count = max(1, min(blocks, wanted // max(2, table.arity)))
        per_block = max(wanted // count, -(-FEWEST_RUNS // count))
        if count * per_block >= math.prod(levels[-1]):
            break
        levels.append((count, per_block))
    edges = [np.arange(len(table) + 1), *(nested_points(len(table), *level) for level in levels[1:])]
    scores, correlations = zip(*_scan(table, edges), strict=True)
    # Looking at every length finds slow changes that short runs hide. Past the first, it takes more evidence.
    flagged = -1
    for index, score in enumerate(scores):
        if score > (FLAG if index == flagged + 1 else FLAG + 1):
            flagged = index
    chosen = 0 if flagged < 0 else min(flagged + 2, len(levels) - 1)
    lasting = flagged >= max(0, len(levels) - 2) and max(scores) > FLAG + 1
    late = max(np.mean(correlations[-2:]), np.mean(correlations[-3:]))
    # A short sample leaves little to merge, and centring hides most of its correlation. So count what it is worth.
    worth = len(table) * (1 - correlations[0]) / (1 + max(0, correlations[0]))
    needed = FEWEST_WORTH_OF_ROWS if table.sizes.mean() < 2 else FEWEST_WORTH
    short = worth < needed and scores[0] > min(FLAG + 0.5, math.sqrt(len(table)) / 2)
    # Less one standard error, so that chance alone seldom costs any power.
    left = correlations[chosen] * (1 - 1 / scores[chosen]) if scores[chosen] > 1 else 0.0
    return Units(
        table.merge(edges[chosen]),
        split_points(len(edges[chosen]) - 1, levels[chosen][0]),
        by_rows=False,
        merged=chosen > 0,
        persistent=bool(short or (lasting and late > (PERSISTENT_PRODUCT if product else PERSISTENT))),
        growing=bool(lasting and late >= correlations[0]),
        # A random walk's mean varies twice as much as its runs do about it. A kernel that saturates brings both that
        # ratio and the correlation down, and this curve follows them, as fitted to simulated walks.
        wander=float(np.clip(0.4 * late / max(1 - late, 0.01), 0.5, 2.5)),
        correlation=left,
    )


def _scan(table: Table, levels: list[np.ndarray]) -> list[tuple[float, float]]:
    """`_lag_one` of the runs between each level's edges. A long table is judged by its first few hundred runs."""
    if len(table) > 4 * USUAL_RUNS:
        parts = (edges[: 4 * USUAL_RUNS + 1] for edges in levels)
        return [_scan(table.select(0, cut[-1]).merge(cut), [np.arange(len(cut))])[0] for cut in parts]
    sizes, gram = table.sizes, _centred_gram(table)
    if np.trace(gram) <= 1e-9 * np.abs(table.terms).max() * len(table):  # every run is alike, but for rounding
        return [(0.0, 0.0)] * len(levels)
    gram, found = gram * np.outer(sizes, sizes), []
    for edges in levels:
        sums = np.add.reduceat(np.add.reduceat(gram, edges[:-1], axis=1), edges[:-1])
        roots = np.sqrt(np.add.reduceat(sizes, edges[:-1]))
        found.append(_lag_one(sums / np.outer(roots, roots)))
    return found


def _lag_one(gram: np.ndarray) -> tuple[float, float]:
    """The lag-one autocorrelation of centred embeddings, from their inner products: in standard errors, and plain."""
    count = len(gram)
    trace = np.trace(gram)
    if trace <= 0:
        return 0.0, 0.0
    gram = gram / trace + 1 / (count * (count - 1))  # centring makes independent runs look negatively correlated
    neighbours = np.diagonal(gram, 1)
    others = (np.vdot(gram, gram) - np.square(np.diagonal(gram)).sum()) / count
    # One pair of neighbours that share a rare value is not evidence, so their own squares also bound the error.
    error = math.sqrt(max(others, np.dot(neighbours, neighbours), 1e-18))
    return float(neighbours.sum() / error), float(neighbours.sum())


def _centred_gram(table: Table) -> np.ndarray:
    """Inner products of the runs' centred embeddings. Terms that can be negative get the matrix absolute value."""
    if table.definite:
        shares = table.sizes / table.sizes.sum()
        means = table.terms @ shares
        return table.terms - means - means[:, None] + means @ shares
    unfolded = np.where(table.weights > 0, table.centred, 0).reshape(len(table), -1)
    squares, vectors = np.linalg.eigh(unfolded @ unfolded.T)
    return vectors * np.maximum(squares, 0) ** (1 if table.order == 1 else 0.5) @ vectors.T


def wander_pvalue(table: Table, alternative: str) -> float:
    """The chance of so large an estimate, if each sample's mean is as uncertain as a single one of its runs."""
    estimate = table.run_estimate()
    if table.definite:
        spectrum = table.wander * np.linalg.eigvalsh(_centred_gram(table)) / (len(table) - 1)
        return Spectral(spectrum).tail(estimate - spectrum.sum())
    size = math.sqrt(np.vdot(table.weights, table.centred**2)) * max(1.2, table.wander) ** (table.order / 2)

    def tail(value: float) -> float:  # as if the estimate were a power of one normal number
        root = math.copysign(abs(value) ** (1 / table.order), value)
        return student_pvalue(root, size ** (1 / table.order), 4, "greater")

    return sided(tail, tail, estimate, alternative)


def local_pvalue(table: Table, alternative: str) -> float:
    """The p-value of the relation within runs. However two unrelated series wander, each run's has mean zero."""
    terms = table.local_terms()
    if terms is None:
        return 1.0
    form = table.ordered(1, 1).weights * terms
    return Spectral(np.linalg.eigvalsh(form)).pvalue(float(form.sum()), alternative)
