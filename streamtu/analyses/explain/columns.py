"""Which columns changed. Each has a small table of its own, which is tested as the whole sample's is."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from streamtu.analyses.explain.bins import GROUPS
from streamtu.analyses.explain.counting import Counts
from streamtu.analyses.explain.distributions import Distribution
from streamtu.core.table import Table
from streamtu.core.two_sample_tables import FeatureTable
from streamtu.inference.laws import SMALLEST_P
from streamtu.inference.nulls import spectral_law
from streamtu.inference.table_noise import fit_table_noise
from streamtu.sketch.pilot import Pilot

# A column's features are events, as (group, event): in one group, up to a group, in either tail, and missing.
_PLACES, _MIDDLE = np.arange(GROUPS)[:, None], (GROUPS - 2) // 2
_UP_TO, _TAILS = np.less_equal(_PLACES, np.arange(GROUPS - 2)), np.abs(_PLACES - _MIDDLE) >= [2, 3, 4]
_EVENTS = np.hstack([np.eye(GROUPS), _UP_TO, _TAILS & (_PLACES < GROUPS - 1)])


@dataclass(frozen=True, eq=False)
class Order:
    """Whether the order of the rows is allowed for."""

    checked: bool

    def test(self, table: Table) -> tuple[float, bool]:
        """The p-value of one part's table, and whether that part wanders along the rows."""
        noise = fit_table_noise(table, set_aside=True) if self.checked else None
        if noise is None:
            return max(spectral_law(table).tail(table.run_estimate()), SMALLEST_P), False
        return max(noise.pvalue("greater"), SMALLEST_P), noise.inflation > len(table) / 8


def changed_columns(
    counts: Counts, pilots: Sequence[Pilot], order: Order, level: float, *, paired: bool
) -> tuple[dict[int, float], list[int]]:
    """The positions of the columns that differ, with their p-values after correction for the number of columns.

    Then those that differ by no more than they wander, the farthest apart first.
    """
    rows, wandering = np.stack(counts.rows, axis=1), []

    def table(column: int) -> Table:
        groups = np.stack([sample[:, column] for sample in counts.groups], axis=1, dtype=float)
        scales = _scales(groups.sum((0, 1)) / rows.sum(), ordered=column not in counts.categories[0])
        sums = (groups.reshape(-1, GROUPS) @ (_EVENTS * scales)).reshape(len(rows), 2, -1)
        # The matches enter no estimate between runs, but say that paired rows may be far more alike than others.
        return FeatureTable(rows, sums, np.zeros(len(rows)) if paired else None, scales)

    def pvalue(column: int) -> float:
        found, wanders = order.test(table(column))
        if wanders:
            wandering.append(column)
        return min(found, _far_pvalue(pilots, column)) if wanders and column not in counts.categories[0] else found

    scores = np.array([_score(table(column)) for column in range(len(counts.bins[0]))])
    changed = holm(scores, pvalue, level)
    return changed, sorted(set(wandering) - set(changed), key=lambda column: -scores[column])


def _far_pvalue(pilots: Sequence[Pilot], column: int) -> float:
    """The chance that wandering alone puts one sample's median so far outside the other's range, which ranks hide.

    For two random walks, the distance passes 2.4 ranges once in 100 times, and 4.5 once in 10,000. This tail is far
    heavier, so that it also covers smoother walks and samples of unequal length.
    """
    sides = (Distribution.of_values(pilot.values[:, column]).quantiles([0.05, 0.5, 0.95]).tolist() for pilot in pilots)
    (x_low, x_median, x_high), (y_low, y_median, y_high) = sides
    reach, distance = 4 * min(x_high - x_low, y_high - y_low), abs(y_median - x_median)
    return max((reach / distance) ** 5, SMALLEST_P) if 0 < reach < distance else 1.0


def _scales(shares: np.ndarray, *, ordered: bool) -> np.ndarray:
    """Each event's weight, over its standard deviation.

    For numbers, the events up to a group have Anderson and Darling's weights, which favour a shift. The tails add a
    change of spread, and the single groups a change of shape.
    """
    weights = np.zeros(_EVENTS.shape[1])
    weights[: GROUPS - 1], weights[GROUPS - 1] = 0.03 if ordered else 0.4, 0.4
    if ordered:
        weights[GROUPS:-3], weights[-3:] = (shares[:-2] + shares[1:-1]) / 2, 0.15
    chances = shares @ _EVENTS
    variances = chances * (1 - chances)
    return np.sqrt(weights / np.where(variances > 1e-14, variances, np.inf))


def _score(table: Table) -> float:
    """The estimate in standard errors. Its law has a heavier tail than the normal, so this overstates the evidence."""
    form = table.weights * table.terms
    return float(form.sum()) / math.sqrt(max(2 * np.vdot(form, form), 1e-300))


def holm(scores: np.ndarray, pvalue: Callable[[int], float], level: float) -> dict[int, float]:
    """Holm's step-down procedure: the indices that it rejects, and their corrected p-values.

    A p-value is slow to find, so it is taken to be 1 where its rough normal score is well short of what is needed.
    """
    pvalues: dict[int, float] = {}
    rejected: dict[int, float] = {}
    while len(rejected) < len(scores):
        hopeful = np.flatnonzero(scores >= -0.8 * ndtri(level / (len(scores) - len(rejected)))).tolist()
        if all(index in pvalues for index in hopeful):
            break
        pvalues |= {index: pvalue(index) for index in hopeful if index not in pvalues}
        ranked = sorted(pvalues, key=pvalues.__getitem__)
        corrected = np.maximum.accumulate([pvalues[index] * (len(scores) - rank) for rank, index in enumerate(ranked)])
        rejected = {index: float(value) for index, value in zip(ranked, corrected, strict=True) if value <= level}
    return rejected
