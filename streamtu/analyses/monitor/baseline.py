"""All that a monitor keeps of its reference, and what it says of a stretch of rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from streamtu.inference.effect import EffectScale
from streamtu.numerics.waves import FeatureMap
from streamtu.sketch.encoding import Encoding
from streamtu.sources.layouts import Layout

COLUMN_LEVEL = 0.05  # the chance of naming any column that did not change


@dataclass(frozen=True, eq=False)
class Limits:
    """Squared distances, for each window, at which the detector acts. An age is the logarithm of the blocks seen."""

    alarm: np.ndarray  # (ages, windows): a window beyond this shows a change
    calm: np.ndarray  # (ages, windows): a window within this looks like the reference
    chance: np.ndarray  # (ages, windows): no window ever strays this far from its own expectation


@dataclass(frozen=True, eq=False)
class Baseline:
    """The reference, summarised. Some features see a single column: they name columns, and raise no alarm."""

    layout: Layout
    encoding: Encoding
    features: FeatureMap
    rows: int
    mean: np.ndarray  # of each feature, in the integer units of the sums
    trace: float  # the long-run variance of the features, summed
    owners: np.ndarray  # the column that each feature sees alone, or −1
    column_noise: np.ndarray  # as `trace`, for the features of each column
    scale: EffectScale
    limits: Limits
    notes: tuple[str, ...]

    @cached_property
    def amplitudes(self) -> np.ndarray:
        return self.features.scaled(np.ones(1))

    def _share(self, rows: int) -> float:
        return 1 / rows + 1 / self.rows

    def excess(self, sums: np.ndarray, rows: int) -> float:
        """The squared distance of some rows' mean from the reference's, less the part that chance explains."""
        return float(np.square((sums / rows - self.mean) * self.amplitudes).sum()) - self.trace * self._share(rows)

    def effect(self, sums: np.ndarray, rows: int) -> float:
        return self.scale.effect(self.excess(sums, rows))

    def changed_columns(self, sums: np.ndarray, rows: int) -> tuple[str | int, ...]:
        """The columns whose own distribution differs in these rows, the most changed first."""
        squares, noise = (
            by_column(np.square(sums / rows - self.mean), self.owners),
            self.column_noise * self._share(rows),
        )
        # No sum of chi-squares has a heavier far tail than a single one with the same mean.
        changed = squares > noise * ndtri(COLUMN_LEVEL / 2 / len(squares)) ** 2
        return tuple(self.layout.columns[i].name for i in np.argsort(noise - squares, kind="stable") if changed[i])


def by_column(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The sum of a value over each column's own features."""
    return np.bincount(owners + 1, values)[1:]
