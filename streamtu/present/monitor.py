"""A monitor's events and answers in words."""

from streamtu.analyses.monitor.events import Detectable, Event, Update
from streamtu.core.text import column_title, figure
from streamtu.present.finding import percent
from streamtu.sources.matching import listed

MOST_FINDINGS, MOST_COLUMNS = 5, 20


def text(update: Update) -> str:
    lines = [line for event in update.events for line in event_lines(event)]
    status = f"Status: {update.status}, after {update.rows_seen:,} rows."
    if update.status == "changed" and not update.alarm:
        lines += [f"{status} {_change(update)}", *_findings(update)]
    elif update.status == "changed" and all(event.findings != update.findings for event in update.events):
        lines += [f"{status} From all the rows since:", *_findings(update)]
    else:
        lines.append(status)
    if update.detectable:
        lines.append("The smallest changes that would raise an alarm:")
        lines += [f"  {column_title(each.column)}: {smallest(each)}" for each in update.detectable[:MOST_COLUMNS]]
        if (more := len(update.detectable) - MOST_COLUMNS) > 0:
            lines.append(f"  and {more:,} more columns")
    return "\n".join([*lines, *(f"Note: {note}." for note in update.notes)])


def place(row: int | None, time: str | None) -> str:
    """A date where there is one, and otherwise a row."""
    return f"row {row:,}" if time is None else time.removesuffix("T00:00:00").replace("T", " ")


def event_lines(event: Event) -> list[str]:
    start = f"{event.kind.capitalize()} {'on' if event.time else 'at'} {place(event.row, event.time)}."
    if event.kind == "alarm":
        return [f"{start} {_change(event)}".rstrip(), *_findings(event)]
    ending = {"recovery": "has ended", "partial recovery": "has ended, and another still stands"}
    near = place(event.change_row, event.change_time)
    return [f"{start} The change from near {near}{_where(event)} {ending.get(event.kind, 'is the new normal')}."]


def _where(found: Event | Update) -> str:
    names = found.changed_columns
    return f", in column{'s' * (len(names) > 1)} {listed(names)}," if names else ""


def _change(found: Event | Update) -> str:
    where = _where(found).removesuffix(",") or ("" if found.findings else ", and no single column stands out")
    sentence = f"The stream changed near {place(found.change_row, found.change_time)}{where}."
    if isinstance(found, Event) and found.effect is None and found.time and found.change_time == found.time:
        return ""  # the findings say all that there is to say of one period
    if not found.effect:
        return sentence
    return f"{sentence} That is as large as moving one column by {found.effect:.2g} standard deviations."


def _findings(found: Event | Update) -> list[str]:
    lines = [f"  {finding.summary}" for finding in found.findings[:MOST_FINDINGS]]
    if (more := len(found.findings) - MOST_FINDINGS) > 0:
        lines.append(f"  and {more:,} more")
    return lines


def smallest(detectable: Detectable) -> str:
    parts = []
    if detectable.shift is not None:
        parts.append(f"a shift of {figure(detectable.shift, 2)}" if detectable.shift > 1e-200 else "any shift")
    if detectable.new_labels is not None:
        parts.append(f"{percent(detectable.new_labels)} with new labels")
    if detectable.missing is not None:
        parts.append(f"{percent(detectable.missing)} missing")
    return ", or ".join(parts) or "only a very large change"
