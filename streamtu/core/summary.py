"""What rows are reduced to: for each unit, the number of its rows and the sums of some features of them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np


class Patch(NamedTuple):
    """Sums for consecutive runs, along the first axis."""

    first: int
    values: np.ndarray


Sums = dict[str, Patch]


def merge(*summaries: Sums) -> Sums:
    """Add summaries, in the order given."""
    merged = {}
    for name in dict.fromkeys(name for summary in summaries for name in summary):
        patches = [summary[name] for summary in summaries if name in summary]
        first = min(p.first for p in patches)
        last = max(p.first + len(p.values) for p in patches)
        total = np.zeros((last - first, *patches[0].values.shape[1:]), patches[0].values.dtype)
        for patch in patches:
            total[patch.first - first :][: len(patch.values)] += patch.values
        merged[name] = Patch(first, total)
    return merged


@dataclass(frozen=True, eq=False)
class Summary:
    """One sample's units. Every question is a contrast between units, judged against how much units vary."""

    counts: np.ndarray  # (units,): the rows in each
    sums: np.ndarray  # (units, features)

    def __len__(self) -> int:
        return len(self.counts)

    @property
    def mean(self) -> np.ndarray:
        """Of each feature, over all the rows."""
        return self.sums.sum(0) / self.counts.sum()

    def merged(self, edges: np.ndarray) -> Self:
        """The summary of the longer units between the edges."""
        return type(self)(np.add.reduceat(self.counts, edges[:-1]), np.add.reduceat(self.sums, edges[:-1]))
