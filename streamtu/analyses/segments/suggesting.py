"""The label, pair of labels or range that best sets some rows apart. No p-value comes from here."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streamtu.sketch.columns import MOST_LEVELS

RANGE_CUTS = 32  # of a number, between which ranges are tried
FEWEST_ROWS = 10  # of each sample, inside a segment and outside it
PAIRED_LABELS = 4  # the best labels of so many categories are each tried with every other category
# What a second label must add to the squared score. The best of some hundreds adds about 2 log(hundreds) by chance.
PAIR_PENALTY = 12.0

Scorer = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Selector(NamedTuple):
    position: int  # of the column in the source
    low: float  # a label's code, or the start of a range
    high: float | None = None  # the end of a range, which it lacks


class Suggestion(NamedTuple):
    score: float  # squared
    conditions: tuple[Selector, ...]

    def holds(self, cells: np.ndarray) -> np.ndarray:
        inside = np.ones(len(cells), bool)
        for position, low, high in self.conditions:
            own = cells[:, position]
            inside &= own == low if high is None else (own >= low) & (own < high)
        return inside


def change_scores(inside: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """How much more the response rose inside than outside. Each is (rows or sums, sample, segments)."""
    rows, sums = np.stack([inside, whole - inside], axis=1)
    means = sums / np.maximum(rows, 1)
    excess = (means[0, 1] - means[0, 0]) - (means[1, 1] - means[1, 0])
    scores = np.maximum(excess, 0) ** 2 / (1 / np.maximum(rows, 1)).sum((0, 1))
    return np.where(rows.min((0, 1)) >= FEWEST_ROWS, scores, 0)


def size_scores(inside: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """How far the share of the rows that are inside moved. Of two parts that make the whole, the smaller is named."""
    pooled = inside[0].sum(0) / whole[0].sum()
    moves = inside[0, 1] / whole[0, 1] - inside[0, 0] / whole[0, 0]
    scores = moves**2 / (np.maximum(pooled * (1 - pooled), 1e-12) * (1 / whole[0]).sum())
    return np.where((inside[0].min(0) >= FEWEST_ROWS) & (pooled <= 0.5), scores, 0)


class Suggester:
    """For some rows, of which `sample` says whether each is X's or Y's. The response has a variance of 1."""

    def __init__(self, cells: np.ndarray, sample: np.ndarray, response: np.ndarray, scorer: Scorer) -> None:
        self.cells = cells
        self.sample = sample
        self.response = response
        self.scorer = scorer
        self.whole = self._tallies(np.zeros(len(cells), np.intp), 1, slice(None))

    def best(self, firsts: Sequence[int], seconds: Sequence[int], numbers: Sequence[int]) -> Suggestion:
        """A label of one of the `firsts`, alone or with one of the `seconds`, or else a range of a number."""
        labels = sorted((self._best_label(position, slice(None)) for position in firsts), reverse=True)
        found = [Suggestion(0.0, ()), *labels, *map(self._best_range, numbers)]
        for first in labels[:PAIRED_LABELS]:
            if not first.score:
                continue
            within = np.flatnonzero(first.holds(self.cells))
            for position in set(seconds) - {first.conditions[0].position}:
                second = self._best_label(position, within)
                found.append(Suggestion(second.score - PAIR_PENALTY, first.conditions + second.conditions))
        return max(found, key=lambda each: each.score)

    def _tallies(self, places: np.ndarray, count: int, within: np.ndarray | slice) -> np.ndarray:
        """(rows or sums, sample, places)."""
        keys = places + count * self.sample[within]
        tallies = [np.bincount(keys, weights, 2 * count) for weights in (None, self.response[within])]
        return np.reshape(tallies, (2, 2, count))

    def _best_label(self, position: int, within: np.ndarray | slice) -> Suggestion:
        codes, places, counts = np.unique(self.cells[within, position], return_inverse=True, return_counts=True)
        scores = self.scorer(self._tallies(places, len(codes), within), self.whole)
        scores[np.isnan(codes)] = 0
        scores[np.argsort(-counts, kind="stable")[MOST_LEVELS:]] = 0
        return Suggestion(float(scores.max()), (Selector(position, float(codes[scores.argmax()])),))

    def _best_range(self, position: int) -> Suggestion:
        within = np.flatnonzero(np.isfinite(self.cells[:, position]))
        values = self.cells[within, position]
        if not len(values):
            return Suggestion(0.0, ())
        quantiles = np.sort(values)[np.arange(1, RANGE_CUTS) * len(values) // RANGE_CUTS]
        cuts = np.unique(quantiles[quantiles > values.min()])
        tallies = self._tallies(cuts.searchsorted(values, "right"), len(cuts) + 1, within)
        running = np.pad(tallies.cumsum(2), ((0, 0), (0, 0), (1, 0)))
        starts, stops = np.triu_indices(len(cuts) + 2, 1)
        scores = self.scorer(running[..., stops] - running[..., starts], self.whole)
        scores[stops - starts > len(cuts)] = 0  # that is no range
        edges = [-np.inf, *cuts.tolist(), np.inf]
        best = scores.argmax()
        return Suggestion(float(scores[best]), (Selector(position, edges[starts[best]], edges[stops[best]]),))
