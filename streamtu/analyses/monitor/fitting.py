"""From a reference of any size to a `Baseline`, in one pass."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamtu.analyses.monitor.baseline import Baseline, Limits, by_column
from streamtu.analyses.monitor.calibration import run_length_limits
from streamtu.analyses.monitor.settings import FEWEST_REFERENCE_ROWS, Settings
from streamtu.analyses.monitor.thresholds import UNSEEN, Noise
from streamtu.analyses.monitor.windows import LENGTHS
from streamtu.core.errors import InputError
from streamtu.core.scheme import Scheme
from streamtu.core.table import Embeddings
from streamtu.core.units import Runs, split_points
from streamtu.engine.graph import reduce, single_threaded_blas
from streamtu.engine.options import Engine
from streamtu.inference.dependence import Units
from streamtu.inference.method import Request
from streamtu.numerics.loops import FIXED_POINT
from streamtu.numerics.waves import FeatureMap, Waves
from streamtu.sketch.encoding import Encoding
from streamtu.sketch.pilot import STRETCHES, stretch_rows, take_pilots
from streamtu.sources.base import Source
from streamtu.sources.layouts import open_reference
from streamtu.statistics.two_sample import ByFeatures, shift_scale

RUNS = 256
COLUMN_OCTAVES, COLUMN_TURNS = 3, 1 / 18  # a column's slowest wave is as long as the range of encoded values
CALM_SHARE = 0.25  # of the way from a window's usual distance to its limit
TRENDING = (
    "the reference trends or holds a change, so the limits are wide, and a trend that goes on will raise an alarm: "
    "a steadier or longer reference would serve better"
)


def fit(reference: Any, settings: Settings, columns: Sequence[str | int] | None, engine: Engine | None) -> Baseline:
    statistic, block_rows = settings.make_statistic(), settings.block_rows
    with open_reference(reference, columns) as (source, layout), single_threaded_blas():
        if source.rows < FEWEST_REFERENCE_ROWS:
            raise InputError(
                f"{source.name} has too few rows for a reference: {source.rows:,}, "
                f"where {FEWEST_REFERENCE_ROWS} are needed"
            )
        pilots = take_pilots([source])
        geometry = statistic.geometry(pilots)
        rows, _ = _some_rows(source, geometry.encoding, 4)
        joint = statistic.feature_map(geometry, np.random.default_rng([settings.seed, 0]))
        features, owners = _with_columns(joint, geometry.encoding, rows)
        scheme: Scheme = replace(statistic, features=joint.size).scheme([source], Request(1))  # type: ignore[type-var]
        scheme = replace(scheme, runs=Runs.over((source.rows,), 1, usual=RUNS))
        sums = reduce(ByFeatures(scheme, geometry, False, features).summarise, [source], scheme, engine or Engine())

        counts, totals = sums["rows 0"].values, sums["sums 0"].values
        mean = totals.sum(0) / source.rows
        deviations = totals - counts[:, None] * mean
        table = Embeddings(counts, features.scaled(deviations), np.zeros(len(counts)))
        fitted = Units.of_ordered_rows(table, 1, set_aside=False).noise
        inflation = fitted.inflation if fitted else 1.0
        runs = _whitened(deviations, counts, inflation)
        scaled, flat = features.scaled(runs), joint.flattened()
        # A row far from all others has features unrelated to their mean, once the 1 is added back to each cosine.
        jump = math.sqrt(joint.weights.sum() + np.square(features.scaled(mean) - features.norm / 2).sum())
        noise = Noise.fit(scaled @ scaled.T, source.rows, Waves(flat)(rows) * flat.amplitudes.astype(np.float32), jump)

        chance = alarm = noise.lifetime_limits(block_rows, settings.alpha)
        if settings.run_length is not None:
            rng = np.random.default_rng([settings.seed, 1])
            rows, stretch = _some_rows(source, geometry.encoding, 32 if len(source.columns) <= 128 else 4)
            alarm = run_length_limits(noise, joint, rows, stretch, block_rows, settings.run_length, rng)[None]
        scale = shift_scale(geometry, pilots)
    lengths = LENGTHS * float(block_rows)
    usual = noise.trace * (1 / lengths + 1 / source.rows)
    chance = chance / (1 + lengths / source.rows)  # the reference's own error is no part of this one
    tolerated = math.sqrt(scale.theta(settings.tolerance))  # it adds to a distance, by the triangle inequality
    alarm, calm = ((np.sqrt(limit) + tolerated) ** 2 for limit in (alarm, usual + CALM_SHARE * (alarm - usual)))
    unseen = UNSEEN * 2 * COLUMN_OCTAVES * FIXED_POINT**2 / source.rows
    return Baseline(
        layout=layout,
        encoding=geometry.encoding,
        features=features,
        rows=source.rows,
        mean=mean,
        trace=noise.trace,
        owners=owners,
        column_noise=by_column(np.square(runs).sum(0), owners) + unseen,
        scale=scale,
        limits=Limits(*(table.astype(np.float32) for table in (alarm, calm, chance))),
        notes=(*source.notes, *(f"left out {name!r}: {why}" for name, why in source.left_out))
        + (TRENDING,) * (inflation > 16),
    )


def _some_rows(source: Source, encoding: Encoding, pilots: int) -> tuple[np.ndarray, int]:
    """Encoded rows from across the reference, as many as that many pilots have, and the length of a stretch."""
    length = pilots * stretch_rows(len(source.columns))
    if source.rows <= STRETCHES * length:
        return encoding(source.read(0, source.rows), source, 0), source.rows
    starts = np.arange(STRETCHES) * (source.rows - length) // (STRETCHES - 1)
    values = source.stretches([(start, start + length) for start in starts.tolist()])
    return encoding(values, source, np.add.outer(starts, np.arange(length)).ravel()), length


def _with_columns(joint: FeatureMap, encoding: Encoding, rows: np.ndarray) -> tuple[FeatureMap, np.ndarray]:
    """The map with waves along each coordinate added, at no weight, and the column that each feature sees alone."""
    rungs, count = joint.weights.shape
    lookups = [np.full(lookup.points.shape[1], lookup.column) for lookup in encoding.lookups]
    columns = np.concatenate([encoding.numbers, encoding.gappy, *lookups])
    spreads = rows.std(0, dtype=float) if encoding.refusal else np.ones(len(columns))  # raw values have no set scale
    axes = np.diag(COLUMN_TURNS / np.where(spreads > 1e-12, spreads, 1))
    octaves = range(0, COLUMN_OCTAVES, rungs)
    frequencies = np.concatenate([joint.frequencies, *(axes * 2**octave for octave in octaves)], dtype=np.float32)
    owners = np.full((rungs, 2, len(frequencies)), -1)
    for index, octave in enumerate(octaves):
        owners[: COLUMN_OCTAVES - octave, :, count + index * len(columns) :][..., : len(columns)] = columns
    return FeatureMap(frequencies, np.pad(joint.weights, ((0, 0), (0, len(frequencies) - count)))), owners.ravel()


def _whitened(deviations: np.ndarray, counts: np.ndarray, inflation: float) -> np.ndarray:
    """A row for each independent run, such that their outer products add up to the long-run covariance."""
    length = 1 if inflation <= 1 else 8 * inflation
    starts = split_points(len(counts), max(16, round(len(counts) / length)))[:-1]
    return np.add.reduceat(deviations, starts) / np.sqrt(np.add.reduceat(counts, starts) * (len(starts) - 1))[:, None]
