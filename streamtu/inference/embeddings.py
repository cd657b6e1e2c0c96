"""The model of long-run noise for a series of embeddings, of which only inner products are known.

The units' embeddings have cosine coefficients as numbers do, and the squared lengths of those are the periodogram.
Each function takes the inner products of the coefficients, as (cosine, cosine).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamtu.inference.spectra import Spectrum, fit_spectrum
from streamtu.inference.stretches import STRETCH_EVIDENCE, find_stretches

# A kernel saturates, so an embedding forgets faster than its rows do, and a sample that wanders looks steadier than it
# is. One that seems worth E independent units counts as E / (1 + (HIDDEN_UNITS / E)²). This was set on
# simulated random walks, which seem worth 7 to 16 units and are worth about 3.
HIDDEN_UNITS = 20
# So many of the lowest cosines stand for a sample's slowest movement. With fewer, no two samples could be told apart.
FEWEST_DRAWS = 4
# But no series is taken for slower than a random walk, whose mean varies this many times as much as its first cosine.
WALK_RATIO = math.pi**2 / 3


@dataclass(frozen=True, eq=False)
class Stretch:
    """A step or a burst that is set aside."""

    units: tuple[int, int]
    direction: np.ndarray  # its own cosine coefficients, scaled to length 1
    evidence: float

    def projection(self) -> np.ndarray:
        """The matrix that takes it out of the cosine coefficients."""
        return np.eye(len(self.direction)) - np.outer(self.direction, self.direction)

    def taken_from(self, products: np.ndarray) -> np.ndarray:
        """The inner products of the coefficients that are left, or zero where only rounding is."""
        rest = self.projection() @ products @ self.projection()
        return rest if np.trace(rest) > 1e-12 * np.trace(products) else 0 * rest


def fit_embeddings(samples: Sequence[np.ndarray], rows: np.ndarray) -> tuple[Spectrum, np.ndarray]:
    """The spectrum of each sample's embedding, and its effective dimension."""
    periodogram = np.maximum(np.stack([np.diagonal(products) for products in samples], axis=1), 0)
    dimensions = np.array([effective_dimension(products) for products in samples])
    spectrum = fit_spectrum(periodogram, rows, dimensions)
    if not spectrum.correlated.any():
        return spectrum, dimensions

    # One slow direction can hide among many fast ones, so the first principal component is also fitted alone.
    components = [principal_component(products) for products in samples]
    alone = fit_spectrum(np.square(components).T, rows)
    shares = [
        each @ products @ each / (np.trace(products) or 1) for each, products in zip(components, samples, strict=True)
    ]
    excess = np.where(spectrum.correlated, np.maximum(alone.inflation - spectrum.inflation, 0), 0)
    inflation = spectrum.inflation + np.clip(shares, 0, 1) * excess

    units = len(periodogram) + 1
    hidden = np.square(HIDDEN_UNITS * np.maximum(inflation - 1, 0) / units)
    inflation = inflation * (1 + hidden)
    slowest = WALK_RATIO * periodogram[:FEWEST_DRAWS].max(0) / np.maximum(periodogram.mean(0), 1e-300)
    inflation = np.minimum(inflation, np.maximum(slowest, spectrum.inflation))
    return replace(spectrum, inflation=inflation, at_zero=spectrum.at_zero * inflation / spectrum.inflation), dimensions


def find_embedded_stretches(samples: Sequence[np.ndarray], rows: np.ndarray) -> list[Stretch | None]:
    """The stretch to set aside in each sample, if there is one.

    It is sought in the first principal component, which knows nothing of the units' order, and so holds a step only if
    the data does.
    """
    found = find_stretches(np.transpose([principal_component(products) for products in samples]), rows)
    stretches: list[Stretch | None] = []
    for index, products in enumerate(samples):
        start, stop = found.bounds[index].tolist()
        stretch = Stretch((start, stop), found.direction[:, index], float(found.evidence[index]))
        stretches.append(stretch if found.set_aside[index] and _stands_out(stretch, products, rows[[index]]) else None)
    return stretches


def _stands_out(stretch: Stretch, products: np.ndarray, rows: np.ndarray) -> bool:
    """Whether the stretch is also large beside the noise of all the other directions.

    A kernel turns a smooth passage from one level to another into a step, and leaves the passage in those directions.
    The noise of steady units is shared among the dimensions, and that of slow ones gathers in few.
    """
    rest, dimensions = fit_embeddings([stretch.taken_from(products)], rows)
    noise = rest.at_zero[0] / max(1, dimensions[0] / max(1, rest.inflation[0]))
    t_squared = stretch.direction @ products @ stretch.direction / max(noise, 1e-200)
    freedom = rest.freedom[0]
    return freedom / 2 * math.log1p(t_squared / freedom) > STRETCH_EVIDENCE  # the log likelihood ratio of a t-test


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
