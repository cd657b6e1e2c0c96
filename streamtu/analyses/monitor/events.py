"""What a monitor answers, as plain records. `present/monitor.py` has their words."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from streamtu.analyses.compare.records import Finding
from streamtu.core.records import Record, plain

Name = str | int
Kind = Literal["alarm", "recovery", "partial recovery", "acceptance"]


class Unusual(Finding):
    """A finding about one contrast beside its own past, such as the count of rows or a single reading."""


@dataclass(frozen=True)
class Event:
    """Something that a person should hear of.

    Attributes
    ----------
    number
        Counts a monitor's events from 1.
    kind
        An "alarm" begins a change. It ends in a "recovery" if the whole stream is then quiet, in a "partial recovery"
        if another change still stands, or in its "acceptance" as the new normal.
    row, time
        The last row that had been judged and, with `time=`, its time or its period's, in ISO form and UTC.
    change_row, change_time
        Near where the change began.
    effect
        Against a reference, the change is as large as moving one column by this many standard deviations.
    changed_columns, findings
        What changed, the largest first, as `compare` describes it.
    """

    number: int
    kind: Kind
    row: int
    change_row: int
    effect: float | None
    changed_columns: tuple[Name, ...]
    findings: tuple[Finding, ...] = ()
    time: str | None = None
    change_time: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Every field, in the types of strict JSON. The times are left out if the stream has none."""
        return {name: value for name, value in plain(self).items() if value or not name.endswith("time")}


@dataclass(frozen=True)
class Standing:
    """The changes that have been reported and have not ended, as one. The fields are an `Event`'s."""

    change_row: int
    effect: float | None
    changed_columns: tuple[Name, ...]
    findings: tuple[Finding, ...]
    change_time: str | None


@dataclass(frozen=True)
class Detectable:
    """The smallest changes in one column that would raise an alarm. None stands for one that does not apply.

    Attributes
    ----------
    shift
        Of a number's mean, in the column's own units.
    missing, new_labels
        The share of rows that would have to be missing, or to hold labels that are new or rare.
    """

    column: Name
    shift: float | None
    missing: float | None
    new_labels: float | None


@dataclass(frozen=True, repr=False)
class Update(Record):
    """What some new rows brought, and how the stream stands after them. Rows count from 0, at the stream's start.

    Attributes
    ----------
    alarm, alarm_row, alarm_time
        Whether these rows raised a new alarm, and where the first one was raised, or None.
    change_row, change_time, effect, changed_columns, findings
        As on an `Event`: of that alarm, or else of all the changes that still stand. The findings of a change
        that stands are from all its rows so far.
    status
        "changed" while any change stands, "waiting" until normal is known, and otherwise "quiet".
    rows_seen
        The rows of the stream so far.
    events
        Every `Event` that is new.
    notes
        What else there is to know about how the rows were read.
    detectable
        In the first answer after normal is known, a `Detectable` for each column.
    """

    alarm: bool
    alarm_row: int | None
    change_row: int | None
    effect: float | None
    changed_columns: list[Name]
    status: Literal["quiet", "changed", "waiting"]
    rows_seen: int
    events: tuple[Event, ...]
    notes: tuple[str, ...]
    findings: tuple[Finding, ...] = ()
    alarm_time: str | None = None
    change_time: str | None = None
    detectable: tuple[Detectable, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        """Every field, in the types of strict JSON."""
        return plain(self) | {"events": [event.to_dict() for event in self.events]}


def columns_of(findings: Iterable[Finding]) -> tuple[Name, ...]:
    return tuple(dict.fromkeys(name for finding in findings for name in finding.columns))
