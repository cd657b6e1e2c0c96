"""Where along the rows a statistic's estimate comes from."""

from typing import NamedTuple

import numpy as np

from streamtu.core.table import Table
from streamtu.core.units import split_points

STRETCHES = 32
_CLEAR = 6.0  # standard errors, which is far more than the best of all the spans reaches by chance


class EstimateAlongRows(NamedTuple):
    edges: np.ndarray  # of the stretches, as shares of the rows
    values: np.ndarray  # the mean of h over the subsets that meet each stretch. Their own mean is the estimate


def course(table: Table) -> EstimateAlongRows:
    cuts = split_points(len(table), min(len(table), STRETCHES))
    others = tuple(range(1, table.order))
    sums, weights = (
        np.add.reduceat(each.sum(others), cuts[:-1]) for each in (table.weights * table.terms, table.weights)
    )
    ends = np.append(0, table.sizes.cumsum())
    return EstimateAlongRows(ends[cuts] / ends[-1], sums / np.where(weights > 0, weights, np.inf))


def strongest_span(along: EstimateAlongRows) -> tuple[float, float] | None:
    """The shares of the rows between which the values are clearly more than twice the rest, if there is such a span."""
    values = along.values * np.sign(along.values.sum())
    count = len(along.values)
    if count < 8:
        return None
    starts, stops = (
        ends[np.subtract(*np.triu_indices(count + 1, 1)) > -count] for ends in np.triu_indices(count + 1, 1)
    )
    sums = np.append(0, values.cumsum())
    lengths = stops - starts
    inside = (sums[stops] - sums[starts]) / lengths
    outside = (sums[-1] - inside * lengths) / (count - lengths)
    explained = np.where(inside > 2 * np.abs(outside), (inside - outside) ** 2 * lengths * (count - lengths) / count, 0)
    best = int(explained.argmax())
    if explained[best] <= _CLEAR**2 * max(0.0, count * values.var() - explained[best]) / (count - 2):
        return None
    return float(along.edges[starts[best]]), float(along.edges[stops[best]])
