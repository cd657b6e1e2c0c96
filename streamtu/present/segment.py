"""A segment in words."""

from typing import Any

from streamtu.analyses.compare.records import Segment
from streamtu.core.text import clauses, column_title, figure, figures, printable, some
from streamtu.present.finding import percent


def text(segment: Segment) -> str:
    """Such as 'carrier is "EV" (13% of rows): these rows changed. dep_delay: about 30 higher'."""
    rows = " and ".join(_condition(column_title(name), value) for name, value in segment.where.items())
    before, after = map(percent, segment.shares)
    if segment.kind == "changed":
        how = clauses([finding.summary for finding in segment.findings], 3)
        return printable(f"{rows} ({after} of rows): these rows changed. {how}")
    story = f"{rows}: there are {segment.kind} of these rows ({after}, was {before})"
    others = [column_title(name) for name in segment.columns if name not in segment.where]
    return printable(f"{story}, which accounts for {some(others, 5)}" if others else story)


def _condition(name: str, value: Any) -> str:
    if not isinstance(value, slice):
        return f'{name} is "{value}"'
    if value.start is None:
        return f"{name} is under {figure(value.stop, 4)}"
    if value.stop is None:
        return f"{name} is {figure(value.start, 4)} or more"
    return "{} is from {} to under {}".format(name, *figures((value.start, value.stop)))
