"""What a result keeps for its report, besides its fields. It is small, and the slow work waits for the report."""

from typing import NamedTuple

import numpy as np

from streamtu.core.table import Table

MOST_PICTURES = 12


class Histogram(NamedTuple):
    """Shares are of all the rows."""

    edges: np.ndarray
    shares: np.ndarray  # (sample, bar)
    outside: np.ndarray  # (sample, 3): below the first edge, above the last, and missing


class Bars(NamedTuple):
    texts: tuple[str, ...]
    shares: np.ndarray  # (sample, text)
    others: int  # categories that are not shown
    missing: np.ndarray  # each sample's share


class Scatter(NamedTuple):
    points: tuple[np.ndarray, ...]  # some rows of each sample, in two columns
    names: tuple[str | int, ...]


Picture = Histogram | Bars | Scatter | None


class KeptTable(Table):
    """A table's terms, without the far larger sums that gave them."""

    def __init__(self, table: Table) -> None:
        self.counts = table.sizes
        self.order = table.order
        self._kept = table.terms
        self._diagonal = table.expected_diagonal()
        self._rest = table.next_variance()

    def row_estimate(self) -> float:
        return self.run_estimate()

    def _terms(self) -> np.ndarray:
        return self._kept

    def expected_diagonal(self) -> np.ndarray | None:
        return self._diagonal

    def next_variance(self) -> float:
        return self._rest


class ReportData(NamedTuple):
    table: KeptTable  # along the rows
    independent: KeptTable  # with the units that give the null law
    conclusions: tuple[str, str]  # what it means to reject, and not to
    null_value: float
    explainable: bool
    script: str  # Python that repeats the run
    pictures: tuple[Picture, ...] = ()  # of the first changed columns, or pairs
