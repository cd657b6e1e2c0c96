"""Arrays of integers too long for floats, which every statistic works in."""

from collections.abc import Sequence

import numpy as np

from streamtu.core.errors import InputError
from streamtu.sources.base import Source, digest_of, loses_digits
from streamtu.sources.parts import Part

HEAD_ROWS = 256
MOST_BUFFER_BYTES = 256 << 20  # nothing larger is decoded before the memory plan has been checked


class Shifted(Part):
    """Some columns less their origins."""

    def __init__(self, whole: Source, origins: dict[int, int]) -> None:
        super().__init__(whole)
        self.dtype = np.dtype(np.float64)
        self.origins = origins
        self.notes += tuple(
            f"column {self.columns[position].name!r} of {self.name} holds long integers, and is counted from {origin}"
            for position, origin in list(origins.items())[:10]
        )

    def _pick(self, batch: np.ndarray) -> np.ndarray:
        shifted = batch.astype(np.float64)
        for position, origin in self.origins.items():
            if batch.dtype.kind in "iu" and batch.dtype.itemsize == 8:
                # Modulo 2**64 the difference is exact, and for values that are far away the float's is good enough.
                exact = (batch[:, position].view(np.uint64) - np.uint64(origin % 2**64)).view(np.int64)
                rough = shifted[:, position] - origin
                shifted[:, position] = np.where(np.abs(rough) < 2**62, exact, rough)
            else:
                shifted[:, position] -= origin
        return shifted

    def select(self, positions: Sequence[int]) -> None:  # type: ignore[override]
        return None

    def fingerprint(self) -> str:
        return digest_of(super().fingerprint(), self.origins)


def origins_of(sources: Sequence[Source], compared: bool) -> dict[int, int]:
    """An origin for each such column, by its position. It cancels out only where samples are `compared`."""
    origins: dict[int, int] = {}
    for source in sources:
        if source.dtype.kind in "iu" and source.dtype.itemsize == 8 and source.buffer_bytes() <= MOST_BUFFER_BYTES:
            head = source.read(0, min(source.rows, HEAD_ROWS))
            origins |= {p: int(float(cells[0])) for p, cells in enumerate(head.T) if loses_digits(cells)}
        if origins and not compared:
            raise InputError(
                f"column {source.columns[min(origins)].name!r} of {source.name} holds integers that differ only past "
                f"their 16th digit, which a float cannot hold: subtract {origins[min(origins)]} from them"
            )
    return origins
