"""The model of long-run noise for a series of embeddings, of which only inner products are known.

The units' embeddings have cosine coefficients as numbers do, and the squared lengths of those are the periodogram.
Each function takes the inner products of the coefficients, as (cosine, cosine).
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streamtu.inference.spectra import Spectrum, fit_spectrum

# A kernel saturates, so an embedding forgets faster than its rows do, and a sample that wanders looks steadier than it
# is. One that seems worth E independent units counts as E / (1 + (HIDDEN_UNITS / E)²). The form and the number are
# empirical: simulated random walks seem worth 7 to 16 units and are worth about 3, and from 50 units on little is lost.
HIDDEN_UNITS = 20
# So many of the lowest cosines stand for a sample's slowest movement. With fewer, no two samples could be told apart.
FEWEST_DRAWS = 4
# After n steps, a random walk's mean has the variance n / 3, and its first cosine's part in that has n / π².
WALK_RATIO = math.pi**2 / 3


def fit_embeddings(samples: Sequence[np.ndarray], rows: np.ndarray) -> tuple[Spectrum, np.ndarray]:
    """The spectrum of each sample's embedding, and its effective dimension."""
    periodogram = np.maximum(np.stack([np.diagonal(products) for products in samples], axis=1), 0)
    dimensions = np.array([effective_dimension(products) for products in samples])
    spectrum = fit_spectrum(periodogram, rows, dimensions)
    if not spectrum.correlated.any():
        return spectrum, dimensions

    # One slow direction can hide among many fast ones, so the first principal component is also fitted alone, and its
    # share of the variance gets its own inflation.
    components = [principal_component(products) for products in samples]
    alone = fit_spectrum(np.square(components).T, rows)
    shares = [
        component @ products @ component / (np.trace(products) or 1)
        for component, products in zip(components, samples, strict=True)
    ]
    excess = np.where(spectrum.correlated, np.maximum(alone.inflation - spectrum.inflation, 0), 0)
    inflation = spectrum.inflation + np.clip(shares, 0, 1) * excess

    units = len(periodogram) + 1
    inflation *= 1 + np.square(HIDDEN_UNITS * np.maximum(inflation - 1, 0) / units)

    # Neither correction may make a series slower than a random walk with the same lowest cosines.
    as_walk = WALK_RATIO * periodogram[:FEWEST_DRAWS].max(0) / np.maximum(periodogram.mean(0), 1e-300)
    inflation = np.minimum(inflation, np.maximum(as_walk, spectrum.inflation))
    return replace(spectrum, inflation=inflation, at_zero=spectrum.at_zero * inflation / spectrum.inflation), dimensions


def principal_component(products: np.ndarray) -> np.ndarray:
    """By power iteration. It converges slowly only where no direction stands out, and then any will do."""
    products = products / (np.trace(products) or 1)  # its largest eigenvalue is then from 1 / 128 to 1
    vector = products[np.diagonal(products).argmax()]
    for _ in range(12):
        vector = products @ vector
    return vector / (math.sqrt(vector @ vector) or 1)


def effective_dimension(products: np.ndarray) -> float:
    """(Σλ)² / Σλ² for the covariance of independent vectors (Box, 1954), from the products of different ones."""
    products = products / (np.trace(products) or 1)
    own = np.diagonal(products) @ np.diagonal(products)
    return float(np.clip((1 - own) / max(np.vdot(products, products) - own, 1e-9), 1, len(products)))
