"""Arrays of one shape as the columns of a table: Zarr groups and xarray datasets. All their axes flatten into rows."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from streamtu.core.errors import InputError
from streamtu.sources.arrays import ArraySource
from streamtu.sources.base import Column, Source, digest_of, spans
from streamtu.sources.frames import to_arrow
from streamtu.sources.locations import Location
from streamtu.sources.matching import key_of, listed
from streamtu.sources.tables import HEAD_ROWS, Table, describe, unreadable
from streamtu.sources.times import A_TIMESTAMP, cf_clock
from streamtu.sources.zarr_arrays import COMMITTED_ROWS, Variable, notes_on_fill

Axes = tuple[tuple[str | None, int], ...]  # the name and the length of each


class Labelled:
    """A variable of an xarray dataset, read like one of a Zarr group."""

    def __init__(self, variable: Any) -> None:
        self.variable, self.shape, self.dtype = variable, variable.shape, variable.dtype
        self.unit = max(variable.chunks[0]) if variable.chunks else 1

    def read(self, start: int, stop: int) -> np.ndarray:
        return self.variable[start:stop].compute(scheduler="sync").to_numpy()


class Variables(Table):
    """Each variable is read in slabs along its first axis, a whole number of its own chunks at a time."""

    def __init__(self, variables: dict[str, Any], name: str) -> None:
        self.name, self.variables, self.positions = name, list(variables.values()), range(len(variables))
        length, *others = min(variable.shape for variable in self.variables)
        self.length, self.slab_rows = length, max(1, math.prod(others))
        self.rows = length * math.prod(others)
        self.unit_rows = max(1, *(variable.unit for variable in self.variables)) * self.slab_rows
        self.columns = tuple(self._describe(*named) for named in variables.items())

    def _describe(self, name: str, variable: Any) -> Column:
        try:
            if variable.dtype.kind not in "OSUT" or not self.rows:
                return describe(name, to_arrow(np.empty(0, variable.dtype)))
            head = variable.read(0, min(self.length, -(-HEAD_ROWS // self.slab_rows)))
            return describe(name, to_arrow(head.ravel()[:HEAD_ROWS]))
        except pa.ArrowException:
            return unreadable(name, f"{variable.dtype} values")

    def cells(self, start: int, stop: int) -> Iterator[list[pa.Array]]:
        readers = [self._pieces(self.variables[p], start, stop) for p in self.positions]
        for first, last in spans(start, stop, self.batch_rows()):
            yield [
                pa.nulls(last - first) if column.problem else to_arrow(next(reader))
                for column, reader in zip(self.columns, readers, strict=True)
            ]

    def _pieces(self, variable: Any, start: int, stop: int) -> Iterator[np.ndarray]:
        """One variable's cells for each batch. What is left of its last chunk waits for the next."""
        unit, slab = max(1, variable.unit), self.slab_rows
        held, first = np.empty(0, variable.dtype), start
        for low, high in spans(start, stop, self.batch_rows()):
            if (end := first + len(held)) < high:
                slabs = min(-(-high // (unit * slab)) * unit, -(-stop // slab))
                fresh = variable.read(end // slab, slabs).ravel()[end % slab :]
                held, first = (np.concatenate([held[low - first :], fresh]) if low < end else fresh), low
            yield held[low - first : high - first]

    def portable(self, start: int, stop: int) -> Source:
        return ArraySource.holding(self, start, stop) if self.in_memory else self

    def buffer_bytes(self) -> int:
        units = [max(1, self.variables[p].unit) * self.slab_rows * 8 for p in self.positions]
        return super().buffer_bytes() + sum(units) + 4 * max(units)

    def fingerprint(self) -> str:
        variables = [self.variables[position] for position in self.positions]
        if self.in_memory or isinstance(variables[0], Labelled):
            return super().fingerprint()
        return digest_of(self.rows, [(v.chunks.stamps(), vars(v.packing)) for v in variables])


def _sharing_axes(axes: dict[str, Axes], wanted: Collection[str] | None, name: str) -> tuple[list[str], list[str]]:
    """The variables that make the table, and the rest: those that the user named, or else those with the most axes."""
    named = [variable for variable in axes if wanted and key_of(variable) in wanted]
    counts = Counter(axes[variable] for variable in named or axes if axes[variable])
    if not counts:
        raise InputError(f"{name} holds no arrays of data: give the path of an array, or of the group that holds them")
    best = max(counts, key=lambda shape: (len(shape), counts[shape]))
    rivals = [variable for variable in named or axes if axes[variable] != best and len(axes[variable]) == len(best)]
    kept = [variable for variable in axes if axes[variable] == best]
    if best[0][0] is None and len(best) > 1 and not named:
        raise InputError(f"{name} is a group of arrays ({listed(list(axes))}): give one, as in {name}/{kept[0]}")
    odd = [variable for variable in named if axes[variable] != best] or (rivals if best[0][0] is None else [])
    if odd:
        raise InputError(
            f"{kept[0]!r} and {odd[0]!r} in {name} differ in shape, so they are not columns of one table: "
            "name arrays of one shape with columns="
        )
    return kept, [variable for variable in axes if axes[variable] != best]


def _finish(table: Variables, axes: Axes, others: Sequence[str]) -> Variables:
    table.left_out = tuple((name, "on other dimensions") for name in others)
    if len(axes) > 1:
        grid = " x ".join(f"{size:,} {axis or ''}".strip() for axis, size in axes)
        table.notes += (f"each point of the {grid} grid of {table.name} is a row",)
    return table


def open_dataset(dataset: Any, name: str, wanted: Collection[str] | None) -> Source:
    """An xarray Dataset. Its coordinates are not columns."""
    variables = {str(key): dataset[key].variable for key in sorted(dataset.data_vars, key=str)}
    axes = {key: tuple(variable.sizes.items()) for key, variable in variables.items()}
    kept, others = _sharing_axes(axes, wanted, name)
    table = Variables({key: Labelled(variables[key]) for key in kept}, name)
    table.in_memory = not any(variables[key].chunks for key in kept)
    return _finish(table, axes[kept[0]], others)


def open_group(
    group: Any, location: Location, wanted: Collection[str] | None, *, fill: bool, growing: bool = False
) -> Variables:
    """A Zarr group with one array a column, or in xarray's layout.

    A writer extends one array after another, so a `growing` group's may differ in length. The shortest then counts.
    """
    with location.reading():
        arrays = dict(sorted(group.arrays()))
    committed = group.attrs.get(COMMITTED_ROWS)
    axes = {key: _axes(array, 0 if growing else committed) for key, array in arrays.items()}
    coordinates = {key for node in (group, *arrays.values()) for key in str(node.attrs.get("coordinates", "")).split()}
    coordinates |= {str(array.attrs.get("bounds")) for array in arrays.values()}
    coordinates |= {axis for shape in axes.values() for axis, _ in shape if axis}
    kept, others = _sharing_axes({key: axes[key] for key in axes if key not in coordinates}, wanted, location.name)
    variables = {key: Variable(arrays[key], location, f"{location.name}/{key}", committed, fill=fill) for key in kept}
    neighbours = [variable.chunks for variable in variables.values()]
    for variable in variables.values():
        variable.neighbours = neighbours
    table = Variables(variables, location.name)
    table.columns = tuple(
        _with_clock(c, variables[key], arrays[key]) for c, key in zip(table.columns, kept, strict=True)
    )
    table.in_memory = neighbours[0].stored.in_memory
    if growing:
        return table
    table.notes = (*(n for v in variables.values() for n in v.notes()), *notes_on_fill(table.variables, table.name))
    return _finish(table, axes[kept[0]], others)


def _axes(array: Any, committed: Any) -> Axes:
    names = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    shape = (committed, *array.shape[1:]) if array.shape and type(committed) is int else array.shape
    return tuple(zip(names or [None] * len(shape), shape, strict=False))


def _with_clock(column: Column, variable: Variable, array: Any) -> Column:
    """xarray stores a time as a count of steps since an origin that it picks for each store."""
    units = str(array.attrs.get("units", ""))
    if " since " not in units or column.kind != "number":
        return column
    clock = cf_clock(units, str(array.attrs.get("calendar", "standard")))
    if clock is None:
        problem = f"counts {units} in a way that cannot be turned into seconds: open the store with xarray"
        return replace(column, unfit=A_TIMESTAMP, problem=problem)
    packing, (step, origin) = variable.packing, clock
    packing.scale, packing.offset, packing.used = packing.scale * step, packing.offset * step + origin, True
    packing.markers.append(np.iinfo(np.int64).min)  # NaT
    variable.dtype = np.dtype(np.float64)
    return replace(column, unfit=A_TIMESTAMP)
