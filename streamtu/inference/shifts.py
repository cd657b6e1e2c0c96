"""Whether two series move together more than they do when one is shifted in time (Chwialkowski and Gretton, 2014).

Unrelated series can look related for as long as they last, if both follow one cycle. And a real relation is hard to
see in the levels of series that wander. The pilot's evenly spaced stretches settle both: each stretch of one side is
paired with a later stretch of the other.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, stdtrit

from streamtu.inference.laws import PILOT_LEVEL, rotation_pvalue


@dataclass(frozen=True)
class Shifts:
    coincidence: float  # a lower bound on the mean of θ̂ between the shifted series
    local_pvalue: float  # of the relation within stretches

    def pvalue(self, estimate: float) -> float:
        """The chance of this estimate by coincidence. Of all laws with that mean, χ²₁ has the heaviest tail."""
        return float(chdtrc(1, max(estimate, 0) / self.coincidence))


def compare_shifts(first: np.ndarray, second: np.ndarray) -> Shifts:
    """From each side's kernel between the pilot's rows, as (stretch, row, stretch, row)."""
    stretches = len(first)
    places = range(stretches)

    # θ̂ at each shift, from pairs of rows in different stretches, so that brief dependence adds nothing.
    between = _by_stretch(*(_centred(kernel, (0, 1), (2, 3)) for kernel in (first, second)))
    apart = ~np.eye(stretches, dtype=bool)
    estimates = np.array([_paired(between, shift, shift)[apart].mean() for shift in places[1:]])
    error = estimates.std(ddof=1) / math.sqrt(len(estimates))
    coincidence = estimates.mean() + stdtrit(len(estimates) - 1, PILOT_LEVEL) * error

    # The mean covariance within a stretch, at shift 0, is tested as one more draw beside those at the other shifts.
    within = _by_stretch(*(_centred(kernel, (1,), (3,)) for kernel in (first, second)))
    products = np.array([[_paired(within, one, other).mean() for other in places] for one in places])
    return Shifts(max(0.0, float(coincidence)), rotation_pvalue(products))


def _centred(kernel: np.ndarray, *axes: tuple[int, ...]) -> np.ndarray:
    for each in axes:
        kernel = kernel - kernel.mean(each, keepdims=True)
    return kernel


def _by_stretch(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[a, b, c, d]: the mean product of the first kernel between stretches a and b, and the second between c and d."""
    return np.tensordot(first, second, ((1, 3), (1, 3))) / first.shape[1] ** 2


def _paired(products: np.ndarray, row_shift: int, column_shift: int) -> np.ndarray:
    """[a, b]: the entry for the second side's stretches a + `row_shift` and b + `column_shift`, round the circle."""
    count = len(products)
    a, b = np.indices((count, count), sparse=True)
    return products[a, b, (a + row_shift) % count, (b + column_shift) % count]
