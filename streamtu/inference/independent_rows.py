"""Two-sided p-values for contrasts between samples of independent rows, given the two samples' rows together.

These are approximations to permutation tests that hold far into the tail, for rare events and lopsided samples.
"""

import numpy as np
from scipy.special import betainc, ndtr

from streamtu.core.contrasts import LARGEST_PRODUCT, Contrasts
from streamtu.core.summary import Summary

TESTABLE = 0.002  # a count that could not reach this p-value however it fell gets no share of alpha (Tarone, 1990)


def independent_pvalues(contrasts: Contrasts, x: Summary, y: Summary) -> tuple[np.ndarray, np.ndarray]:
    """Each contrast's p-value, and whether it could have been small. Both summaries have one unit."""
    pooled = Summary(x.counts + y.counts, x.sums + y.sums)
    x_rows, y_rows = contrasts.rows(x)[0], contrasts.rows(y)[0]
    x_sums, y_sums = contrasts.sums(x.sums[0]), contrasts.sums(y.sums[0])
    rows = np.maximum(x_rows + y_rows, 2)
    means = (x_sums + y_sums) / rows
    variances = contrasts.variances(pooled)
    smaller = np.minimum(x_rows, y_rows) / rows
    testable = (smaller > 0) & (variances > 1e-12 * means**2) & (variances > 0)
    minority = rows * np.minimum(means, 1 - means)
    testable &= ~contrasts.is_count | (minority * np.log(np.maximum(smaller, 1e-300)) <= np.log(TESTABLE))

    errors = np.sqrt(variances * x_rows * y_rows / (rows - 1))  # of either sample's sum
    scores = np.divide(np.abs(y_sums - y_rows * means), errors, out=np.zeros(len(rows)), where=testable)
    pvalues = 2 * ndtr(-scores)
    counts = np.flatnonzero((scores > 1) & contrasts.is_count)
    pvalues[counts] = count_pvalues(x_sums[counts], x_rows[counts], y_sums[counts], y_rows[counts])
    others = np.flatnonzero((scores > 1) & ~contrasts.is_count)
    reach = _reach(contrasts.take(others), pooled.sums[0], means[others], (variances * rows)[others])
    pvalues[others] = 2 * ndtr(-_bennett(scores[others], (1 - 2 * smaller[others]) * reach / errors[others]))
    return pvalues, testable


def count_pvalues(x_events: np.ndarray, x_rows: np.ndarray, y_events: np.ndarray, y_rows: np.ndarray) -> np.ndarray:
    """Fisher's test of 2 × 2 tables, with Lancaster's mid-p. The counts need not be whole.

    The hypergeometric law is replaced by the binomial one on the table's least margin, scaled to the same variance.
    """
    rows = x_rows + y_rows
    size = np.minimum(x_rows, y_rows)
    seen = np.where(y_rows <= x_rows, y_events, x_events)
    events = x_events + y_events
    seen = np.where(2 * events > rows, size - seen, seen)
    events = np.minimum(events, rows - events)
    trials = np.minimum(events, size)
    chance = np.maximum(events, size) / rows
    scale = 1 / (1 - trials / rows)

    is_low = seen < trials * chance
    hits = np.maximum(np.where(is_low, trials - seen, seen) * scale, 1e-9)
    misses = np.maximum(trials * scale - hits, 0)
    chance = np.where(is_low, 1 - chance, chance)
    at_least = betainc(hits, misses + 1, chance)
    beyond = np.where(misses > 1e-9, betainc(hits + 1, np.maximum(misses, 1e-9), chance), 0)
    return np.minimum(at_least + beyond, 1)


def _reach(contrasts: Contrasts, totals: np.ndarray, means: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """How far from the mean the rows lie that a tail is made of: (Σ d⁶ / Σ d²)^(1/4), or for a product its bound."""
    if not len(contrasts):
        return means
    distances = contrasts.weights - np.repeat(means, contrasts.terms)
    sixths = np.add.reduceat(totals[contrasts.features] * distances**6, contrasts.starts)
    return np.where(contrasts.squares >= 0, LARGEST_PRODUCT, np.abs(sixths / squares) ** 0.25)


def _bennett(scores: np.ndarray, skews: np.ndarray) -> np.ndarray:
    """The normal score with the same exponent as a Poisson law of this skew has there (Bennett, 1962)."""
    excess = np.maximum(scores * skews, 1e-4)
    return scores * np.sqrt(2 * ((1 + excess) * np.log1p(excess) - excess)) / excess
