"""A vector column, such as an embedding, as a few numbers for the columns view and a point for the cells view."""

from dataclasses import dataclass

import numpy as np

from streamtu.numerics.counting import round_vectors
from streamtu.sketch.axes import principal_axes
from streamtu.sketch.histograms import SCORE_STEPS

MOST_AXES = 64  # of the points. Further axes are mostly noise, to which cells would be overfitted
TESTED_AXES = 8
LENGTH_RESOLUTION = 2.0**-9  # half precision moves a length by less than this share of it
_LIMIT = 8.0 * SCORE_STEPS


@dataclass(frozen=True, eq=False)
class Vector:
    start: int  # the position of its first element among the source's columns
    centre: np.ndarray
    factor: float  # gives the elements a root mean square of SCORE_STEPS about the centre
    axes: np.ndarray  # (axes, elements)

    @property
    def channels(self) -> int:
        return 2 + min(TESTED_AXES, len(self.axes))

    def __call__(self, tile: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its numbers and its point, each with the rows last.

        The numbers are its length, its squared distance from the centre and its place on the first axes. They are NaN
        where any element is missing or infinite.
        """
        whole, lengths = _rounded(tile[:, self.start : self.start + len(self.centre)], self.centre, self.factor)
        points = self.axes @ whole.T
        distances = np.einsum("ij,ij->i", whole, whole, dtype=float)
        numbers = np.vstack([lengths * self.factor, distances, points[:TESTED_AXES]], dtype=np.float32)
        numbers[:, np.isnan(lengths)] = np.nan
        return numbers, np.rint(points)


def fit_vector(pilot: np.ndarray, start: int, stop: int, rng: np.random.Generator) -> Vector:
    cells = pilot[:, start:stop]
    cells = cells[np.isfinite(cells).all(1)]
    if not len(cells):
        cells = np.zeros((1, stop - start))
    centre = np.median(cells[:: -(-len(cells) // 512)], axis=0).astype(float)
    distances = np.linalg.norm(cells - centre, axis=1)
    # Rows that are all alike leave only their own size as a scale.
    radius = max(float(np.quantile(distances, 0.75)), LENGTH_RESOLUTION * float(np.linalg.norm(centre))) or 1.0
    factor = SCORE_STEPS * float(np.sqrt(stop - start)) / radius
    return Vector(start, centre, factor, principal_axes(_rounded(cells, centre, factor)[0].T, MOST_AXES, rng))


def _rounded(cells: np.ndarray, centre: np.ndarray, factor: float) -> tuple[np.ndarray, np.ndarray]:
    whole, lengths = np.empty(cells.shape, np.float32), np.empty(len(cells))
    round_vectors(np.ascontiguousarray(cells), centre, factor, _LIMIT, whole, lengths)
    return whole, lengths
