"""Each column's bins, chosen from both samples' pilots together.

Fine bins describe a column. They are joined into a few groups, which are counted for every run and tested.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamtu.numerics.histograms import BINS
from streamtu.sketch.encoding import COMMON
from streamtu.sketch.pilot import Pilot

GROUPS = 16  # the last is for missing values
_GROUP_EDGES = np.array([1e-9, 0.01, 0.04, 0.1, 0.2, 0.32, 0.44, 0.56, 0.68, 0.8, 0.9, 0.96, 0.99, 1 - 1e-9])
_EVEN = np.linspace(0, 1, BINS - 3)
_QUANTILES = 0.25 * _EVEN + 0.75 * np.sin(np.pi / 2 * _EVEN) ** 2  # closer in the tails, where values lie far apart
_OWN_GROUPS = 8  # for the commonest of many categories


@dataclass(frozen=True, eq=False)
class Categories:
    """A column's codes that have a text, in ascending order. Two places follow them: any other code, and missing."""

    codes: np.ndarray
    groups: np.ndarray  # of each place

    def places(self, cells: np.ndarray) -> np.ndarray:
        near = np.minimum(self.codes.searchsorted(cells), len(self.codes) - 1)
        return np.where(self.codes[near] == cells, near, len(self.codes) + np.isnan(cells))


@dataclass(frozen=True, eq=False)
class Bins:
    """One row for each column. A value's bin is the number of cuts that it reaches, and a category's is its group."""

    cuts: np.ndarray  # ascending, and then NaN
    groups: np.ndarray  # of each bin
    scores: np.ndarray  # each bin's rank in the pilots, from −1/2 to 1/2
    whole: np.ndarray  # whether the pilots hold only whole numbers
    categories: dict[int, Categories]


def fit_bins(pilots: Sequence[Pilot], labels: dict[int, dict[float, str]]) -> Bins:
    """`labels` has the texts of each category column, by its position."""
    # Values are compared in float32 if one sample holds no more, or else its 0.1 would differ from the other's.
    dtype = np.float32 if any(pilot.values.dtype == np.float32 for pilot in pilots) else np.float64
    count = len(pilots[0].source.columns)
    cuts, whole = np.full((count, BINS - 1), np.nan, dtype), np.zeros(count, bool)
    groups, scores = np.full((count, BINS), GROUPS - 1, np.uint8), np.zeros((count, BINS), np.float32)
    categories = {}
    for column in range(count):
        cells = np.concatenate([pilot.values[:, column] for pilot in pilots], dtype=float)
        if column in labels:
            each = categories[column] = _fit_categories(cells, labels[column])
            cells = each.groups[each.places(cells)]
        with np.errstate(over="ignore"):
            cells = np.sort(cells[~np.isnan(cells)].astype(dtype))
        own = np.arange(1, GROUPS - 1) if column in labels else _cuts(cells[np.isfinite(cells)])
        cuts[column, : len(own)], whole[column] = own, (cells == np.rint(cells)).all()
        below = np.concatenate([[0], cells.searchsorted(own), [len(cells)]]) / max(1, len(cells))
        ranks = (below[1:] + below[:-1]) / 2
        groups[column, : len(ranks)] = np.arange(len(ranks)) if column in labels else _GROUP_EDGES.searchsorted(ranks)
        scores[column, : len(ranks)] = ranks - 0.5
    return Bins(cuts, groups, scores, whole, categories)


def _cuts(ordered: np.ndarray) -> np.ndarray:
    """Cuts at quantiles. A value that many rows share gets a bin of its own, which ends at the next float."""
    if not len(ordered):
        return np.zeros(1)
    alone = np.unique(ordered)
    if len(alone) > (BINS - 2) // 2:
        picks = ordered[np.unique(np.rint(_QUANTILES * (len(ordered) - 1)).astype(int))]
        alone = np.append(picks[1:][picks[1:] == picks[:-1]], picks[-1])
    else:
        picks = alone
    with np.errstate(over="ignore", under="ignore"):
        return np.union1d(picks, np.nextafter(alone, np.inf))


def _fit_categories(cells: np.ndarray, labels: dict[float, str]) -> Categories:
    """A few categories each have a group. Of many, all but the commonest are grouped by their codes.

    To group by presence in the pilots would be biased: a small sample lies wholly in its pilot.
    """
    codes = np.sort([*labels] or [-1.0])  # no cell has that code
    if len(codes) < GROUPS - 1:
        return Categories(codes, np.append(np.arange(len(codes) + 1), np.nan))
    groups = np.append(_OWN_GROUPS + codes % (GROUPS - 1 - _OWN_GROUPS), [GROUPS - 2, np.nan])
    counts = np.bincount(Categories(codes, groups).places(cells), minlength=len(groups))[:-2]
    commonest = np.argsort(-counts, kind="stable")[:_OWN_GROUPS]
    common = commonest[counts[commonest] >= COMMON * len(cells)]
    groups[common] = np.arange(len(common))
    return Categories(codes, groups)
