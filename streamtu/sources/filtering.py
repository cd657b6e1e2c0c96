"""The rows in which some columns have given values."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa

from streamtu.core.errors import InputError
from streamtu.sources.base import Column, Source
from streamtu.sources.categories import codes_of
from streamtu.sources.matching import listed
from streamtu.sources.parts import Part
from streamtu.sources.spool import Spool
from streamtu.sources.times import seconds_of


def rows_where(source: Source, where: Mapping[int, Sequence[Any]], kept: Sequence[int], scratch: ExitStack) -> Source:
    """The columns at `kept`, in the rows where the column at each position has one of its values. One pass."""
    name = f"{source.name} where " + " and ".join(
        f"{source.columns[position].name}={','.join(map(str, values))}" for position, values in where.items()
    )
    targets = {p: [_as_cells(value, source.columns[p], source.name) for value in where[p]] for p in where}
    read = list(dict.fromkeys([*kept, *where]))
    spool, unseen = Spool(name, scratch, source.dtype), {(p, k) for p in where for k in range(len(where[p]))}
    for batch in Part(source, positions=read).batches(0, source.rows):
        chosen = np.ones(len(batch), bool)
        for position, values in targets.items():
            cells = np.ascontiguousarray(batch[:, read.index(position)])
            chosen &= _among(cells, [cell for value in values for cell in value])
            unseen -= {(p, k) for p, k in unseen if p == position and _among(cells, values[k]).any()}
        spool.add(batch[chosen, : len(kept)])
    absent = [f"no row of {source.name} has {source.columns[p].name}={where[p][k]}" for p, k in sorted(unseen)]
    if not spool.rows:
        hint = f"{absent[0]}{_some_values(source, min(unseen)[0])}" if absent else f"there is no row of {name}"
        raise InputError(hint)
    columns = tuple(source.columns[position] for position in kept)
    result = spool.finish(columns, {index: source.labels(p, 0, source.rows) for index, p in enumerate(kept)})
    result.is_table, result.left_out, result.notes = source.is_table, source.left_out, (*source.notes, *absent)
    return result


def _among(cells: np.ndarray, values: Sequence[float]) -> np.ndarray:
    found = np.isin(cells, values)
    return found | np.isnan(cells) if np.isnan(values).any() else found


def _as_cells(value: Any, column: Column, owner: str) -> list[float]:
    """What a column holds where it has this value."""
    if column.problem:
        raise InputError(f"column {column.name!r} of {owner} {column.problem}")
    if value is None or (isinstance(value, float) and value != value):
        return [np.nan]
    if column.kind == "category":
        return codes_of(pa.array([str(value)])).tolist()
    try:
        if isinstance(value, date | np.datetime64) or (isinstance(value, str) and value[4:5] == value[7:8] == "-"):
            return seconds_of(pa.array([str(value)])).tolist()
        number = float(value)
    except (TypeError, ValueError):
        raise InputError(f"column {column.name!r} of {owner} holds numbers, so it cannot equal {value!r}") from None
    # A float32 column holds a fraction to fewer digits. Whole numbers must match exactly.
    return [number, float(np.float32(number))] if 0 < abs(number) < 2**16 and number % 1 else [number]


def _some_values(source: Source, position: int) -> str:
    if source.columns[position].kind == "category":
        values = sorted(source.labels(position, 0, source.rows).values())
    else:
        head = Part(source, positions=[position]).read(0, min(source.rows, 100_000))
        values = [f"{value:.15g}" for value in np.unique(head[~np.isnan(head)])[:10]]
    return f"; its values include {listed(values[:10])}" if values else ""
