"""The options that say how to read a file, declared once for every command, and parsers for parts of a table."""

import csv
import re
from enum import StrEnum
from typing import Annotated, Any

from streamtu.cli.groups import given, panel
from streamtu.core.errors import InputError


class AbsentChunks(StrEnum):
    refuse = "refuse"
    fill = "fill"


_option = panel("Reading")


def reading_options(
    exclude: Annotated[str | None, _option("Columns to leave out.", "A,B")] = None,
    separator: Annotated[str | None, _option("CSV: the character between fields, or 'tab'.", "CHAR")] = None,
    decimal: Annotated[str | None, _option("CSV: the decimal mark.", "CHAR")] = None,
    thousands: Annotated[str | None, _option("CSV: the mark between thousands.", "CHAR")] = None,
    encoding: Annotated[str | None, _option("CSV: the text encoding.", "NAME")] = None,
    header: Annotated[bool | None, _option("CSV: whether the first row holds names.")] = None,
    skip_rows: Annotated[int | None, _option("CSV: the number of lines above the table.", "N")] = None,
    missing: Annotated[list[str] | None, _option("CSV: another spelling of missing. May be repeated.", "TEXT")] = None,
    categories: Annotated[str | None, _option("Columns of numbers to read as categories.", "A,B")] = None,
    absent_chunks: Annotated[AbsentChunks | None, _option("Zarr: 'fill' reads unwritten rows as the fill.")] = None,
) -> dict[str, Any]:
    """Keywords for `Sample`."""
    return given(
        exclude=parse_columns(exclude),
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


def parse_where(conditions: list[str] | None) -> dict[str, list[Any]] | None:
    """`Sample`'s where= from ["month=6,7", "time>=2013-10-24"]. An empty value stands for a missing one."""
    where: dict[str, list[Any]] = {}
    ranges: dict[str, dict[str, tuple[str, bool]]] = {}  # each end's text, and whether the range has it
    for condition in conditions or ():
        match = re.fullmatch(r"([^=]*?)([<>]?=)(.*)" if "=" in condition else r"(.*?)([<>])(.*)", condition, re.DOTALL)
        column, sign, text = (part.strip() for part in (match.groups() if match else ("", "", "")))
        if not column or column.endswith(("!", "<")) or text.startswith("=") or (sign != "=" and text[:1] in "<>"):
            raise InputError(f"a condition must be like month=7, month=6,7 or 'time>=2013-10-24', not {condition!r}")
        if sign == "=":
            where.setdefault(column, []).extend(value or None for value in _split(text) or [""])
        elif sign[0] in ranges.setdefault(column, {}):
            raise InputError(f"{column} has two conditions with {sign[0]}: keep the narrower one")
        else:
            ranges[column][sign[0]] = text, sign.endswith("=")
    for column, ends in ranges.items():
        if column in where:
            raise InputError(f"{column} has both values and a range: give one or the other")
        low, has_low = ends.get(">", (None, True))
        high, has_high = ends.get("<", (None, False))
        closed = {(True, True): "both", (False, True): "right", (False, False): "neither"}.get((has_low, has_high))
        where[column] = [slice(low, high, closed)]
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
