"""What the pilot sample shows of the order of the rows: whether it matters, why, and in which columns."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from streamtu.sketch.pilot import Pilot

MOST_LAG = 32


def _signs(pilot: Pilot) -> np.ndarray:
    """Each cell's side of its column's median, centred. Neither tails nor gaps can upset that."""
    values = np.nan_to_num(pilot.values.astype(float), nan=np.inf, posinf=np.inf, neginf=-np.inf)
    median = np.sort(values, axis=0)[len(values) // 2]
    signs = (values > median).astype(float) - (values < median)
    return signs - signs.mean(0)


def sorted_columns(pilot: Pilot) -> list[int]:
    """The columns of numbers that only rise or only fall, and of categories that each come in one stretch."""
    found = []
    for index, column in enumerate(pilot.source.columns):
        cells = pilot.values[:, index].astype(float)
        cells = cells[~np.isnan(cells)]
        rises, falls = np.sum(cells[1:] > cells[:-1]), np.sum(cells[1:] < cells[:-1])
        if column.kind == "number":
            found += [index] * (bool(rises) != bool(falls))
        elif 0 < rises + falls == len(np.unique(cells)) - 1 < len(cells) / 2:
            found.append(index)
    return found


def serial_columns(pilots: Sequence[Pilot]) -> list[str | int]:
    """The columns in which a row is related to one of the 32 before. Independent rows show any once in 1,000 times."""
    limit = -ndtri(0.001 / (2 * MOST_LAG * sum(len(pilot.source.columns) for pilot in pilots)))
    scores: dict[str | int, float] = {}
    for pilot in pilots:
        signs, largest = _signs(pilot), np.zeros(len(pilot.source.columns))
        floor = signs.var(0) ** 2
        for lag in range(1, min(MOST_LAG, len(signs) // 2) + 1):
            products = (signs[lag:] * signs[:-lag])[pilot.positions[lag:] - pilot.positions[:-lag] == lag]
            # The first guards against a rare value that happens to repeat, and the second against one that does not.
            variances = np.maximum(np.square(products).sum(0), len(products) * floor)
            largest = np.maximum(largest, np.abs(products.sum(0)) / np.sqrt(variances + 1e-12))
        for column, score in zip(pilot.source.columns, largest, strict=True):
            scores[column.name] = max(score, scores.get(column.name, 0))
    return sorted((name for name in scores if scores[name] > limit), key=lambda name: -scores[name])


def wander_cause(pilots: Sequence[Pilot]) -> tuple[str, list[str | int]]:
    """Why no length of run makes independent units, in words, and the columns that show it most."""
    shown = []
    for pilot in pilots:
        signs, edges = _signs(pilot), pilot.stretch_edges
        means = np.add.reduceat(signs, edges[:-1]) / np.diff(edges)[:, None]
        shares = means.var(0) / np.maximum(signs.var(0), 1e-12)  # of the variance that lies between stretches
        shown.append((shares.max(), pilot, shares))
    _, pilot, shares = max(shown, key=lambda each: each[0])
    for each in pilots:
        if ordered := sorted_columns(each):
            names = [each.source.columns[index].name for index in ordered]
            return f"{each.source.name} is sorted by {listed(names)}", names
    worst = [index for index in np.argsort(-shares, kind="stable") if shares[index] >= shares.max() / 2]
    names = [pilot.source.columns[index].name for index in worst]
    return f"{pilot.source.name} {_movement(pilot, worst[0])} in {listed(names)}", names


def _movement(pilot: Pilot, column: int) -> str:
    """Whether a line or a single step fits the column's course, if either does."""
    cells = pilot.values[:, column].astype(float)
    ranks, edges = np.sort(cells).searchsorted(cells).astype(float), pilot.stretch_edges
    course = np.add.reduceat(ranks - ranks.mean(), edges[:-1]) / np.diff(edges)
    places = np.arange(len(course))
    shapes = np.vstack([places, places > places[:-1, None]]).astype(float)
    shapes -= shapes.mean(1, keepdims=True)
    fits = (shapes @ course) ** 2 / (np.square(shapes).sum(1) * max(course @ course, 1e-12))
    return (
        "wanders" if fits.max() < 0.6 else "has a trend" if fits[0] >= 0.95 * fits.max() else "changes part-way through"
    )


def listed(names: Sequence[str | int]) -> str:
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"column{'s' * (len(names) > 1)} {', '.join(map(repr, names[:3]))}{more}"
