"""What is usual for a contrast, learned from its own past periods.

Ordinary days differ far more than sampling explains, so the yardstick is the contrast's own history. It has four
signals: its level, its distance from the usual value at this place in a short and in a long cycle (the day and the
week), and its roughness, √|value − last value|. Each is smoothed exponentially over 1, 3, 9 and 27 periods.

A signal is unusual when it passes the most extreme value in its past by a gap. For normal noise, the gap brings the
limit to a Student's quantile, so a short history gets wide limits. For a cycle or a heavy tail, the record does the
work, and no law is assumed. `numerics/tracking.py` has the loops.
"""

import numpy as np

from streamtu.numerics import tracking
from streamtu.numerics.tracking import (
    CENTRE,
    HIGH,
    LEVEL,
    LONG_CYCLE,
    LOW,
    ROUGHNESS,
    SHORT_CYCLE,
    SPANS,
    Judgement,
    Rules,
    Tracks,
)

SIGNALS = 4
WIDER = 2.0  # a new normal whose deviation is this many times the old one has a scale of its own
TAIL_SCALE = 0.33  # standard deviations in which the tail of real periods falls by a factor of e
QUANTILE = 4.25  # for a contrast that is watched alone: with its dozen signals, an alarm in about 10,000 periods


def quantiles(shares: np.ndarray) -> np.ndarray:
    """The limit for each contrast, from its share of the false alarms. Real tails are nearer exponential."""
    return QUANTILE - TAIL_SCALE * np.log(shares)


def no_tracks(contrasts: int, places: int) -> Tracks:
    shape = (SIGNALS, len(SPANS), contrasts)
    extent = np.full((3, *shape), np.nan)
    extent[CENTRE] = 0
    return Tracks(
        smoothed=np.zeros(shape),
        seen=np.zeros((SIGNALS, contrasts)),
        extent=extent,
        deviation=np.zeros(shape),
        limits=np.full((3, *shape), np.nan),
        next_limits=np.full((3, *shape), np.nan),
        cycles=np.full((places, contrasts), np.nan),
        visits=np.zeros(places),
        previous=np.full(contrasts, np.nan),
    )


def forget(tracks: Tracks, chosen: np.ndarray) -> None:
    """Start afresh for the chosen contrasts."""
    for learned, blank in zip(tracks, no_tracks(1, len(tracks.visits)), strict=True):
        if learned is not tracks.visits:
            learned[..., chosen] = blank


def blank_judgement(tracks: Tracks) -> Judgement:
    return Judgement(np.empty_like(tracks.smoothed), np.empty_like(tracks.smoothed))


def widen_to_repeats(tracks: Tracks, signals: np.ndarray, peaks: np.ndarray, chosen: np.ndarray) -> None:
    """What has alarmed twice is a habit. Widen the records as far as both this period and an earlier alarm went.

    `peaks` is (2, 2, signals, spans, contrasts): the lowest and highest signals of earlier alarms, then of the
    standing one, which this updates.
    """
    earlier, standing = peaks
    signals = np.where(chosen, signals, np.nan)
    tracks.extent[LOW] = np.fmin(tracks.extent[LOW], np.maximum(signals, earlier[0]))
    tracks.extent[HIGH] = np.fmax(tracks.extent[HIGH], np.minimum(signals, earlier[1]))
    standing[0] = np.fmin(standing[0], signals)
    standing[1] = np.fmax(standing[1], signals)


def close_peaks(peaks: np.ndarray, chosen: np.ndarray) -> None:
    """Make the standing alarm an earlier one, for the chosen contrasts."""
    earlier, standing = peaks
    earlier[0] = np.where(chosen, np.fmin(earlier[0], standing[0]), earlier[0])
    earlier[1] = np.where(chosen, np.fmax(earlier[1], standing[1]), earlier[1])
    standing[..., chosen] = np.nan


def adopt(tracks: Tracks, rules: Rules, values: np.ndarray, places: np.ndarray, chosen: np.ndarray) -> None:
    """Take these periods as the new normal of the chosen contrasts.

    The cycles keep their shape and move to the new level. The periods are then learned, which widens the limits if
    the spread has grown. The level's records keep the old values too, since the change may be half of a long cycle.
    """
    step = _mean_of_known(values - tracks.extent[CENTRE, LEVEL, 0]) * chosen
    scatter = _mean_of_known(np.abs(values - tracks.extent[CENTRE, LEVEL, 0] - step))
    _rescale(tracks, scatter, chosen & (scatter > WIDER * tracks.deviation[LEVEL, 0]))
    tracks.extent[CENTRE, LEVEL] += step
    tracks.smoothed[LEVEL] = np.where(chosen, tracks.extent[CENTRE, LEVEL], tracks.smoothed[LEVEL])
    tracks.smoothed[SHORT_CYCLE : LONG_CYCLE + 1, :, chosen] = 0
    tracks.previous[chosen] = np.nan
    tracks.cycles[:] += _mean_of_known(values - tracks.cycles[places[:, 1]], otherwise=step) * chosen
    judgement = blank_judgement(tracks)
    errors = np.ones(len(chosen))
    band = np.empty((2, len(chosen)))
    for period, its_places in zip(values, places, strict=True):
        tracking.judge(tracks, rules, period, errors, its_places, judgement, band)
        tracking.learn(tracks, period, its_places, judgement.signals, chosen, chosen)
    for span in 2 * [*range(len(SPANS))]:  # twice, so that the new limits are in force at once
        tracking.set_limits(tracks, rules, span, chosen)


def _rescale(tracks: Tracks, scatter: np.ndarray, chosen: np.ndarray) -> None:
    """For contrasts that have become far more variable, so few periods are a poor guide: allow for more still."""
    deviation = WIDER * scatter[chosen] / np.sqrt(2 * np.array(SPANS)[:, None] - 1)
    tracks.deviation[..., chosen] = np.maximum(tracks.deviation[..., chosen], deviation)
    tracks.deviation[ROUGHNESS][:, chosen] = np.sqrt(deviation)
    tracks.cycles[:, chosen] = np.nan


def _mean_of_known(values: np.ndarray, otherwise: np.ndarray | float = 0.0) -> np.ndarray:
    known = np.count_nonzero(~np.isnan(values), axis=0)
    return np.where(known > 0, np.nansum(values, axis=0) / np.maximum(known, 1), otherwise)
