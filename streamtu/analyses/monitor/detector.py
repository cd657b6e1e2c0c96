"""The detector, as pure steps from one state to the next. No way of cutting the stream changes any of them."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from streamtu.analyses.monitor.baseline import Baseline
from streamtu.analyses.monitor.windows import LENGTHS, History, slide
from streamtu.numerics.waves import WaveSums

STEP_CELLS = 2**18  # blocks × features in one step, which then stays in cache
TIMELINE_POINTS = 512


@dataclass(frozen=True)
class Event:
    """An alarm, a recovery, or the acceptance of a change as the new normal.

    `row` is the last row read at the time. The change began near `change_row`, in `changed_columns`, and `effect` is
    its size: it is as large as moving one column by that many standard deviations.
    """

    number: int  # counts a monitor's events from 1
    kind: Literal["alarm", "recovery", "acceptance"]
    row: int
    change_row: int
    effect: float
    changed_columns: tuple[str | int, ...]

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"changed_columns": list(self.changed_columns)}


class Change(NamedTuple):
    """A change that has been reported and has not ended. Blocks are those of the history."""

    row: int
    block: int
    total: np.ndarray  # of the history, at that block
    alarm_block: int
    alarm_total: np.ndarray
    span: int  # the blocks that it took to show


class Timeline(NamedTuple):
    """The highest score in each `width` blocks. A score is a window's distance over its limit, so 1 raises an alarm."""

    width: int
    scores: np.ndarray

    def extended(self, first_block: int, scores: np.ndarray) -> "Timeline":
        width, points = self.width, self.scores.copy()
        while first_block + len(scores) > width * TIMELINE_POINTS:
            width, points = 2 * width, np.pad(np.maximum(points[::2], points[1::2]), (0, len(points) // 2))
        np.maximum.at(points, np.arange(first_block, first_block + len(scores)) // width, scores)
        return Timeline(width, points)


@dataclass(frozen=True, eq=False)
class State:
    rows_seen: int
    blocks: int  # in the monitor's whole life, over which alpha is spent
    events: int
    alarms: int
    history: History  # since the start, or since the last change ended
    partial_rows: int  # of the block that is not yet full
    partial: np.ndarray
    change: Change | None
    scores: np.ndarray  # of each window, when it was last measured
    timeline: Timeline

    @property
    def score(self) -> float:
        return float(self.scores.max(initial=0))

    @classmethod
    def initial(cls, row: int, features: int) -> "State":
        timeline, partial = Timeline(1, np.zeros(TIMELINE_POINTS)), np.zeros(features, np.int64)
        return cls(row, 0, 0, 0, History.empty(features), 0, partial, None, np.zeros(0), timeline)


def advance(baseline: Baseline, block_rows: int, state: State, rows: np.ndarray) -> tuple[State, list[Event]]:
    """Take in encoded rows."""
    events: list[Event] = []
    step = max(1, STEP_CELLS // baseline.features.size) * block_rows
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        edges = np.concatenate(
            [[0], np.arange(block_rows - state.partial_rows, len(part) + 1, block_rows), [len(part)]]
        )
        waves = WaveSums(baseline.features, len(edges) - 1)
        waves.add(part, 0, edges)
        sums = waves.totals()
        sums[0] += state.partial
        rows_seen, partial_rows = state.rows_seen + len(part), (state.partial_rows + len(part)) % block_rows
        state = replace(state, rows_seen=state.rows_seen - state.partial_rows)
        while len(sums) > 1:
            before = state.blocks
            state, event = _until_event(baseline, block_rows, state, sums[:-1])
            sums = sums[state.blocks - before :]
            events += [event] if event else []
        state = replace(state, rows_seen=rows_seen, partial_rows=partial_rows, partial=sums[-1].copy())
    return state, events


def describe(baseline: Baseline, block_rows: int, state: State) -> tuple[float, tuple[str | int, ...]]:
    """The size and the columns of the standing change, from every full block since it began."""
    if state.change is None:
        return 0.0, ()
    sums, rows = state.history.total - state.change.total, (state.history.blocks - state.change.block) * block_rows
    return baseline.effect(sums, rows), baseline.changed_columns(sums, rows)


def record(baseline: Baseline, block_rows: int, state: State, kind: Any) -> tuple[State, Event]:
    """An event about the standing change."""
    assert state.change is not None
    event = Event(state.events + 1, kind, state.rows_seen - 1, state.change.row, *describe(baseline, block_rows, state))
    return replace(state, events=event.number, alarms=state.alarms + (kind == "alarm")), event


def restarted(state: State, features: int) -> State:
    """The state with the change and its rows forgotten."""
    return replace(state, history=History.empty(features), change=None, scores=np.zeros(0))


def _until_event(baseline: Baseline, block_rows: int, state: State, sums: np.ndarray) -> tuple[State, Event | None]:
    """Take in full blocks, up to the first that raises an alarm or ends a change."""
    change, limits = state.change, baseline.limits
    measure = (baseline.mean * block_rows, baseline.amplitudes / block_rows)
    anchor = change and (change.alarm_block, change.alarm_total)
    history, distances, since_alarm = slide(state.history, sums, *measure, anchor)
    counts = np.arange(1, len(sums) + 1)
    ages = np.frexp(state.blocks + counts)[1] - 1

    def at_each_block(table: np.ndarray) -> np.ndarray:
        return table[:, : distances.shape[1]].take(ages, axis=0, mode="clip")

    ratios = distances / at_each_block(limits.alarm)
    if change is None:
        acts = ratios > 1
    else:
        lengths, elapsed = LENGTHS[: distances.shape[1]], state.history.blocks - change.alarm_block + counts[:, None]
        # A calm window could be luck. It counts when it is clearly nearer the reference than the rows since the alarm
        # are, or when it holds most of those rows and is far longer than the change needed to show.
        nearer = np.sqrt(since_alarm)[:, None] - np.sqrt(distances) > np.sqrt(at_each_block(limits.chance))
        most = (lengths >= 4 * change.span) & (2 * lengths >= elapsed)
        acts = (distances < at_each_block(limits.calm)) & (lengths <= elapsed) & (lengths >= 2 * change.span)
        acts &= nearer | most
    acted = bool(acts.any())
    taken = int(acts.any(1).argmax()) + 1 if acted else len(sums)
    if taken < len(sums):
        history = slide(state.history, sums[:taken], *measure)[0]
    scores = _held(state.scores, np.sqrt(ratios[:taken]))
    state = replace(
        state,
        rows_seen=state.rows_seen + taken * block_rows,
        blocks=state.blocks + taken,
        history=history,
        scores=scores[-1],
        timeline=state.timeline.extended(state.blocks, scores.max(1)),
    )
    if not acted:
        return state, None
    if change is None:
        window = int(LENGTHS[np.nanargmax(ratios[taken - 1])])
        return record(
            baseline, block_rows, replace(state, change=_locate(baseline, block_rows, state, window)), "alarm"
        )
    state, event = record(baseline, block_rows, state, "recovery")
    return restarted(state, baseline.features.size), event


def _held(before: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Scores by (block, window), where a window that was not due keeps its last one."""
    table = np.zeros((len(scores) + 1, scores.shape[1]))
    table[0, : len(before)], table[1:] = before[: scores.shape[1]], scores
    latest = np.maximum.accumulate(np.arange(len(table))[:, None] * ~np.isnan(table))
    return np.take_along_axis(table, latest[1:], 0)


def _locate(baseline: Baseline, block_rows: int, state: State, window: int) -> Change:
    """The change starts at the remembered cut after which the rows differ most surely. `window` raised the alarm."""
    history, cuts = state.history, state.history.cuts()

    def evidence(blocks: int) -> float:
        rows = blocks * block_rows
        return baseline.excess(history.total - cuts[blocks], rows) / (1 / rows + 1 / baseline.rows)

    blocks = max(cuts, key=evidence)
    row, total = state.rows_seen - blocks * block_rows, history.total.copy()
    return Change(row, history.blocks - blocks, cuts[blocks].copy(), history.blocks, total, max(blocks, window))
