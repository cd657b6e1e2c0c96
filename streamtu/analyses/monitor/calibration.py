"""Limits for a given mean number of rows between false alarms, found by running the detector on resampled rows."""

import math

import numpy as np

from streamtu.analyses.monitor.thresholds import Noise
from streamtu.analyses.monitor.windows import LENGTHS, STRIDES, History, slide
from streamtu.numerics.waves import FeatureMap, WaveSums

MARGIN = 1.4  # aim above the request, by more than the simulation's own error
STREAMS = 128
MOST_BLOCKS, MOST_WORK = 2**10, 2**24  # in one simulated stream; work is rows × features
MOST_BLOCK_ROWS = 2**11
_SURPRISES = np.arange(0.0, 30.0, 0.125)


def run_length_limits(
    noise: Noise,
    features: FeatureMap,
    rows: np.ndarray,
    stretch_rows: int,
    block_rows: int,
    run_length: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """A limit for each window. `rows` are encoded rows of the reference, in stretches of `stretch_rows`.

    Long windows are looked at less often, so each look takes more of the risk. A run length too long to simulate
    is reached from the longest that is not, because the rate of alarms falls as exp(−surprise).
    """
    target = MARGIN * run_length / block_rows
    blocks = math.ceil(min(target, MOST_BLOCKS, max(16, MOST_WORK / features.size / block_rows)))
    allowance = np.log(np.minimum(STRIDES, max(1, target / 8))) * 0.8

    def limits(surprise: np.ndarray, windows: slice = slice(None)) -> np.ndarray:
        return noise.limits(LENGTHS[windows] * float(block_rows), np.maximum(surprise - allowance[windows], 1))

    distances = _simulate(noise, features, rows, stretch_rows, block_rows, blocks, rng)
    table = limits(_SURPRISES[:, None], slice(distances.shape[2]))
    passed = np.zeros(distances.shape[:2], np.intp)  # how many of the surprises each block's windows pass
    for window, (column, seen) in enumerate(zip(table.T, np.nan_to_num(distances).transpose(2, 0, 1), strict=True)):
        due = np.s_[:, STRIDES[window] - 1 :: STRIDES[window]]
        passed[due] = np.maximum(passed[due], column.searchsorted(seen[due]))
    records = np.maximum.accumulate(passed, axis=1)
    quiet = np.bincount(records.ravel(), minlength=len(_SURPRISES) + 1).cumsum()[:-1]
    alarms = STREAMS - np.bincount(records[:, -1], minlength=len(_SURPRISES) + 1).cumsum()[:-1]
    lengths = np.log((quiet + alarms) / np.maximum(alarms, 1))
    reach = math.log(min(target, 4 * blocks))
    return limits(np.interp(reach, lengths, _SURPRISES) + math.log(target) - reach)


def _simulate(
    noise: Noise,
    features: FeatureMap,
    rows: np.ndarray,
    stretch_rows: int,
    block_rows: int,
    blocks: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Distances as (stream, block, window). Each stream has a reference of its own, which errs as the real one may."""
    length = min(stretch_rows, max(1, round(12 * (noise.burst - 1))))  # of the pieces that are drawn whole

    def draw(count: int, size: int) -> np.ndarray:
        starts = rng.integers(len(rows), size=(-(-count * size // length), 1))
        chosen = rows.take((starts + np.arange(length)).ravel()[: count * size], axis=0, mode="wrap")
        return features_by_run(features, chosen, size)

    mean, amplitudes = features_by_run(features, rows, len(rows))[0] / len(rows), features.scaled(np.ones(1))
    pieces = draw(512, length) - length * mean
    errors = rng.standard_normal((STREAMS, len(pieces))) @ pieces / math.sqrt(512 * length * noise.reference_rows)
    # Pieces lose the dependence across their ends, and any that outlasts them, which only the whole reference shows.
    spread = np.square(pieces * amplitudes).sum() / (512 * length)
    lost = max(1 + 1.5 * min(1, (noise.burst - 1) / length), noise.trace / noise.caution / max(spread, 1e-12))
    drawn = min(block_rows, MOST_BLOCK_ROWS)  # a longer block's mean has the same law, scaled down
    empty, unit = History.empty(features.size), math.sqrt(drawn * block_rows)
    amplitudes = amplitudes * math.sqrt(lost if length > 1 else 1) / unit
    return np.array([slide(empty, draw(blocks, drawn), mean * drawn + e * unit, amplitudes)[1] for e in errors])


def features_by_run(features: FeatureMap, rows: np.ndarray, size: int) -> np.ndarray:
    """The integer sums of each `size` rows."""
    sums = WaveSums(features, len(rows) // size)
    sums.add(rows, 0, np.arange(0, len(rows) + 1, size))
    return sums.totals()
