"""A sketch as named arrays, for the formats that store one. None of them needs a pickle.

The names are written out here, and must not follow a field that is renamed. Whatever gives a stored array another
meaning, such as a new count of buckets or of steps in a score, needs a new VERSION.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamtu.core.contrasts import Contrasts
from streamtu.core.errors import InputError
from streamtu.sketch.cells import Cells
from streamtu.sketch.columns import Columns
from streamtu.sketch.pairs import Pairs
from streamtu.sketch.residuals import Residuals
from streamtu.sketch.rows import Rows
from streamtu.sketch.vectors import Vector
from streamtu.sketch.views import Sketch

VERSION = 1
# Each part's arrays, in the order in which its class takes them.
_SCHEMA = {
    "columns": "numbers origins factors cuts extremes categories codes owners partners scores",
    "vector": "start centre factor axes",
    "residuals": "inputs weights groups levels needs cuts",
    "pairs": "inputs indicators heights pairs",
    "rows": "axes precisions rest cuts",
    "cells": "centres cuts",
    "contrasts": "view kind columns family is_count share searched gaps squares terms features weights",
}


def to_arrays(sketch: Sketch) -> dict[str, np.ndarray]:
    parts: dict[str, list[Any]] = {
        "columns": [sketch.columns],
        "vector": list(sketch.columns.vectors),
        "residuals": [sketch.residuals],
        "pairs": [sketch.pairs],
        "rows": [sketch.rows] if sketch.rows else [],
        "cells": list(sketch.cells),
        "contrasts": [sketch.contrasts],
    }
    arrays = {
        "version": np.array(VERSION),
        "names": np.array([str(name) for name in sketch.names]),
        "names_are_positions": np.array([isinstance(name, int) for name in sketch.names]),
        "offsets": sketch.offsets,
    }
    for kind, members in parts.items():
        for index, member in enumerate(members):
            for name, field in zip(_SCHEMA[kind].split(), member.__match_args__, strict=False):
                arrays[f"{kind}.{index}.{name}"] = np.asarray(getattr(member, field))
    return arrays


def from_arrays(arrays: Mapping[str, np.ndarray]) -> Sketch:
    if arrays["version"] != VERSION:
        raise InputError(
            f"this sketch has format {arrays['version']}, and this release reads {VERSION}: upgrade streamtu"
        )

    def members(kind: str) -> list[list[Any]]:
        names, found = _SCHEMA[kind].split(), list[list[Any]]()
        while f"{kind}.{len(found)}.{names[0]}" in arrays:
            stored = [arrays[f"{kind}.{len(found)}.{name}"] for name in names]
            found.append([array if array.ndim else array.item() for array in stored])
        return found

    names = zip(arrays["names"].tolist(), arrays["names_are_positions"].tolist(), strict=True)
    columns: list[Any] = [*members("columns")[0], tuple(Vector(*member) for member in members("vector"))]
    return Sketch(
        names=tuple(int(name) if is_position else name for name, is_position in names),
        columns=Columns(*columns),
        residuals=Residuals(*members("residuals")[0]),
        pairs=Pairs(*members("pairs")[0]),
        rows=next((Rows(*member) for member in members("rows")), None),
        cells=tuple(Cells(*member) for member in members("cells")),
        offsets=arrays["offsets"],
        contrasts=Contrasts(*members("contrasts")[0]),
    )
