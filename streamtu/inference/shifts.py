"""Whether two series move together more than they do when one is shifted in time (Chwialkowski and Gretton, 2014).

Unrelated series can look related for as long as they last, if both follow one cycle. And a real relation is hard to
see in the levels of series that wander. The pilot's evenly spaced stretches settle both: each stretch of one side is
paired with a later stretch of the other.
"""

import math
from dataclasses import dataclass

import numpy as np

from streamtu.inference.laws import PILOT_LEVEL, rotation_pvalue, student_pvalue


@dataclass(frozen=True)
class Shifts:
    coincidence: float  # the mean of θ̂ between the shifted series, if that is clearly above 0
    local_pvalue: float  # of the relation within stretches


def compare_shifts(first: np.ndarray, second: np.ndarray) -> Shifts:
    """From each side's kernel between the pilot's rows, as (stretch, row, stretch, row)."""
    stretches = len(first)
    places = range(stretches)

    # θ̂ at each shift, from pairs of rows in different stretches, so that brief dependence adds nothing. A pair that
    # the shift would part, by wrapping one stretch round to the start, is left out.
    between = _by_stretch(*(_centred(kernel, (0, 1), (2, 3)) for kernel in (first, second)))
    by_shift = []
    for shift in places[1:]:
        wrapped = np.arange(stretches) + shift >= stretches
        by_shift.append(_paired(between, shift, shift)[np.triu(wrapped[:, None] == wrapped, 1)])
    terms = np.concatenate(by_shift)  # they are uncorrelated, with mean 0, if either side soon forgets its past
    mean = float(terms.mean())
    is_clear = student_pvalue(mean, terms.std() / math.sqrt(len(terms)), len(terms) - 1, "greater") < PILOT_LEVEL

    # The mean covariance within a stretch, at shift 0, is tested as one more draw beside those at the other shifts.
    within = _by_stretch(*(_centred(kernel, (1,), (3,)) for kernel in (first, second)))
    products = np.array([[_paired(within, one, other).mean() for other in places] for one in places])
    return Shifts(mean if is_clear else 0.0, rotation_pvalue(products))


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
