"""What a monitor answers: a plain record, and its words."""

from dataclasses import dataclass, fields
from typing import Any, Literal

from streamtu.analyses.monitor.detector import Event
from streamtu.sources.matching import listed


@dataclass(frozen=True, repr=False)
class Update:
    """What some new rows brought, and how the stream stands after them. Rows count from 0, at the stream's start.

    Attributes
    ----------
    alarm, alarm_row
        Whether these rows raised a new alarm, and the row at which the first one was raised, or None.
    change_row, effect, changed_columns
        Of that alarm, or else of the change that still stands: the row near which it began, its size (as large as
        moving one column by this many standard deviations), and its columns, the most changed first.
    status
        "changed" from an alarm until the stream recovers or the change is accepted, and otherwise "quiet".
        The command says "waiting" while the stream is too short to hold the rows that will be its reference.
    rows_seen
        The rows of the stream so far.
    events
        Every alarm, recovery and acceptance that is new.
    notes
        What else there is to know about how the rows were read.
    """

    alarm: bool
    alarm_row: int | None
    change_row: int | None
    effect: float | None
    changed_columns: list[str | int]
    status: Literal["quiet", "changed", "waiting"]
    rows_seen: int
    events: tuple[Event, ...]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        plain = {field.name: getattr(self, field.name) for field in fields(self)}
        return plain | {"events": [event.to_dict() for event in self.events], "notes": list(self.notes)}

    def __repr__(self) -> str:
        status = f"Status: {self.status}, after {self.rows_seen:,} rows."
        if self.status == "changed" and not self.alarm:
            status += f" {_change(self)}"
        return "\n".join([*map(in_words, self.events), status, *(f"Note: {note}." for note in self.notes)])


def in_words(event: Event) -> str:
    if event.kind == "alarm":
        return f"Alarm at row {event.row:,}. {_change(event)}"
    ending = "has ended" if event.kind == "recovery" else "is the new normal"
    return f"{event.kind.capitalize()} at row {event.row:,}. The change from near row {event.change_row:,} {ending}."


def _change(found: Event | Update) -> str:
    names = found.changed_columns
    where = f", in column{'s' * (len(names) > 1)} {listed(names)}" if names else ", and no single column stands out"
    return (
        f"The stream changed near row {found.change_row:,}{where}. "
        f"That is as large as moving one column by {found.effect:.2g} standard deviations."
    )
