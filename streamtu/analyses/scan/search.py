"""Seeded binary segmentation of a sample's units, in which `compare`'s own test decides on each cut.

The best proposal of all the windows is tested first. One that passes splits every window that holds it, and the search
ends when no proposal is left. Alpha is shared equally among all the places that could have been proposed.
"""

import math
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np

from streamtu.core.contrasts import GAP_BINS, total
from streamtu.core.summary import Summary
from streamtu.inference.contrasts import Evidence
from streamtu.inference.cusum import SHORTEST_WINDOW, Courses, Proposal, places_tried, seeded_windows
from streamtu.inference.held_out import Reduction, held_out_evidence
from streamtu.inference.independent_rows import independent_pvalues
from streamtu.inference.laws import SMALLEST_P
from streamtu.inference.steps import step_pvalues
from streamtu.sketch.views import Sketch

# A slow column crosses from one bin to the next in a clean step. Over this many bins, it shows as the drift that it is.
FEWEST_BINS = 8
_SLACK = 2.0  # by which a normal tail's exponent falls short of its −log p, at the levels that matter here


@dataclass
class Cut:
    """A change lies at an edge between units, or in the units from `low` up to `high`."""

    low: int
    high: int
    contrast: int  # that showed it
    pvalue: float  # adjusted for the contrasts and the places


class Search:
    def __init__(self, sketch: Sketch, is_fitted: np.ndarray, reduction: Reduction, alpha: float) -> None:
        self.sketch = sketch
        self.is_fitted = is_fitted
        self.reduction = reduction
        self.alpha = alpha
        self.share = 1 / places_tried(len(reduction))
        self.courses = _courses(sketch, is_fitted, reduction)
        self.bins = _BinsInUse(sketch, reduction)
        is_number = sketch.contrasts.family < len(sketch.columns.numbers)
        self.is_level = is_number & np.isin(sketch.contrasts.kind, ("location", "mean"))
        self.cuts: list[Cut] = []

    @property
    def segments(self) -> list[tuple[int, int]]:
        """The units between the cuts."""
        starts = [0, *(cut.high for cut in self.cuts)]
        stops = [*(cut.low for cut in self.cuts), len(self.reduction)]
        return list(zip(starts, stops, strict=True))

    def run(self) -> list[Cut]:
        proposals: dict[tuple[int, int, str], Proposal | None] = {}
        while True:
            windows = self._windows()
            for start, stop, sought in windows - proposals.keys():
                proposals[start, stop, sought] = self._propose(start, stop, sought)
            waiting = [(proposal, window) for window in windows if (proposal := proposals[window])]
            for proposal, window in sorted(waiting, reverse=True):
                proposals[window] = None
                if self._accept(proposal):
                    break
            else:
                return self.cuts

    def evidence(self, before: np.ndarray, after: np.ndarray, tested: np.ndarray) -> Evidence:
        """Between two sets of units, adjusted for the contrasts and the places."""
        x = self.reduction.take(before)
        y = self.reduction.take(after)
        contrasts = self.sketch.contrasts
        return held_out_evidence(contrasts, self.is_fitted, x, y, tested=tested, share=self.share)

    def _windows(self) -> set[tuple[int, int, str]]:
        """Each segment is searched for a burst, and each window's part in it for a step in a level or in the rest."""
        windows = {(start, stop, "burst") for start, stop in self.segments}
        for (first, last), (start, stop) in product(seeded_windows(len(self.reduction)), self.segments):
            windows |= {(max(first, start), min(last, stop), sought) for sought in ("level", "other")}
        return {window for window in windows if window[1] - window[0] >= SHORTEST_WINDOW}

    def _propose(self, start: int, stop: int, sought: str) -> Proposal | None:
        least = -math.log(self.alpha * self.share) - _SLACK
        allowed = self.bins.allowed(start, stop)
        if sought == "burst":
            return self.courses.best_burst(start, stop, allowed, least)
        kinds = self.is_level if sought == "level" else ~self.is_level
        return self.courses.best_step(start, stop, allowed & kinds, least)

    def _pvalue(self, proposal: Proposal) -> float:
        """Adjusted for the contrasts and the places. It is 1 where it is plain that it exceeds alpha."""
        _, start, first, last, stop, contrast, effect = proposal
        own = self.sketch.contrasts.take(np.array([contrast]))
        share = self.share * float(own.share[0] / own.searched[0])
        sides = np.r_[start:first, last:stop], np.r_[first:last]

        # Rao and Scott's (1981) correction: the test of independent rows, on their effective number.
        units = self.reduction.held_out if self.is_fitted[contrast] else self.reduction.every
        totals = [total(Summary(units.counts[side] / effect, units.sums[side] / effect)) for side in sides]
        least = float(independent_pvalues(own, *totals)[0][0]) / share
        if least > self.alpha:
            return 1.0
        pvalue = float(self.evidence(*sides, np.arange(len(self.is_level)) == contrast).adjusted[contrast])
        if self.is_level[contrast] and last == stop:  # it may pass either of two tests, each with half of its share
            rows = self.courses.rows[start:stop, contrast]
            sums = self.courses.sums[start:stop, contrast]
            excess = sums - rows * self.courses.mean(contrast, start, stop)
            (by_edge,) = step_pvalues(Summary(units.counts[start:stop], excess[:, None]), first - start)
            pvalue = 2 * min(pvalue, float(by_edge) / share)
        return max(pvalue, least, SMALLEST_P)

    def _accept(self, proposal: Proposal) -> bool:
        _, _, first, last, stop, contrast, _ = proposal
        pvalue = self._pvalue(proposal)
        if pvalue > self.alpha:
            return False
        for edge in (first,) if last == stop else (first, last):
            if not self._widen(edge, contrast):
                self.cuts.append(Cut(edge, edge, contrast, pvalue))
                self.cuts.sort(key=lambda cut: cut.low)
        return True

    def _widen(self, edge: int, contrast: int) -> bool:
        """A change seldom falls between two units. One beside a cut whose level lies between is part of that change."""
        for cut, ((start, _), (_, stop)) in zip(self.cuts, pairwise(self.segments), strict=True):
            if edge not in (cut.low - 1, cut.high + 1):
                continue
            low = min(cut.low, edge)
            high = max(cut.high, edge)
            unit = low if edge < cut.low else high - 1
            before = self.courses.mean(contrast, start, low)
            after = self.courses.mean(contrast, high, stop)
            if min(before, after) <= self.courses.mean(contrast, unit, unit + 1) <= max(before, after):
                cut.low = low
                cut.high = high
                return True
        return False


