"""What `compare` returns: plain frozen records."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

from streamtu.core.records import Record


@dataclass(frozen=True, repr=False)
class Finding(Record):
    """One way in which Y differs from X. docs/compare.md lists the kinds, and the facts of each.

    Attributes
    ----------
    kind
        Such as "missing", "scale", "value", "labels" or "relation".
    columns
        The columns that it is about, the likeliest cause first. It is empty for a finding about whole rows.
    pvalue
        Corrected for everything else that was looked for.
    share
        The part of the rows that would have to change to undo it.
    facts
        The figures behind `summary`. Each pair is X's and then Y's.
    rows, sample
        If it lies in one stretch: the first row and the one after the last, and whether those are of "X" or of "Y".
    """

    kind: str
    columns: tuple[str | int, ...]
    pvalue: float
    share: float
    facts: dict[str, Any] = field(default_factory=dict, hash=False)
    rows: tuple[int, int] | None = None
    sample: str | None = None
    _worded: ClassVar = ("summary",)

    @property
    def summary(self) -> str:
        """The finding in a line, in the data's own terms."""
        return self._presenter.text(self)
