"""Tail probabilities of the limit laws."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.polynomial import hermite_e
from scipy.special import ndtr, stdtr

SMALLEST_P = 1e-300  # a p-value is never exactly zero
PILOT_LEVEL = 0.001  # how often a check on the pilot sample finds an order in independent rows


def sided(upper: Callable[[float], float], lower: Callable[[float], float], value: float, alternative: str) -> float:
    """The p-value, from upper(x) = P(X ≥ x) and lower(x) = P(−X ≥ x). Two-sided, it is P(|X| ≥ |value|)."""
    if alternative == "two-sided":
        return min(1.0, upper(abs(value)) + lower(abs(value)))
    return upper(value) if alternative == "greater" else lower(-value)


def student_pvalue(value: float, error: float, freedom: float, alternative: str) -> float:
    """Student's test of a value against its standard error. With no error, any value but zero is certain."""

    def tail(x: float) -> float:
        return float(stdtr(freedom, -x / error)) if error > 0 else float(x <= 0)

    return sided(tail, tail, value, alternative)


@dataclass(frozen=True, eq=False)
class Spectral:
    """The law of Σ λ_i (Z_i² − 1) plus an independent normal term. The λ_i may have either sign."""

    eigenvalues: np.ndarray
    variance: float = 0.0

    def pvalue(self, value: float, alternative: str) -> float:
        return sided(self.tail, Spectral(-self.eigenvalues, self.variance).tail, value, alternative)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        squares = rng.standard_normal((count, len(self.eigenvalues))) ** 2
        return (squares - 1) @ self.eigenvalues + math.sqrt(self.variance) * rng.standard_normal(count)

    def tail(self, value: float) -> float:
        """P(X ≥ value), by Barndorff-Nielsen's saddlepoint formula: its relative error stays small far into a tail."""
        spread = math.sqrt(2 * np.dot(self.eigenvalues, self.eigenvalues) + self.variance)
        if spread == 0:
            return float(value <= 0)
        weights = 2 * self.eigenvalues / spread
        normal = self.variance / spread**2
        x = value / spread
        if abs(x) < 1e-3:  # the formula is 0 / 0 at the mean, and this is its limit
            return float(ndtr(-x - np.sum(weights**3) / 6))
        side = math.copysign(1, x)  # work in the upper tail of X or of −X
        weights = side * weights
        x = abs(x)
        low = 0.0
        high = 1 / max(weights.max(initial=0), 1e-12) * (1 - 1e-12)
        s = min(x, high / 2)
        for _ in range(200):  # Newton's method on K'(s) = x, kept inside a bracket
            ratios = weights / (1 - s * weights)
            excess = s * (np.dot(ratios, weights) / 2 + normal) - x
            curvature = np.dot(ratios, ratios) / 2 + normal
            if abs(excess) < 1e-10 * x or high - low < 1e-14 * high:
                break
            low, high = (low, s) if excess > 0 else (s, high)
            step = s - excess / curvature
            s = step if low < step < high else (low + high) / 2
        cumulant = -np.sum(np.log1p(-s * weights) + s * weights) / 2 + normal * s * s / 2
        root = math.sqrt(2 * (s * x - cumulant))
        return float(ndtr(-side * (root + math.log(s * math.sqrt(curvature) / root) / root)))


def rotation_pvalue(products: np.ndarray) -> float:
    """The chance that the first of some independent normal vectors is so long, given the inner products of all.

    Every rotation of the vectors is as likely as they are, whatever their covariance (Langsrud, 2005). So the first's
    squared length is u' products u for a uniform direction u. For numbers, this is Student's two-sided test.
    """
    excess = np.linalg.eigvalsh(products) - products[0, 0]
    if excess.max() <= 1e-14 * abs(products[0, 0]):  # no other direction is as long, unless all are alike
        return float(excess.min() >= -1e-14 * abs(products[0, 0])) or 1e-7 ** (len(products) - 1)
    return Spectral(excess).tail(-excess.sum())


def hermite_pvalue(value: float, order: int, alternative: str, window_share: float = 0.0) -> float:
    """The p-value under H_t(Z) or, with windows, under H_t(Z − B) + B^t, where B has variance `window_share`.

    An even H_t is large for a departure in either direction, so only its upper tail counts.
    """
    shifts = np.linspace(-8, 8, 129) if window_share else np.zeros(1)
    masses = np.exp(-(shifts**2) / 2)
    shifts = (shifts * math.sqrt(window_share)) ** order

    def tail(x: float) -> float:
        chances = [_hermite_above(x - shift, order, math.sqrt(1 - window_share)) for shift in shifts]
        return float(np.dot(masses, chances) / masses.sum())

    return sided(tail, tail, value, alternative if order % 2 else "greater")


def _hermite_above(level: float, order: int, spread: float) -> float:
    """P(H_t(spread Z) ≥ level): H_t is above the level right of the last root, and changes side at each root."""
    roots = hermite_e.hermeroots([-min(max(level, -1e100), 1e100), *[0] * (order - 1), 1])
    edges = [math.inf, *np.sort(roots[roots.imag == 0].real)[::-1] / spread, -math.inf]
    spans = zip(edges[1::2], edges[::2], strict=False)
    return float(sum(ndtr(-low) - ndtr(-high) if low > 0 else ndtr(high) - ndtr(low) for low, high in spans))
