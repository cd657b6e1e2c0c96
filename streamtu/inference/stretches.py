"""A step or a burst: one stretch of units whose level differs from the rest. It is a change, and not noise."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from streamtu.inference.spectra import Spectrum, cosine_basis, fit_spectrum

# The gain in log posterior from which a stretch is set aside. The best of the 8,128 stretches of 128 units gains about
# log(8,128) = 9 by chance.
STRETCH_EVIDENCE = 10.0
_FITTED = 7  # numbers that a stretch fits: its level, its two ends, and the share inside of the four units beside them


@dataclass(frozen=True, eq=False)
class Stretches:
    """The best stretch of each of some series, which are along the last axis."""

    bounds: np.ndarray  # (series, 2): its first unit, and the one after its last
    direction: np.ndarray  # (cosines, series): its own cosine coefficients, scaled to length 1
    evidence: np.ndarray  # how much better the rest fits the model of noise than the whole does
    whole: Spectrum
    rest: Spectrum

    @property
    def set_aside(self) -> np.ndarray:
        return self.evidence > STRETCH_EVIDENCE


def find_stretches(means: np.ndarray, rows: float | np.ndarray) -> Stretches:
    """`means` is (units, series), and the units hold `rows` rows in all."""
    bounds = best_bounds(means)
    basis = cosine_basis(len(means))[1:]
    direction = basis @ _shares_inside(means, bounds)
    direction /= np.maximum(np.linalg.norm(direction, axis=0), 1e-300)
    coefficients = basis @ means
    remainder = coefficients - direction * (direction * coefficients).sum(0)
    whole = fit_spectrum(coefficients**2, rows)
    # Rounding is all that a stretch leaves of a series that is otherwise constant, and it must not look like a pattern.
    rest = fit_spectrum(remainder**2 + 1e-24 * (coefficients**2).mean(0), rows)
    # A stretch at one end can mimic a cycle's lowest cosines, and one sharp edge among many can mimic a step's highest.
    # So it must gain both with the best bandwidth and with all the cosines. The gain is from the cosines that are left.
    gain = (rest.evidence - whole.evidence).min(0)
    return Stretches(bounds, direction, gain * max(0, 1 - _FITTED / len(basis)), whole, rest)


@lru_cache(maxsize=16)
def _spans(units: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Every stretch that ends before the last unit, and one over its variance. The others are their complements."""
    starts, stops = np.triu_indices(units, 1)
    lengths = stops - starts
    return starts, stops, 1 / (lengths * (units - lengths))


def best_bounds(means: np.ndarray) -> np.ndarray:
    """The stretch of each series that differs most from the rest: Levin and Kline's (1985) epidemic change."""
    units = len(means)
    starts, stops, precisions = _spans(units)
    centred = (means - means.mean(0)).T
    totals = np.cumsum(centred, axis=1) - centred
    best = [np.argmax(np.square(total.take(stops) - total.take(starts)) * precisions) for total in totals]
    bounds = np.stack([starts[best], stops[best]], axis=1)
    # Of the two parts that a step makes, the shorter is the stretch.
    tails = (bounds[:, 0] == 0) & (2 * bounds[:, 1] >= units)
    bounds[tails] = np.stack([bounds[tails, 1], np.full(tails.sum(), units)], axis=1)
    return bounds


def _shares_inside(means: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """The share of each unit's rows that lie in the stretch. Its ends seldom fall between two units."""
    units = np.arange(len(means))[:, None]
    inside = (units >= bounds[:, 0]) & (units < bounds[:, 1])
    level_inside = (means * inside).sum(0) / inside.sum(0)
    level_outside = (means * ~inside).sum(0) / (~inside).sum(0)
    height = level_inside - level_outside
    shares = np.clip((means - level_outside) / np.where(height != 0, height, 1), 0, 1)
    crossings = inside[1:] != inside[:-1]
    beside_an_end = np.zeros_like(inside)
    beside_an_end[1:] |= crossings
    beside_an_end[:-1] |= crossings
    return np.where(beside_an_end, shares, inside)
