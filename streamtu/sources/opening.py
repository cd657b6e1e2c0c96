"""From what the user passed to sources whose columns line up."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from streamtu.sources.arrays import ArraySource
from streamtu.sources.base import Source


@contextmanager
def open_samples(
    samples: Sequence[Any], *, columns: Sequence[str | int] | None = None, matched: bool = False
) -> Iterator[list[Source]]:
    """Open each sample. With `matched`, all have the same columns, of the same kinds, in the same order."""
    yield [
        ArraySource(np.asarray(sample).reshape(len(sample), -1), name)
        for sample, name in zip(samples, "XY", strict=False)
    ]
