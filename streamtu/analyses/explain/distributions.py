"""One column's distribution in one sample, from its values or from its bins, and the picture of two of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamtu.analyses.exhibits import Histogram

_FAR = 1e300  # stands for infinity, so that differences stay finite
_BARS = 36


@dataclass(frozen=True, eq=False)
class Distribution:
    """A distribution function that is straight between its knots. It has none if every value is missing."""

    values: np.ndarray
    shares: np.ndarray
    rounds: bool = False  # whole numbers were spread over the unit around each

    @classmethod
    def of_values(cls, cells: np.ndarray) -> "Distribution":
        ordered = np.clip(np.sort(cells[~np.isnan(cells)]).astype(float), -_FAR, _FAR)
        return cls(ordered, np.linspace(0, 1, len(ordered)))

    @classmethod
    def of_bins(cls, cuts: np.ndarray, counts: np.ndarray, *, whole: bool) -> "Distribution":
        """Values lie evenly within a bin, and those beyond the outer cuts lie at them."""
        if not counts.any():
            return cls(np.zeros(0), np.zeros(0))
        knots = np.clip(np.concatenate([cuts[:1], cuts, cuts[-1:]]).astype(float), -_FAR, _FAR)
        shares = np.append(0, counts.cumsum()) / counts.sum()
        return cls(np.ceil(knots) - 0.5 if whole else knots, shares, whole)

    def quantiles(self, levels: Sequence[float]) -> np.ndarray:
        if not len(self.values):
            return np.full(len(levels), np.nan)
        found = np.interp(levels, self.shares, self.values)
        return np.rint(found) + 0.0 if self.rounds else found

    def median_and_spread(self) -> tuple[float, float]:
        low, middle, high = self.quantiles([0.25, 0.5, 0.75]).tolist()
        median, spread = (math.inf * value if abs(value) > _FAR / 1e6 else value for value in (middle, high - low))
        return median, spread

    def between(self, edges: np.ndarray) -> np.ndarray:
        """The share of the values between each edge and the next."""
        return np.diff(np.interp(edges, self.values, self.shares, 0, 1) if len(self.values) else 0 * edges)


def histogram(sides: Sequence[Distribution], *, whole: bool) -> Histogram | None:
    """Both distributions in even bars, over all but their farthest values. A tail that is far too long is cut more."""
    levels = (0.005, 0.025, 0.1, 0.9, 0.975, 0.995)
    ends = np.array([side.quantiles(levels) for side in sides if len(side.values)]).reshape(-1, len(levels))
    if not len(ends):
        return None
    lows, highs = ends.min(0)[:3], ends.max(0)[:2:-1]
    reach = 2 * (highs[-1] - lows[-1]) or np.inf
    low, high = float(lows[lows >= lows[-1] - reach][0]), float(highs[highs <= highs[-1] + reach][0])
    if max(-low, high) > _FAR / 1e6:
        return None
    if whole and max(-low, high) < 2**48:
        step = max(1, math.ceil((high - low) / _BARS))
        edges = np.arange(math.floor(low) - 0.5 - step, high + 2 * step, step)
    else:
        step_size = max((high - low) / _BARS, 1e-12 * max(-low, high)) or 1.0
        edges = low + step_size * (np.arange(_BARS + 4) - 1.5)
    return Histogram(edges, np.array([side.between(edges) for side in sides]))
