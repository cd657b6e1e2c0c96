"""Writing a source's rows to a Zarr array, as tasks that each own whole chunks."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import zarr

from streamtu.core.errors import InputError
from streamtu.core.scheme import MOST_PIECES, Piece
from streamtu.core.summary import Patch, Sums
from streamtu.engine.graph import reduce_pieces
from streamtu.engine.memory import Footprint
from streamtu.engine.options import Engine
from streamtu.sources.base import Source
from streamtu.sources.tiles import tiles

CHUNKS_A_WRITE = 4
WRITES_A_TASK = 4  # at least


def copy_rows(source: Source, array: zarr.Array, path: str, engine: Engine) -> np.ndarray:
    """Fill the array at `path`, which has the source's shape. Returns which columns have a value that is not NaN."""
    step = CHUNKS_A_WRITE * array.chunks[0]
    row_bytes = 8 * len(source.columns)
    # A stored unit that two tasks share is decoded twice, so a task takes several.
    rows = step * math.ceil(max(WRITES_A_TASK * step, 4 * source.unit_rows, source.rows / MOST_PIECES) / step)
    pieces = [Piece(0, *span, (span,)) for span in pairwise([*range(0, source.rows, rows), source.rows])]
    task = source.buffer_bytes() + 6 * step * row_bytes
    needs = Footprint(source.buffer_bytes(), task, sent=source.in_memory * min(rows, source.rows) * row_bytes)
    sums = reduce_pieces(partial(_copy, path, step), [source], pieces, engine, needs, title="Writing")
    return sums["filled"].values > 0


def _copy(path: str, step: int, sources: Sequence[Source], piece: Piece) -> Sums:
    """Doing this twice writes the same chunks twice, so a cluster may repeat it."""
    try:
        array = zarr.open_array(zarr.storage.LocalStore(path), mode="r+").with_config({"write_empty_chunks": True})
    except (FileNotFoundError, zarr.errors.NodeNotFoundError):
        raise InputError("a worker cannot see the store: put it in a folder that the workers share") from None
    edges = [*range(piece.start, piece.stop, step), piece.stop]
    filled = np.zeros(array.shape[1], bool)
    for tile, row in zip(tiles(sources[0], edges), edges, strict=False):
        filled[~filled] = ~np.isnan(tile[:, ~filled]).all(axis=0)
        try:
            array[row : row + len(tile)] = tile
        except OSError as error:
            raise InputError(f"cannot write the store: {error.strerror}") from error
    return {"filled": Patch(0, filled.astype(np.int64))}
