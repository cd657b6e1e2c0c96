"""The bins of one column of numbers, chosen from the pilot without regard to which sample a row is from.

There are bins between quantiles, which halve in each tail, a bin for each repeated value and for zero, a ladder of
bins beyond the pilot's range, and one for each infinity.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

RESOLUTION = 0.01  # two values within this share of their column's spread count as the same value
FEWEST_REPEATS = 3  # in the pilot, for a value to have a bin of its own
_LARGEST = float(np.finfo(np.float32).max)


class Detail(NamedTuple):
    """How finely a column is cut."""

    body: int  # bins of equal mass
    thinning: int  # each tail bin holds this many times fewer rows than the one before
    values: int  # the most repeated values
    ladder: tuple[float, ...]  # cuts beyond each end of the pilot's range, in multiples of that range


FINE = Detail(body=32, thinning=2, values=28, ladder=(1, 8, 64, 1024))  # under 128 bins
COARSE = Detail(body=8, thinning=6, values=3, ladder=(8,))  # about 32 bins, for tables of many columns


class NumberBins(NamedTuple):
    cuts: np.ndarray  # float32, ascending. A value's bin is the number of cuts that it reaches
    is_value: np.ndarray  # of each bin: it holds one repeated value
    extremes: np.ndarray  # (bins, 2): the least and the greatest of the pilot's values in each, or NaN
    searched: float  # values that chance could have made as common as those with a bin, for each of those
    spread: float


def spread_of(ordered: np.ndarray) -> float:
    """The median distance from the median, among values that differ from it, as a normal standard deviation."""
    if not len(ordered):
        return 0.0
    distances = np.abs(ordered - ordered[len(ordered) // 2])
    distances = distances[distances > 0]
    return 1.48 * float(np.partition(distances, len(distances) // 2)[len(distances) // 2]) if len(distances) else 0.0


def differs_by_rounding(ordered: np.ndarray) -> bool:
    """Whether most of these values are one fraction, as float32, float64 or a decimal would store it."""
    median = ordered[len(ordered) // 2]
    reach = abs(median) * float(np.finfo(np.float32).eps)
    near = ordered[ordered.searchsorted(median - reach) : ordered.searchsorted(median + reach, "right")]
    spellings = 1 + int(np.count_nonzero(near[1:] != near[:-1]))
    return 2 * len(near) > len(ordered) and spellings <= 3 and bool((near != np.rint(near)).any())


def float32_frame(ordered: np.ndarray) -> tuple[float, float]:
    """An origin and a factor with which float32 resolves these finite values.

    They are 0 and 1 wherever that is enough, so that a value is the same however precisely it was stored.
    """
    if not len(ordered):
        return 0.0, 1.0
    median, spread = float(ordered[len(ordered) // 2]), spread_of(ordered)
    origin = 0.0
    if spread < abs(median) * 2.0**-13 and not differs_by_rounding(ordered):
        origin = median
    size = max(abs(median - origin), spread)
    if size == 0 or 1e-15 < size < 1e15:
        return origin, 1.0
    return origin, 2.0 ** -float(np.clip(np.frexp(size)[1], -1000, 1000))


@lru_cache(maxsize=64)
def quantile_levels(rows: int, detail: Detail) -> np.ndarray:
    tails = 1 / detail.body / float(detail.thinning) ** np.arange(1, 9)
    tails = tails[tails * rows >= 2]
    return np.concatenate([tails[::-1], np.arange(1, detail.body) / detail.body, 1 - tails])


def fit_number_bins(samples: Sequence[np.ndarray], detail: Detail, least_resolution: float = 0.0) -> NumberBins:
    """`samples` has each pilot's finite values in ascending order, as float64 that float32 can hold."""
    ordered = np.sort(np.concatenate(samples), kind="stable")
    if not len(ordered):
        ordered = np.zeros(1)
    # Samples that lie far apart have a large spread together, which must not blur the narrower one.
    spreads = [*map(spread_of, (*samples, ordered))]
    spread = min(filter(None, spreads), default=0.0)
    resolution = max(RESOLUTION * spread, least_resolution, abs(ordered[len(ordered) // 2]) * 2.0**-22, 1e-30)
    lasts = np.append((ordered[1:] != ordered[:-1]).nonzero()[0], len(ordered) - 1)
    values = ordered[lasts]
    counts = lasts - np.append(-1, lasts[:-1])
    gaps = values[1:] - values[:-1]

    windows, searched = _repeated_values(values, counts, resolution, detail.values)
    quantiles = ordered[(quantile_levels(len(ordered), detail) * len(ordered)).astype(int)]
    ends = _halfway(np.array([values[0] - 2 * resolution, values[-1] + 2 * resolution]), resolution)
    steps = np.multiply(detail.ladder, max(values[-1] - values[0], resolution / RESOLUTION))
    # A bin must not span the gap between two clusters.
    widest = (gaps > max(spread, 4 * resolution)).nonzero()[0]
    widest = widest[gaps[widest].argsort()[-2:]]
    between = [_cuts_after(quantiles, values, gaps, resolution), (values[widest] + values[widest + 1]) / 2]
    others = np.concatenate([*between, ends, ends[0] - steps, ends[1] + steps])
    inside = ((others[:, None] > windows[:, 0]) & (others[:, None] < windows[:, 1])).any(1)
    finite = np.clip(np.concatenate([others[~inside], windows.ravel()]), -_LARGEST, _LARGEST)
    cuts = np.unique(np.concatenate([finite, [-_LARGEST, np.inf]]).astype(np.float32))

    is_value = np.zeros(len(cuts) + 1, bool)
    is_value[cuts.searchsorted(windows[:, 0].astype(np.float32), "right")] = True
    bounds = np.concatenate([[0], values.searchsorted(cuts), [len(values)]])
    extremes = values.take(np.stack([bounds[:-1], bounds[1:] - 1], axis=1), mode="clip")
    extremes[bounds[:-1] == bounds[1:]] = np.nan
    return NumberBins(cuts, is_value, extremes, searched, spreads[-1])


def rivals(counts: np.ndarray, kept: np.ndarray) -> float:
    """For each of the `kept` counts, how many of all are within three standard errors of the least kept, or above."""
    if not len(kept):
        return 1.0
    least = float(kept.min())
    return max(1.0, np.count_nonzero(counts >= least - 3 * np.sqrt(least)) / len(kept))


def _halfway(points: np.ndarray, resolution: float) -> np.ndarray:
    """Nearby points that lie half-way between two round decimals, where rounding moves no row across."""
    step = 10.0 ** np.floor(np.log10(2 * resolution))
    return (np.floor(points / step) + 0.5) * step


def _cuts_after(quantiles: np.ndarray, values: np.ndarray, gaps: np.ndarray, resolution: float) -> np.ndarray:
    """A cut just above each quantile: in a gap between values if one is near, so as not to part two that are one."""
    wide = np.append((gaps > resolution).nonzero()[0], len(gaps))
    before = wide[values[wide].searchsorted(quantiles)]
    after = np.minimum(before + 1, len(values) - 1)
    is_near = values[before] - quantiles <= 2 * resolution
    cuts = np.where(is_near, (values[before] + values[after]) / 2, _halfway(quantiles, resolution))
    return cuts[~is_near | (after > before)]


def _repeated_values(values: np.ndarray, counts: np.ndarray, resolution: float, most: int) -> tuple[np.ndarray, float]:
    """The (from, to) of the bins of repeated values, which do not overlap, and the rivals of each."""
    chosen = np.flatnonzero(counts >= FEWEST_REPEATS)
    # A default or a cap stands above its neighbours, even where other values are commoner.
    neighbours = (counts.take(chosen - 1, mode="clip") + counts.take(chosen + 1, mode="clip")) / 2
    chosen = chosen[np.argsort(-(counts[chosen] ** 2 / np.minimum(neighbours, counts[chosen])), kind="stable")[:most]]
    windows: list[tuple[float, float]] = []
    # Zero is the commonest default, so it has a bin even if the pilot has none.
    for value, count in [*zip(values[chosen].tolist(), counts[chosen].tolist(), strict=True), (0.0, 0)]:
        low, high = _window(value, count, values, counts, resolution)
        if not any(low < other_high and other_low < high for other_low, other_high in windows):
            windows.append((low, high))
    searched = rivals(counts[counts > 1], counts[chosen])
    return np.array(windows), searched


def _window(value: float, count: int, values: np.ndarray, counts: np.ndarray, resolution: float) -> tuple[float, float]:
    """A spike in a smooth column gets a bin that keeps its neighbours out. Any other value gets the resolution."""
    near = slice(*values.searchsorted([value - 2 * resolution, value + 2 * resolution]))
    others = values[near] != value
    reach = max(resolution, abs(value) * 2.0**-22)
    if not others.any():
        return value - reach, value + reach
    if counts[near][others].max() >= max(2, count / 4):  # the repeats come of rounding
        low, high = _halfway(np.array([value - 2 * reach, value + 2 * reach]), resolution).tolist()
        return low, high
    reach = max(float(np.abs(values[near][others] - value).min()) / 2, abs(value) * 2.0**-22, 1e-37)
    return value - reach, value + reach
