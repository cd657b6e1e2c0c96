"""A step at a given unit, judged by its likelihood ratio in the model of long-run noise.

Where rows are sticky, the two sides' means say little, and it is the step's sharp edge that tells it from drift.
"""

import numpy as np
from scipy.special import chdtrc

from streamtu.core.summary import Summary
from streamtu.core.units import USUAL_RUNS
from streamtu.inference.spectra import cosine_basis, fit_spectrum
from streamtu.inference.stretches import without

_FITTED = 2  # numbers that a step fits: its height and its place


def step_pvalues(summary: Summary, first: int) -> np.ndarray:
    """For each feature, of a step up or down at unit `first`. The units' means must be about normal."""
    length = -(-len(summary) // (USUAL_RUNS - 1))
    edges = np.unique([0, *range(first % length, len(summary), length), len(summary)])
    runs = summary.merged(edges)
    rows = float(runs.counts.sum())
    basis = cosine_basis(len(runs))[1:]
    coefficients = basis @ (runs.sums / runs.counts[:, None])
    direction = basis @ (edges[:-1, None] >= first)
    direction /= np.linalg.norm(direction)

    whole = np.square(coefficients)
    rest = np.square(without(direction, coefficients)) + 1e-24 * whole.mean(0)
    # As for a stretch, it must gain both with the best bandwidth and with all the cosines.
    gain = (fit_spectrum(rest, rows).evidence - fit_spectrum(whole, rows).evidence).min(0)
    return chdtrc(1, 2 * (1 - _FITTED / len(basis)) * np.maximum(gain, 0))
