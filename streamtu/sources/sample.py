"""Part of a source, or a source with reading options."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from datetime import date, time
from decimal import Decimal
from numbers import Integral
from typing import Any, Literal

from streamtu.core.errors import InputError, check_choice, check_count
from streamtu.sources.locations import Location

TEXT_OPTIONS = ("separator", "decimal", "thousands", "encoding", "header", "skip_rows", "missing")


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """Part of a source, or a source with reading options. It goes wherever a sample does.

    Parameters
    ----------
    source
        A path, pattern or URL (Zarr, .npy, CSV, JSON Lines, Parquet, Delta), a Zarr, NumPy, Dask or xarray array,
        a table, or a query's result that has Arrow's stream interface.
    columns
        Names, or positions from 0. Columns named here are kept even if they are timestamps or row identifiers.
    exclude
        Columns to leave out.
    rows
        A range, a slice or (start, stop), counted from 0 and without `stop`. It applies before `where`.
    where
        Keeps the rows in which each of these columns has the given value, or one of a list of values. None stands
        for a missing value. A slice is a range of numbers, ISO times or text, without its upper end; a third item,
        "both", "right" or "neither", says which ends it has instead. These columns are then left out.
    separator, decimal, thousands, encoding, header, skip_rows
        For CSV: the character between fields, the decimal mark, the mark between thousands, the text encoding,
        whether the first row holds names, and the number of lines above the table. Found from the file by default.
    missing
        For CSV: further spellings of a missing value, such as "-999".
    categories
        For tables: columns to read as categories even though they hold numbers.
    absent_chunks
        For Zarr: "fill" reads rows for which nothing is stored as the array's fill value.
    storage_options
        For a URL: the options of its fsspec file system, such as keys and an endpoint.

    Examples
    --------
    >>> Sample("flights.csv", columns=["dep_delay"], where={"month": 7})
    Sample('flights.csv', columns=('dep_delay',), where={'month': (7,)})
    """

    source: Any
    _: KW_ONLY
    columns: Sequence[str | int] | None = None
    exclude: Sequence[str | int] | None = None
    rows: range | slice | tuple[int | None, int | None] | None = None
    where: Mapping[Any, Any] | None = None
    separator: str | None = None
    decimal: str | None = None
    thousands: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    missing: Sequence[str] | None = None
    categories: Sequence[str | int] | None = None
    absent_chunks: Literal["refuse", "fill"] = "refuse"
    storage_options: Mapping[str, Any] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.source, Sample):
            raise InputError("a Sample cannot hold another Sample: give all the options to one")
        if self.where is not None and not isinstance(self.where, Mapping):
            raise InputError(f"where must map columns to values, such as {{'month': 7}}, not {self.where!r}")
        if self.separator is not None and not (
            len(str(self.separator).encode()) == 1 and self.separator not in '\r\n"'
        ):
            raise InputError(f"separator must be one ASCII character, such as ';', not {self.separator!r}")
        if self.skip_rows is not None:
            check_count("skip_rows", self.skip_rows, 0)
        check_choice("decimal", self.decimal, (None, ".", ","))
        check_choice("thousands", self.thousands, (None, ".", ",", " ", "'"))
        check_choice("header", self.header, (None, True, False))
        check_choice("absent_chunks", self.absent_chunks, ("refuse", "fill"))
        if self.decimal and self.decimal == self.thousands:
            raise InputError(f"decimal and thousands must differ, but both are {self.decimal!r}")
        tidy = {
            "columns": column_names("columns", self.columns),
            "exclude": column_names("exclude", self.exclude, may_be_empty=True),
            "categories": column_names("categories", self.categories),
            "rows": _as_slice(self.rows),
            "where": {column: _conditions(values) for column, values in self.where.items()} if self.where else None,
            "missing": None if self.missing is None else tuple(map(str, _several(self.missing))),
        }
        for option, value in tidy.items():
            object.__setattr__(self, option, value)

    def row_range(self, rows: int, name: str) -> tuple[int, int]:
        """The start and stop that `rows=` means in a source of this many rows."""
        part = _as_slice(self.rows) or slice(None)
        start, stop, _ = part.indices(rows)
        if any(end is not None and abs(end) > rows for end in (part.start, part.stop)) or (self.rows and start >= stop):
            asked = ":".join("" if end is None else str(end) for end in (part.start, part.stop))
            raise InputError(f"rows {asked} is not a range within {name}, which has {rows:,} rows")
        return start, stop

    def __repr__(self) -> str:
        is_path = isinstance(self.source, str | os.PathLike)
        parts = [repr(Location(self.source).name) if is_path else f"<{type(self.source).__name__}>"]
        for option in fields(self)[1:]:
            value = getattr(self, option.name)
            if value != option.default:
                parts.append(f"{option.name}={'...' if option.name == 'storage_options' else repr(value)}")
        return f"Sample({', '.join(parts)})"


def column_names(option: str, given: Any, *, may_be_empty: bool = False) -> tuple[str | int, ...] | None:
    """One column or several, as a tuple of names and positions."""
    if given is None:
        return None
    names = _several(given)
    if may_be_empty and not names:
        return None
    if not names or any(isinstance(name, bool) or not isinstance(name, str | Integral) for name in names):
        raise InputError(f"{option} must be one or more column names or positions, not {given!r}")
    return tuple(str(name) if isinstance(name, str) else int(name) for name in names)


def _several(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str | bytes) else (given,)


def _conditions(given: Any) -> tuple[Any, ...]:
    """Values and ranges. A range's times become text, which says the same and can be written into a script."""
    values = list(_several(given))
    for index, span in enumerate(values):
        if isinstance(span, slice):
            if span.step not in (None, "both", "right", "neither") or (span.start is None and span.stop is None):
                raise InputError(f"a range in where must be slice(low, high) with at least one end, not {span!r}")
            values[index] = slice(_plain(span.start), _plain(span.stop), span.step)
    return tuple(values)


def _plain(end: Any) -> Any:
    kind = getattr(getattr(end, "dtype", None), "kind", "O")
    return str(end) if kind == "M" or isinstance(end, date | time | Decimal) else end.item() if kind in "iuf" else end


def _as_slice(rows: Any) -> slice | None:
    if rows is None:
        return None
    ends = (rows.start, rows.stop) if isinstance(rows, range | slice) and rows.step in (None, 1) else rows
    if not isinstance(ends, tuple) or len(ends) != 2 or not all(isinstance(end, Integral | None) for end in ends):
        raise InputError(f"rows must be (start, stop), or a range or slice with a step of 1, not {rows!r}")
    return slice(*(None if end is None else int(end) for end in ends))
