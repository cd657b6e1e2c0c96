"""What `compare` returns for several samples."""

from dataclasses import dataclass

from streamtu.analyses.compare.records import Comparison, Finding
from streamtu.analyses.summaries.tracks import Track


@dataclass(frozen=True)
class Compared:
    """One of several samples.

    Attributes
    ----------
    name
        The sample's name or, with `by`, its value as text.
    verdict, pvalue
        Whether it differs from the others, corrected for their number.
    findings, changed_columns
        How it differs from the typical samples, largest first.
    """

    name: str
    rows: int
    verdict: str
    pvalue: float
    findings: tuple[Finding, ...]
    changed_columns: list[str | int]


@dataclass(frozen=True, repr=False, eq=False)
class SeveralCompared(Comparison):
    """A `Comparison` of several samples. Its `findings` are all of theirs, and each one's `sample` says whose.

    Attributes
    ----------
    samples
        Each `Compared`, in the order given or in that of the values of `by`.
    changed_samples
        The names of those that differ, the one with the largest finding first.
    typical_samples
        The names of those that lie nearest to the middle of all, which findings are described against.
    """

    samples: tuple[Compared, ...]
    changed_samples: list[str]
    typical_samples: list[str]
    by: str | int | None
    _tracks: tuple[Track, ...]  # some columns, with a value for each sample
