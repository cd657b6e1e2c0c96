"""How far a window's mean strays from the reference's by chance, and the limits that follow."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from streamtu.analyses.monitor.windows import LENGTHS, LEVELS, STRIDES
from streamtu.inference.laws import SMALLEST_P, Spectral

UNSEEN = 3.0  # a value that n rows lack may still occur at a rate of 3 / n: the 95% bound
DOUBT = 0.01  # the chance that the reference understates the spread by more than is allowed for
FARTHEST_ROWS = 32
HALF_ROWS, STEP_ROWS = 4096, 16
_SLOPES = 2.0 ** np.arange(-4, 5.1, 0.5)  # in units of the largest jump
_GENTLE_SLOPES = 2.0 ** np.arange(-28, -4, 0.5)


@dataclass(frozen=True, eq=False)
class Noise:
    """The law of ‖window mean − reference mean‖² while nothing changes.

    In a long window it is (1/rows + 1/reference rows) Σ λ_i Z_i². In a short one, a few far-out rows outweigh that, so
    Chernoff's bound along the worst direction takes over, from the rows' own cumulant generating function.
    """

    reference_rows: int
    eigenvalues: np.ndarray  # of the features' long-run covariance
    freedom: float  # of the estimate of their sum
    jump: float  # the farthest that one row can lie from the mean
    burst: float  # how many neighbouring rows act as one
    slopes: np.ndarray
    cumulants: np.ndarray  # at each slope

    @classmethod
    def fit(cls, gram: np.ndarray, reference_rows: int, rows: np.ndarray, jump: float) -> "Noise":
        """From the Gram matrix of independent runs, scaled to their long-run covariance, and some rows' features."""
        eigenvalues = np.maximum(np.linalg.eigvalsh(gram)[::-1], 0)
        rows = rows - rows.mean(0)
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=float))
        jump, trace, spread = max(jump, float(lengths.max())), eigenvalues.sum(), np.mean(lengths**2)
        varies = min(trace, spread) > 1e-12 * jump**2
        freedom = (len(gram) - 1) * (trace**2 / np.dot(eigenvalues, eigenvalues) if varies else 1)
        far = np.argsort(lengths)[-FARTHEST_ROWS:]
        along = (rows[far] @ rows.T) / np.maximum(lengths[far, None], 1e-6 * jump) / jump
        seen = np.array([np.mean(np.expm1(slope * along) - slope * along, axis=1).max() for slope in _SLOPES])
        cumulants = np.log1p(seen) + UNSEEN / len(rows) * (np.expm1(_SLOPES) - _SLOPES)
        cumulants = np.concatenate([cumulants[0] * (_GENTLE_SLOPES / _SLOPES[0]) ** 2, cumulants])
        slopes, burst = np.concatenate([_GENTLE_SLOPES, _SLOPES]) / jump, max(1, trace / spread) if varies else 1
        return cls(reference_rows, eigenvalues, float(freedom), jump, float(burst), slopes, cumulants)

    @property
    def trace(self) -> float:
        return float(self.eigenvalues.sum())

    @property
    def caution(self) -> float:
        """The factor by which the spread may exceed its estimate."""
        return float(self.freedom / chdtri(self.freedom, 1 - DOUBT))

    def limits(self, rows: np.ndarray, surprise: np.ndarray, caution: float = 1.0) -> np.ndarray:
        """The squared distance that a window of `rows` rows passes with a chance of exp(−surprise)."""
        rows, surprise = np.broadcast_arrays(rows.astype(float), surprise)
        spectrum = caution * self.eigenvalues
        spectrum[0] += UNSEEN * self.burst * self.jump**2 / self.reference_rows
        steady = _quantiles(spectrum, surprise)
        bounds = (rows[..., None] * self.cumulants + self.burst * surprise[..., None]) / self.slopes
        jumpy = self.trace + bounds.min(-1) ** 2 / rows
        return np.maximum(steady, jumpy) * (1 / rows + 1 / self.reference_rows)

    def lifetime_limits(self, block_rows: int, alpha: float) -> np.ndarray:
        """Limits by (age, window) that are ever passed with a chance of at most alpha.

        Age a is the blocks from 2**a to 2**(a + 1) − 1. Alpha is spent by rows, so that the size of a block matters
        little: 1 / (1 + rows / HALF_ROWS) of it is left after any number of them. An age's part is shared among its
        looks at a window, and a look that comes sooner than STEP_ROWS after the last gets that much less.
        """
        firsts = 2.0 ** np.arange(LEVELS + 1)
        spent = -np.diff(1 / (1 + (firsts - 1) * block_rows / HALF_ROWS)) / np.diff(firsts)
        shares = np.minimum(STRIDES * float(block_rows) / STEP_ROWS, 1)
        chances = np.outer(spent, shares / np.sum(shares / STRIDES))
        return self.limits(LENGTHS * float(block_rows), -np.log(chances) - math.log(alpha), self.caution)


def _quantiles(spectrum: np.ndarray, surprise: np.ndarray) -> np.ndarray:
    """The values that Σ λ_i Z_i² passes with a chance of exp(−surprise)."""
    grid = np.linspace(0, math.sqrt(surprise.max() + 1), 24) ** 2
    excess = 2 * np.sqrt(grid * np.dot(spectrum, spectrum)) + 2 * grid * spectrum[0]  # Laurent and Massart's bound
    law = Spectral(spectrum)
    return spectrum.sum() + np.interp(surprise, [-math.log(max(law.tail(x), SMALLEST_P)) for x in excess], excess)
