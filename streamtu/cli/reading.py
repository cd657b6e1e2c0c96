"""The options that say how to read a file, declared once for every command, and parsers for parts of a table."""

import csv
from enum import StrEnum
from typing import Annotated, Any

from streamtu.cli.groups import given, panel
from streamtu.core.errors import InputError


class AbsentChunks(StrEnum):
    refuse = "refuse"
    fill = "fill"


_option = panel("Reading")


def reading_options(
    separator: Annotated[str | None, _option("CSV: the character between fields, or 'tab'.", "CHAR")] = None,
    decimal: Annotated[str | None, _option("CSV: the decimal mark.", "CHAR")] = None,
    thousands: Annotated[str | None, _option("CSV: the mark between thousands.", "CHAR")] = None,
    encoding: Annotated[str | None, _option("CSV: the text encoding.", "NAME")] = None,
    header: Annotated[bool | None, _option("CSV: whether the first row holds names.")] = None,
    skip_rows: Annotated[int | None, _option("CSV: the number of lines above the table.", "N")] = None,
    missing: Annotated[list[str] | None, _option("CSV: another spelling of missing. May be repeated.", "TEXT")] = None,
    categories: Annotated[str | None, _option("CSV: columns of numbers to read as categories.", "A,B")] = None,
    absent_chunks: Annotated[AbsentChunks | None, _option("Zarr: 'fill' reads unwritten rows as the fill.")] = None,
) -> dict[str, Any]:
    """Keywords for `Sample`."""
    return given(
        separator="\t" if separator in ("tab", r"\t") else separator,
        decimal=decimal,
        thousands=thousands,
        encoding=encoding,
        header=header,
        skip_rows=skip_rows,
        missing=missing or None,
        categories=parse_columns(categories),
        absent_chunks=absent_chunks and str(absent_chunks),
    )


def _split(text: str) -> list[str]:
    """The items between commas. One that holds a comma goes in double quotes."""
    return [item.strip() for item in next(csv.reader([" ".join(text.splitlines())], skipinitialspace=True))]


def parse_columns(text: str | None) -> list[str] | None:
    """Names or positions from "a,b". A number is a position, unless a column has it for a name."""
    if text is None:
        return None
    names = [name for name in _split(text) if name]
    if not names:
        raise InputError(f"columns must be names or positions between commas, such as a,b, not {text!r}")
    return names


def parse_where(conditions: list[str] | None) -> dict[str, list[str | None]] | None:
    """`Sample`'s where= from ["month=6,7", "origin=JFK"]. An empty value stands for a missing one."""
    where: dict[str, list[str | None]] = {}
    for condition in conditions or ():
        column, equals, values = condition.partition("=")
        if not equals or not column.strip() or column.endswith(("<", ">", "!")) or values.startswith("="):
            raise InputError(f"a condition must be COLUMN=VALUE or COLUMN=A,B, such as month=7, not {condition!r}")
        where.setdefault(column.strip(), []).extend(value or None for value in _split(values) or [""])
    return where or None


def parse_rows(text: str | None) -> slice | None:
    """`Sample`'s rows= from "0:500", ":500" or "500:"."""
    if text is None:
        return None
    try:
        start, stop = (int(end) if end.strip() else None for end in text.split(":"))
    except ValueError:
        raise InputError(f"rows must be START:STOP, such as 0:500 or 500:, not {text!r}") from None
    return slice(start, stop)
