"""Pairs of columns whose rank correlation changed."""

from typing import NamedTuple

import numpy as np

from streamtu.analyses.explain.columns import Order, holm
from streamtu.analyses.explain.counting import Counts
from streamtu.core.two_sample_tables import FeatureTable

MOST_PAIRS = 10
_MOST_TESTED = 200


class Pair(NamedTuple):
    first: int
    second: int
    correlation: tuple[float, float]
    pvalue: float


def changed_pairs(counts: Counts, order: Order, level: float, least: float) -> list[Pair]:
    """The pairs that changed most, and by more than `least`, if they pass a test corrected for their number."""
    if not counts.products:
        return []
    rows, sides = np.stack(counts.rows, axis=1), [_Moments(products) for products in counts.products]
    first, second = np.triu_indices(len(counts.bins[0]), 1)
    before, after = (side.correlations[first, second] for side in sides)
    # Fisher's score for independent rows. A column that is constant in either sample has no correlation to compare.
    gaps = np.nan_to_num(np.abs(np.arctanh(0.999 * before) - np.arctanh(0.999 * after)))
    scores = gaps / np.sqrt((1 / rows.sum(0)).sum())
    scores[np.abs(after - before) <= least] = -np.inf
    scores[np.argsort(-scores, kind="stable")[_MOST_TESTED:]] = -np.inf
    scores[gaps <= gaps.max() / 4] = -np.inf  # slight beside the largest, or zero

    def pvalue(pair: int) -> float:
        sums = np.stack([side.run_sums(first[pair], second[pair]) for side in sides], axis=1)
        return order.test(FeatureTable(rows, sums[..., None], np.zeros(len(rows)), np.zeros(1)))[0]

    found = holm(scores, pvalue, level)
    return [
        Pair(int(first[pair]), int(second[pair]), (float(before[pair]), float(after[pair])), found[pair])
        for pair in sorted(found, key=lambda pair: -abs(after[pair] - before[pair]))[:MOST_PAIRS]
    ]


class _Moments:
    """One sample's moments of the rank scores."""

    def __init__(self, products: np.ndarray) -> None:
        self.products, whole = products, products.sum(0, dtype=float)
        whole /= whole[-1, -1]
        self.means = whole[-1]
        covariances = whole - np.outer(self.means, self.means)
        variances = np.diagonal(covariances)
        self.spreads = np.sqrt(np.where(variances > 1e-4 * np.diagonal(whole), variances, np.nan))  # past rounding
        self.correlations = np.clip(covariances / np.outer(self.spreads, self.spreads), -1, 1)

    def run_sums(self, a: int, b: int) -> np.ndarray:
        """Each run's sum of a quantity whose mean is the correlation, and varies as the correlation does."""
        r, rows = self.correlations[a, b], self.products[:, -1, -1].astype(float)
        return self._centred(a, b) - r / 2 * (self._centred(a, a) + self._centred(b, b)) + r * rows

    def _centred(self, a: int, b: int) -> np.ndarray:
        products, means = self.products, self.means
        shift = (
            means[a] * products[:, b, -1] + means[b] * products[:, a, -1] - means[a] * means[b] * products[:, -1, -1]
        )
        return (products[:, a, b] - shift) / (self.spreads[a] * self.spreads[b])
