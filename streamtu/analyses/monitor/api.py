"""The monitor that Python programs use. It joins the sources, the detector's steps and the saved state."""

import os
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np

from streamtu.analyses.monitor import detector, storage
from streamtu.analyses.monitor.baseline import Baseline
from streamtu.analyses.monitor.detector import Event, State
from streamtu.analyses.monitor.settings import Settings
from streamtu.analyses.monitor.updates import Update
from streamtu.core.errors import InputError, check_count
from streamtu.sources.base import Source

EVENTS_KEPT = 100


class Monitor:
    """Watch a stream for rows that are no longer distributed as a reference is.

    After each block, the latest 1, 2, 3, 4, 6, 8, … blocks are compared with the reference. One change raises one
    alarm, and the status is then "changed" until the stream recovers or the change is accepted. The cost of a row is
    constant, the state grows as the logarithm of the rows, and how the stream is cut into updates never matters.

    Parameters
    ----------
    reference
        Rows that show what is normal: any sample that `u_test` takes. It is read once, in bounded memory. Its rows
        may resemble their neighbours, and it must be long enough to show the stream's usual ups and downs.
    statistic
        `MMD()` or `Energy()`.
    block_rows
        The rows from one look to the next. The default is 16, or fewer for a short `run_length`.
    alpha
        The most that the chance of any false alarm may be, over the stream's whole life.
    run_length
        Instead of `alpha`, the mean number of rows between false alarms. Changes are then found sooner.
    tolerance
        Alarm only at a change shown to be larger than moving one column by this many standard deviations.
    columns
        The names or indices of the columns to watch.
    first_row
        The number of the first row that `update` will get, as when the rows before it are the reference.
    rng
        A seed, a NumPy Generator, or None for a fresh seed.
    engine
        Where the reference is summarised.

    Examples
    --------
    >>> import numpy as np, streamtu as tu
    >>> reference, quiet, changed = np.random.default_rng(0).normal(size=(3, 2000, 4))
    >>> monitor = tu.Monitor(reference, tu.MMD())
    >>> monitor.update(quiet).alarm
    False
    >>> monitor.update(changed + [0, 0, 1, 0]).changed_columns
    [2]
    """

    settings: Settings
    baseline: Baseline
    state: State
    events: tuple[Event, ...]  # the latest hundred

    def __init__(
        self,
        reference: Any,
        statistic: Any,
        *,
        block_rows: int | None = None,
        alpha: float = 0.05,
        run_length: float | None = None,
        tolerance: float = 0.0,
        columns: Sequence[str | int] | None = None,
        first_row: int = 0,
        rng: Any = 0,
        engine: Any = None,
    ) -> None:
        check_count("first_row", first_row, 0)
        self.settings = Settings.checked(statistic, block_rows, alpha, run_length, tolerance, rng)
        self.baseline = self._fit(reference, columns, engine)
        self.state, self.events = State.initial(int(first_row), self.baseline.features.size), ()

    def _fit(self, reference: Any, columns: Sequence[str | int] | None, engine: Any) -> Baseline:
        from streamtu.analyses.monitor.fitting import (
            fit,  # it loads Dask, which a monitor that is only resumed never needs
        )

        return fit(reference, self.settings, columns, engine)

    @property
    def notes(self) -> tuple[str, ...]:
        """What there is to know about the reference, such as the columns that were left out."""
        return self.baseline.notes

    def update(self, rows: Any) -> Update:
        """Take in the stream's next rows: any sample, or a single row. After an error, none has been taken in."""
        rows = [rows] if isinstance(rows, Real) else rows
        if isinstance(rows, list | tuple) or (isinstance(rows, np.ndarray) and rows.ndim and not rows.dtype.names):
            if not len(rows):
                return self.summary()
            if np.ndim(rows[0]) == 0 and len(self.baseline.layout.columns) > 1:
                rows = rows[None] if isinstance(rows, np.ndarray) else [rows]
        with self.baseline.layout.open(rows, "the update") as source:
            return self.summary(self.read(source), source.notes)

    def read(self, source: Source) -> list[Event]:
        """Take in the rows of a source that has the layout's columns."""
        state, events = self.state, []
        for batch in source.batches(0, source.rows) if source.rows else ():
            rows = self.baseline.encoding(batch, source, state.rows_seen)
            state, new = detector.advance(self.baseline, self.settings.block_rows, state, rows)
            events += new
        self._commit(state, events)
        return events

    def accept(self, reference: Any, *, engine: Any = None) -> Update:
        """End the standing change by taking these rows, which should come from after it, as the new reference."""
        if self.state.change is None:
            raise InputError("the stream has not changed, so there is nothing to accept")
        layout = self.baseline.layout
        with layout.open(reference, "the new reference") as source:
            baseline = replace(self._fit(source, layout.names, engine), layout=layout)
        state, event = detector.record(self.baseline, self.settings.block_rows, self.state, "acceptance")
        size, self.baseline = baseline.features.size, baseline
        state = replace(detector.restarted(state, size), partial_rows=0, partial=np.zeros(size, np.int64))
        self._commit(state, [event])
        return self.summary([event], self.notes)

    def _commit(self, state: State, events: Sequence[Event]) -> None:
        self.state, self.events = state, (*self.events, *events)[-EVENTS_KEPT:]

    def summary(self, events: Sequence[Event] = (), notes: Sequence[str] = ()) -> Update:
        """How the stream stands, with these events and notes as the news."""
        change, alarm = self.state.change, next((event for event in events if event.kind == "alarm"), None)
        row, effect, columns = (alarm.change_row, alarm.effect, alarm.changed_columns) if alarm else (None, None, ())
        if change and not alarm:
            row, (effect, columns) = change.row, detector.describe(self.baseline, self.settings.block_rows, self.state)
        return Update(
            alarm=alarm is not None,
            alarm_row=alarm.row if alarm else None,
            change_row=row,
            effect=effect,
            changed_columns=list(columns),
            status="changed" if change else "quiet",
            rows_seen=self.state.rows_seen,
            events=tuple(events),
            notes=tuple(notes),
        )

    def parts(self) -> dict[str, Any]:
        return {"settings": self.settings, "baseline": self.baseline, "state": self.state, "events": self.events}

    @classmethod
    def from_parts(cls, parts: dict[str, Any]) -> Self:
        monitor = cls.__new__(cls)
        vars(monitor).update(parts)
        return monitor

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything that is needed to go on, as one file that arrives whole or not at all."""
        storage.save(path, {"monitor": self.parts()})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The monitor that `save` wrote, or the one in the `state.npz` of `streamtu monitor`."""
        parts = storage.load(path).get("monitor")
        if parts is None:
            raise InputError(f"the monitor in {path} is still waiting for the rows of its reference")
        return cls.from_parts(parts)

    def __repr__(self) -> str:
        return f"<Monitor of {len(self.baseline.layout.columns):,} columns. {self.summary()}>"
