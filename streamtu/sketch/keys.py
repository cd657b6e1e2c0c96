"""Columns that look as if they say whose row it is. They only prompt advice, and move no p-value."""

import re
from collections.abc import Sequence

import numpy as np

from streamtu.sketch.ordering import median_signs
from streamtu.sketch.pilot import Pilot

FEWEST_KEYS = 10
MOST_COLUMNS = 64  # that are looked at, as keys or for their effects
_KEY_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|key|user|customer|account|session|device|patient|subject)s?$)|[a-z]I[Dd]$"
)


def key_columns(pilots: Sequence[Pilot]) -> list[str | int]:
    """The columns of many repeated labels that are named like a key, or whose rows are alike in one sample only.

    An ordinary category has the same effect in both samples. A user's rows share something that chance drew.
    """
    found = []
    for index, column in enumerate(pilots[0].source.columns[:MOST_COLUMNS]):
        first_cell = float(pilots[0].values[0, index])
        if first_cell % 1 > 0:  # the quick way past a measurement
            continue
        cells = [pilot.values[:, index].astype(float) for pilot in pilots]
        labels = np.unique(np.concatenate(cells))
        distinct = len(np.unique(cells[0]))
        if (labels[np.isfinite(labels)] % 1).any() or not FEWEST_KEYS <= distinct < len(cells[0]):
            continue
        if _KEY_NAME.search(str(column.name)) or (len(pilots) == 2 and _has_own_effects(pilots, index, labels)):
            found.append(column.name)
    return found


def _has_own_effects(pilots: Sequence[Pilot], key: int, labels: np.ndarray) -> bool:
    """Whether rows with one label are clearly alike in another column, and under half as alike across the samples."""
    sums, counts, squares = [], [], []
    for pilot in pilots:
        signs = np.delete(median_signs(pilot.values[:, :MOST_COLUMNS]), key, axis=1)
        places = labels.searchsorted(pilot.values[:, key].astype(float))
        sums.append(np.zeros((len(labels), signs.shape[1])))
        np.add.at(sums[-1], places, signs)
        counts.append(np.bincount(places, minlength=len(labels)))
        squares.append(np.square(signs).sum(0))
    pairs = sum(count @ (count - 1) for count in counts)
    within = sum(np.square(total).sum(0) - square for total, square in zip(sums, squares, strict=True)) / pairs
    across = (sums[0] * sums[1]).sum(0) / max(1, counts[0] @ counts[1])
    error = np.sqrt(2 / pairs)  # of a mean product of signs
    return bool((within - 2 * np.maximum(across, 0) > 0.02 + 6 * error).any())
