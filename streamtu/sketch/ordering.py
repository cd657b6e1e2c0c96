"""What a pilot sample shows of the order of the rows: whether they depend on each other, how, and in which columns."""

import numpy as np
from scipy.special import fdtri, ndtri

from streamtu.inference.laws import PILOT_LEVEL
from streamtu.inference.stretches import best_bounds
from streamtu.sketch.pilot import STRETCHES, Pilot


def median_signs(values: np.ndarray) -> np.ndarray:
    """Each cell's side of its column's median, centred. Neither tails nor gaps can upset that."""
    values = np.where(np.isnan(values), np.inf, values)
    median = np.partition(values, len(values) // 2, axis=0)[len(values) // 2]
    signs = (values > median).astype(float) - (values < median)
    return signs - signs.mean(0)


def serial_columns(pilot: Pilot, lags: int) -> list[int]:
    """The columns in which a row is related to one of the `lags` rows before it, the clearest first."""
    signs = median_signs(pilot.values)
    scores = np.zeros(signs.shape[1])
    for lag in range(1, min(lags, len(signs) // 2) + 1):
        products = (signs[lag:] * signs[:-lag])[pilot.positions[lag:] - pilot.positions[:-lag] == lag]
        # The first guards against a rare value that happens to repeat, and the second against one that does not.
        variances = np.maximum(np.square(products).sum(0), len(products) * signs.var(0) ** 2)
        scores = np.maximum(scores, np.abs(products.sum(0)) / np.sqrt(variances + 1e-12))
    limit = -ndtri(PILOT_LEVEL / (2 * lags * len(scores)))
    return [int(column) for column in np.argsort(-scores, kind="stable") if scores[column] > limit]


def moving_columns(pilot: Pilot) -> list[int]:
    """The columns whose level differs most between the pilot's stretches, by a one-way analysis of variance."""
    signs = median_signs(pilot.values)[pilot.equal_stretches()]
    stretches, rows, columns = signs.shape
    between = signs.mean(1).var(0)
    within = signs.var(1).mean(0)
    limit = fdtri(stretches - 1, stretches * (rows - 1), 1 - PILOT_LEVEL / columns)
    clear = between / (stretches - 1) > limit * within / (stretches * (rows - 1))
    shares = np.where(clear, between / (between + within + 1e-12), 0)
    return [int(column) for column in np.argsort(-shares, kind="stable") if shares[column] > shares.max() / 2]


def is_sorted(pilot: Pilot, column: int) -> bool:
    """Whether numbers only rise or only fall, or categories each come in one stretch."""
    cells = pilot.values[:, column].astype(float)
    cells = cells[~np.isnan(cells)]
    rises = np.sum(cells[1:] > cells[:-1])
    falls = np.sum(cells[1:] < cells[:-1])
    if pilot.source.columns[column].kind == "number":
        return bool(rises) != bool(falls)
    return bool(0 < rises + falls == len(np.unique(cells)) - 1 < len(cells) / 2)


def movement(pilot: Pilot, column: int) -> str:
    """Which of "trend" and "step" explains most of a column's course, or else "wander"."""
    cells = pilot.values[:, column].astype(float)
    course = np.sort(cells).searchsorted(cells)[pilot.equal_stretches()].mean(1)
    places = np.arange(len(course))
    ((start, stop),) = best_bounds(course[:, None])
    trend, step = (np.corrcoef(course, shape)[0, 1] ** 2 for shape in (places, (start <= places) & (places < stop)))
    if max(trend, step) < 0.85:
        return "wander"
    return "trend" if trend > step else "step"


def order_is_from_sorting(pilots: list[Pilot]) -> Pilot | None:
    """For the two sides of a relation: the side that the rows were sorted by, if that is all their order means.

    Every column of that side that varies must be sorted. If it only cuts the rows into a few groups, the other side
    must hold steady within those, as a series does not beside a flag that is switched on part-way.
    """
    for side, other in (pilots, pilots[::-1]):
        varying = np.flatnonzero(median_signs(side.values).any(0)).tolist()
        if varying and all(is_sorted(side, column) for column in varying) and not _moves_in_groups(side, other):
            return side
    return None


def _moves_in_groups(side: Pilot, other: Pilot) -> bool:
    groups = np.append(0, np.cumsum(np.diff(np.nan_to_num(side.values), axis=0).any(1)))
    if groups[-1] >= STRETCHES:
        return False
    residuals = np.vstack([median_signs(other.values[groups == group]) for group in range(groups[-1] + 1)])
    return bool(moving_columns(Pilot(other.source, residuals, other.positions)))
