"""Steps and bursts in a series of embeddings. `products` are those of its cosine coefficients."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamtu.inference.embeddings import fit_embeddings, principal_component
from streamtu.inference.stretches import STRETCH_EVIDENCE, find_stretches, is_one_sided

# Several stretches are taken out together only if they are bursts: at most this many, each within one part in so many
# of the sample. More than that are a difference even when they count as noise, and longer ones are regimes.
MOST_BURSTS = 8


@dataclass(frozen=True, eq=False)
class SetAside:
    """The step, or the bursts, of one sample."""

    units: tuple[int, int]  # of the strongest
    directions: np.ndarray  # (stretches, cosines): their own cosine coefficients, made orthonormal in turn
    evidence: float  # for the last

    def projection(self) -> np.ndarray:
        """The matrix that takes them out of the cosine coefficients."""
        return np.eye(self.directions.shape[1]) - self.directions.T @ self.directions

    def taken_from(self, products: np.ndarray) -> np.ndarray:
        """The inner products of the coefficients that are left, or zero where only rounding is."""
        rest = self.projection() @ products @ self.projection()
        return rest if np.trace(rest) > 1e-12 * np.trace(products) else 0 * rest


def find_set_asides(samples: Sequence[np.ndarray], rows: np.ndarray) -> list[SetAside | None]:
    """What to set aside in each sample, if anything.

    It is sought in the first principal component, which knows nothing of the units' order, and so holds a step only if
    the data does.
    """
    first = find_stretches(np.transpose([principal_component(products) for products in samples]), rows)
    found = [
        _search(products, rows[[index]]) if first.is_hopeful[index] else None for index, products in enumerate(samples)
    ]
    if len(samples) == 1 or not any(found):
        return found
    # A stretch is no difference if the other sample moves as much: that is then how this data behaves.
    rests = [each.taken_from(products) if each else products for each, products in zip(found, samples, strict=True)]
    white = np.array([np.trace(rest) / len(rest) for rest in rests])
    movement = np.maximum(fit_embeddings(samples, rows)[0].at_zero - white, 0)
    return [each if kept else None for each, kept in zip(found, is_one_sided(movement, movement[::-1]), strict=True)]


def _search(products: np.ndarray, rows: np.ndarray) -> SetAside | None:
    """Take out the best stretch of what is left, in turn, and keep all up to the last that stands out."""
    directions = np.zeros((0, len(products)))
    rest = products
    kept = None
    for count in range(MOST_BURSTS):
        best = find_stretches(principal_component(rest)[:, None], rows)
        start, stop = best.bounds[0].tolist()
        is_burst = MOST_BURSTS * (stop - start) <= len(products) + 1
        if not best.is_hopeful[0] or (count and not is_burst):
            break
        if not count:
            strongest = start, stop
        direction = best.direction[:, 0] - directions.T @ (directions @ best.direction[:, 0])
        direction /= np.linalg.norm(direction)
        directions = np.vstack([directions, direction])
        candidate = SetAside(strongest, directions, float(best.evidence[0]))
        size = direction @ rest @ direction
        rest = candidate.taken_from(products)
        if best.set_aside[0] and _stands_out(size, rest, rows):
            kept = candidate
        if not is_burst:
            break
    return kept


def _stands_out(size: float, rest: np.ndarray, rows: np.ndarray) -> bool:
    """Whether a stretch of this squared length is also large beside the noise of all the other directions.

    A kernel turns a smooth passage from one level to another into a step, and leaves the passage in those directions.
    The noise of steady units is shared among the dimensions, and that of slow ones gathers in few.
    """
    spectrum, dimensions = fit_embeddings([rest], rows)
    noise = spectrum.at_zero[0] / max(1, dimensions[0] / max(1, spectrum.inflation[0]))
    t_squared = size / max(noise, 1e-200)
    freedom = spectrum.freedom[0]
    return freedom / 2 * math.log1p(t_squared / freedom) > STRETCH_EVIDENCE  # the log likelihood ratio of a t-test
