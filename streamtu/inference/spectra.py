"""The model of long-run noise: white noise plus an AR(1) part, fitted to the cosine periodogram of the units.

The variance of a mean of dependent rows is their spectrum at frequency zero, over their number. The units' cosine
coefficients are nearly independent and normal, with the spectrum for their variances (Müller and Watson, 2008), so
each candidate spectrum has a Whittle likelihood. The candidates that fit are averaged.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

# The AR(1) part's power at the lowest frequency, over the white part's. The last has no white part to speak of.
GAINS = (1, 4, 16, 64, 256, 1e6)
# Its correlation length doubles from half a unit to this many, which is twice the most units: a random walk, in effect.
LONGEST_LENGTH = 256
# Candidates whose log posterior is this far below the best are dropped: Occam's window (Madigan and Raftery, 1994).
# It is also the price of each octave that a candidate leaves unexplained. e³ is about 20.
WINDOW = 3.0
# The fewest cosines that a candidate may rest on.
FEWEST_COSINES = 7
# White noise is rows ** (1/2) times as likely beforehand as any other candidate, as in Schwarz's (1978) criterion.
# Past this many rows the odds stop growing, since long samples are no more often independent than short ones.
MOST_PRIOR_ROWS = 1000
# Units count as independent until some candidate's log likelihood is this far above that of white noise, as it is in
# about one independent sample in 20. Under 32 rows, which can hide any dependence, proportionally less is enough.
CORRELATION_EVIDENCE = 2.0


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A fit to the periodogram of each of some series, which are along the last axis."""

    at_zero: np.ndarray  # the long-run variance of a unit's mean
    freedom: np.ndarray  # of that estimate, as of a scaled chi-square
    inflation: np.ndarray  # `at_zero` over what it would be if the units were independent
    correlated: np.ndarray  # whether a likelihood-ratio test rejects white noise
    log_ratio: np.ndarray  # of the best candidate's likelihood to that of white noise
    fitted: np.ndarray  # (cosines, series): the best candidate's power
    bandwidth: np.ndarray  # how many of the lowest cosines the best candidate explains
    evidence: np.ndarray  # (2, series): the log posterior of the best candidate, and of the best that explains all


@lru_cache(maxsize=16)
def cosine_basis(units: int) -> np.ndarray:
    """The orthonormal DCT-II, as (cosine, unit). Cosine 0 is constant."""
    basis = np.cos(np.pi / units * np.outer(np.arange(units), np.arange(units) + 0.5))
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


@lru_cache(maxsize=16)
def candidate_shapes(units: int) -> np.ndarray:
    """The variance of each cosine's coefficient, up to a scale, as (shape, cosine). Shape 0 is white noise."""
    basis = cosine_basis(units)
    lags = np.abs(np.subtract.outer(np.arange(units), np.arange(units)))
    shapes = [np.ones(units)]
    for length in 2.0 ** np.arange(-1, math.log2(LONGEST_LENGTH) + 1):
        autoregressive = np.einsum("ku,ku->k", basis @ np.exp(-lags / length), basis)
        shapes += [1 + gain * autoregressive / autoregressive[1] for gain in GAINS]
    return np.array(shapes)


@lru_cache(maxsize=16)
def _bands(units: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bandwidths, and for each candidate, (bandwidth, shape): 1 / (its shape × its bandwidth), and Σ log shape."""
    bandwidths = [units - 1]
    while bandwidths[-1] // 2 >= FEWEST_COSINES:
        bandwidths.append(bandwidths[-1] // 2)
    widths = np.array(bandwidths)
    shapes = candidate_shapes(units)[:, 1:]
    inside = np.arange(units - 1) < widths[:, None, None]
    return widths, inside / shapes / widths[:, None, None], (inside * np.log(shapes)).sum(2)


def fit_spectrum(periodogram: np.ndarray, rows: float | np.ndarray, dimension: float | np.ndarray = 1.0) -> Spectrum:
    """Fit each column of `periodogram`, which holds the squared coefficients of the cosines from 1 on.

    A candidate is a shape and a bandwidth. Above its bandwidth each octave has a level of its own, so that a cycle,
    which says nothing of frequency zero, need not be explained. A series of vectors has the squared lengths for its
    periodogram, and counts as `dimension` independent series.
    """
    cosines, series = periodogram.shape
    shapes = candidate_shapes(cosines + 1)
    bandwidths, averaging, log_shapes = _bands(cosines + 1)
    unit = periodogram.mean(0)
    periodogram = periodogram / np.where(unit > 0, unit, 1) + 1e-30  # keeps the logarithms finite

    # Arrays are (bandwidth, shape, series). Each candidate's scale is at its maximum likelihood.
    scales = averaging @ periodogram
    deviance = log_shapes[..., None] + bandwidths[:, None, None] * np.log(scales)
    octave_sizes = -np.diff(bandwidths)[:, None]
    octave_means = np.add.reduceat(periodogram, bandwidths[:0:-1])[::-1] / octave_sizes
    deviance[1:] += np.cumsum(octave_sizes * np.log(octave_means), axis=0)[:, None]
    log_posterior = -dimension / 2 * deviance
    log_posterior -= WINDOW * np.arange(len(bandwidths))[:, None, None]
    log_ratio = log_posterior.max((0, 1)) - log_posterior[0, 0]
    log_posterior[:, 0] += np.log(np.minimum(rows, MOST_PRIOR_ROWS)) / 2

    best = log_posterior.max((0, 1))
    weights = np.exp(np.maximum(log_posterior - best, -2 * WINDOW)) * (log_posterior > best - WINDOW)
    weights /= weights.sum((0, 1))

    # Student's law is a normal whose precision is a scaled chi-square, so match the precision's first two moments.
    precisions = 1 / (scales * shapes[:, :1])
    mean = (weights * precisions).sum((0, 1))
    own_variance = 2 / (dimension * bandwidths[:, None, None])
    square = (weights * (precisions / mean) ** 2 * (1 + own_variance)).sum((0, 1))

    band, shape = np.divmod(log_posterior.reshape(-1, series).argmax(0), len(shapes))
    return Spectrum(
        at_zero=unit / mean,
        freedom=2 / (square - 1),
        inflation=np.where(unit > 0, 1 / mean, 1),
        correlated=(unit > 0) & (log_ratio > CORRELATION_EVIDENCE * np.minimum(rows / 32, 1)),
        log_ratio=log_ratio,
        fitted=unit * scales[band, shape, np.arange(series)] * shapes[shape, 1:].T,
        bandwidth=bandwidths[band],
        evidence=np.stack([best, log_posterior[0].max(0)]) - dimension / 2 * cosines * np.log(unit + 1e-300),
    )