def _courses(sketch: Sketch, is_fitted: np.ndarray, reduction: Reduction) -> Courses:
    contrasts = sketch.contrasts
    tables = []
    for summary in dict.fromkeys((reduction.every, reduction.held_out)):
        sums = contrasts.sums(summary.sums)
        squares = np.where(contrasts.squares >= 0, summary.sums[:, contrasts.squares], sums)
        is_score = ~contrasts.is_count & (contrasts.squares < 0)
        squares[:, is_score] = contrasts.take(is_score).sums(summary.sums, power=2)
        tables.append(np.stack([contrasts.rows(summary), sums, squares]))
    rows, sums, squares = np.where(is_fitted, tables[-1], tables[0])
    return Courses(rows, sums, squares, contrasts)


class _BinsInUse:
    """Tells where a column of numbers moves through too few bins for the sketch to see how it moves."""

    def __init__(self, sketch: Sketch, reduction: Reduction) -> None:
        self.sketch = sketch
        contrasts = sketch.contrasts
        is_value = np.zeros(sketch.features, bool)
        is_value[contrasts.features[contrasts.starts[contrasts.kind == "value"]]] = True
        lowest = []
        highest = []
        has_value = []
        for first, last in pairwise(sketch.offsets[: len(sketch.columns.numbers) + 1]):
            is_held = reduction.every.sums[:, first : last - GAP_BINS] > 0
            ranks = is_held.any(0).cumsum()
            lowest.append(np.where(is_held, ranks, np.inf).min(1))
            highest.append(np.where(is_held, ranks, 0).max(1))
            has_value.append((is_held & is_value[first : last - GAP_BINS]).any(1))
        shape = (-1, len(reduction))
        self.lowest, self.highest, self.has_value = (np.reshape(each, shape) for each in (lowest, highest, has_value))

    def allowed(self, start: int, stop: int) -> np.ndarray:
        """The contrasts that rest on no such column in these units. A repeated value is seen as it is."""
        contrasts = self.sketch.contrasts
        owners = self.sketch.columns.owners
        spanned = self.highest[:, start:stop].max(1) - self.lowest[:, start:stop].min(1) + 1
        is_narrow = (spanned > 0) & (spanned < np.minimum(FEWEST_BINS, self.highest.max(1)))
        unseen = owners[np.flatnonzero(is_narrow & ~self.has_value[:, start:stop].any(1))]
        if not len(unseen):
            return np.ones(len(contrasts), bool)
        is_own = np.isin(contrasts.view, ("columns", "pairs")) & ~np.isin(contrasts.columns, unseen).any(1)
        return is_own | (contrasts.kind == "missing")
