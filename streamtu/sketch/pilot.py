"""The pilot sample: a bounded number of rows, from which scales and bandwidths are chosen."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamtu.core.units import split_points
from streamtu.sources.base import Source

STRETCHES = 16


@dataclass(frozen=True, eq=False)
class Pilot:
    """Short stretches of consecutive rows, spread evenly from a source's first row to its last."""

    source: Source
    values: np.ndarray
    positions: np.ndarray  # of each row in the source

    @property
    def stretch_edges(self) -> np.ndarray:
        return split_points(len(self.values), min(STRETCHES, len(self.values)))

    def equal_stretches(self) -> np.ndarray:
        """The pilot's rows as (stretch, row), without the few that are left over in a short sample."""
        stretches = min(STRETCHES, len(self.values) // 2)
        return np.arange(len(self.values) // stretches * stretches).reshape(stretches, -1)


def stretch_rows(columns: int) -> int:
    return 64 if columns <= 512 else 32 if columns <= 2048 else 16


def take_pilots(sources: Sequence[Source], rows: int = 0) -> list[Pilot]:
    """One pilot for each source, of about `rows` if that is more than usual. Equal lengths give the same rows."""
    length = max(rows // STRETCHES, stretch_rows(max(len(source.columns) for source in sources)))
    pilots = []
    for source in sources:
        if source.rows <= STRETCHES * length:
            ranges = [(0, source.rows)]
        else:
            starts = (index * (source.rows - length) // (STRETCHES - 1) for index in range(STRETCHES))
            ranges = [(start, start + length) for start in starts]
        pilots.append(Pilot(source, source.stretches(ranges), np.concatenate([np.arange(*span) for span in ranges])))
    return pilots
