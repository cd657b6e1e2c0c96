"""Whether two samples that wander differ in the level of any one column.

A kernel saturates, so a column that moved by a hundred times its wander looks no stranger than one that moved by three.
And columns that wander hide a steady one that moved. Each column's own level shows both.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr

from streamtu.core.summary import Summary
from streamtu.core.units import split_points
from streamtu.inference.long_run import difference_pvalues, fit_noise


def level_pvalue(samples: Sequence[np.ndarray], units: Sequence[int]) -> float:
    """From two samples' finite numbers, in so many runs each, with Bonferroni's correction for the columns."""
    summaries = [
        Summary(np.ones(len(values)), values).merged(split_points(len(values), count))
        for values, count in zip(samples, units, strict=True)
    ]
    difference = summaries[0].mean - summaries[1].mean
    long_run = difference_pvalues(difference, *map(fit_noise, summaries))
    # No mean is steadier than that of independent rows, even if all its variation was set aside as a burst.
    error = np.concatenate(samples).std(0) * np.sqrt(1 / len(samples[0]) + 1 / len(samples[1]))
    independent = 2 * ndtr(-np.abs(difference) / np.where(error > 0, error, np.inf))
    return min(1.0, len(difference) * float(np.maximum(long_run, independent).min()))
