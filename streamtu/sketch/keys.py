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


def is_named_like_a_key(name: str | int) -> bool:
    return _KEY_NAME.search(str(name)) is not None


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
        distinct = [len(np.unique(each)) for each in cells]
        if (labels[np.isfinite(labels)] % 1).any() or min(distinct) < FEWEST_KEYS or distinct[0] == len(cells[0]):
            continue
        if is_named_like_a_key(column.name) or (len(pilots) == 2 and _has_own_effects(pilots, index, labels)):
            found.append(column.name)
    return found


def _has_own_effects(pilots: Sequence[Pilot], key: int, labels: np.ndarray) -> bool:
    """Whether rows with one label are alike in another column, and under half as alike across the samples.

    Likeness is the mean product of signs, over pairs of rows in different stretches, since neighbours may be alike for
    other reasons. It is tested across the labels, each of which counts once.
    """
    sums: list[np.ndarray] = []  # by (label, stretch, column)
    counts: list[np.ndarray] = []
    for pilot in pilots:
        rows = pilot.equal_stretches()
        signs = np.delete(median_signs(pilot.values[:, :MOST_COLUMNS]), key, axis=1)[rows]
        cells = labels.searchsorted(pilot.values[rows, key].astype(float)), np.arange(len(rows))[:, None]
        sums.append(np.zeros((len(labels), len(rows), signs.shape[2])))
        counts.append(np.zeros((len(labels), len(rows), 1)))
        np.add.at(sums[-1], cells, signs)
        np.add.at(counts[-1], cells, 1)
    likeness = _mean_products(*([each.sum(1) ** 2 - (each**2).sum(1) for each in part] for part in (sums, counts)))
    if min(np.count_nonzero(np.count_nonzero(each, axis=1) > 1) for each in counts) < FEWEST_KEYS:
        return False
    x, y, x_counts, y_counts = (each.sum(1) for each in (*sums, *counts))
    across = _mean_products([x * y], [x_counts * y_counts])
    # Close values of a measurement are as alike as equal ones.
    adjacent = _mean_products(*([each[1:] * each[:-1] for each in part] for part in ((x, y), (x_counts, y_counts))))
    explained = np.maximum(*(each.sum(0) / max(1, len(each)) for each in (across, adjacent))).clip(0)
    error = likeness.std(0) / np.sqrt(len(likeness))
    return bool((likeness.mean(0) - 2 * explained > 4 * error + 0.02).any())


def _mean_products(products: list[np.ndarray], pairs: list[np.ndarray]) -> np.ndarray:
    """The mean product of signs for each label that has any pairs. The lists are by sample."""
    counts = np.sum(pairs, axis=0)
    some = np.flatnonzero(counts)
    return np.sum(products, axis=0)[some] / counts[some]
