"""How large θ is: its confidence interval, its size in words, and the test against a tolerance."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from streamtu.core.table import Table, centred_variance
from streamtu.inference.nulls import shortfall

CONFIDENCE = 0.95


@dataclass(frozen=True, eq=False)
class EffectScale:
    """A rising curve from |θ|^power to the effect, which is straight between the points given and level after them."""

    wording: str  # with {} where the number goes
    power: float = 1.0
    sizes: tuple[float, ...] | np.ndarray = (0.0, 1e150)
    effects: tuple[float, ...] | np.ndarray = (0.0, 1e150)
    relative_error: float = 0.0  # the standard error of the curve, where it rests on the pilot sample

    def effect(self, theta: float) -> float:
        return float(np.interp(theta**self.power, self.sizes, self.effects)) if theta > 0 else 0.0

    def theta(self, effect: float) -> float:
        return float(np.interp(effect, self.effects, self.sizes)) ** (1 / self.power)


def spread_error(rows: int) -> float:
    """The relative standard error of a standard deviation that so many normal rows give."""
    return 1 / math.sqrt(2 * rows)


class Uncertainty:
    """The law of θ̂ − θ, for each candidate θ.

    Near the null, θ̂ is a skewed sum of chi-squares. Far from it, θ̂ is normal, with a variance that grows with θ.
    Matching three cumulants at each θ covers both, and all between. `inflation` multiplies the runs' covariance.
    """

    def __init__(self, table: Table, estimate: float, *, signed: bool, inflation: float = 1.0) -> None:
        self._estimate = estimate
        self._signed = signed
        self._freedom = max(1, len(table) - 1)
        inflation *= shortfall(table)
        self._variance = centred_variance(table.centred, table.weights) * inflation**table.order + table.next_variance()
        self._third = self._along = 0.0
        runs = len(table)
        shares = table.sizes / table.sizes.sum()
        if table.definite:
            form = inflation * table.weights * table.centred
            self._third = max(0.0, 8 * float(np.vdot(form @ form, form.T)))
            projections = table.terms @ shares
            length = projections @ shares
            if length > 0:  # the variance of the mean embedding along its own direction
                squares = np.square(shares * (projections - length)).sum()
                along = inflation * squares / length * runs / self._freedom
                # As far as that direction is noise, the true one may be the most variable of all.
                largest = self._third / (4 * self._variance) if self._variance else 0
                noise = min(1, max(0, 1 - table.run_estimate() / length))
                self._along = float(along + math.sqrt(noise) * max(0, largest - along))
        elif table.order > 1:  # the first-order term, which appears once the null is false
            others = tuple(range(1, table.order))
            means = (table.weights * table.terms).sum(others) / table.weights.sum(others)
            first = table.order**2 * np.square(shares * (means - means @ shares)).sum() * runs / self._freedom
            self._variance = max(self._variance, float(inflation * first))

    def _spread(self, theta: float) -> float:
        return math.sqrt(self._variance + 4 * theta * self._along)

    def _score(self, estimate: float, theta: float, error: float = 0.0) -> float:
        """The normal score of an estimate, by Wilson and Hilferty's cube root of the matched chi-square."""
        spread = math.hypot(self._spread(theta), error)
        if spread == 0:
            return math.copysign(math.inf, estimate - theta) if estimate != theta else 0.0
        z = (estimate - theta) / spread
        skew = min((self._third + 24 * theta * self._along**2) / spread / spread / spread, math.sqrt(8))
        return z if skew < 1e-6 else 6 / skew * (math.cbrt(1 + skew * z / 2) - 1) + skew / 6

    def interval(self) -> tuple[float, float]:
        """The values of θ that a two-sided test would not reject."""
        limit = float(stdtrit(self._freedom, (1 + CONFIDENCE) / 2))
        estimate = self._estimate
        if self._signed:
            return estimate - limit * self._spread(0), estimate + limit * self._spread(0)
        top = max(estimate, 0.0)
        far = top + 4 * limit * (self._spread(top) + 4 * limit * self._along)
        low = _crossing(lambda theta: self._score(estimate, theta) > limit, 0.0, top)
        return low, _crossing(lambda theta: self._score(top, theta) > -limit, top, far)

    def pvalue_beyond(self, theta: float, error: float, alternative: str) -> float:
        """The p-value of the hypothesis that θ is no farther from its null value than this, known to that error."""
        size = {"greater": self._estimate, "less": -self._estimate, "two-sided": abs(self._estimate)}[alternative]
        bounds = (theta, -theta) if alternative == "two-sided" else (theta,)
        return min(1.0, sum(float(stdtr(self._freedom, -self._score(size, bound, error))) for bound in bounds))


def _crossing(holds: Callable[[float], bool], low: float, high: float) -> float:
    """Where a condition stops holding, between two ends."""
    if not holds(low):
        return low
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return high
