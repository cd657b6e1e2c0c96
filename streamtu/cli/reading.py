"""The options that say how to read a file, declared once for every command, and parsers for parts of a table."""

import csv
import functools
import inspect
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Any

import typer

from streamtu.errors import InputError


class AbsentChunks(StrEnum):
    refuse = "refuse"
    fill = "fill"


def _option(name: str, kind: Any, text: str, *flags: str, metavar: str | None = None) -> inspect.Parameter:
    option = typer.Option(*flags, help=text, metavar=metavar, show_default=False, rich_help_panel="Reading")
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[kind, option])


_OPTIONS = (
    _option("separator", str | None, "CSV: the character between fields, or 'tab'.", metavar="CHAR"),
    _option("decimal", str | None, "CSV: the decimal mark.", metavar="CHAR"),
    _option("thousands", str | None, "CSV: the mark between thousands.", metavar="CHAR"),
    _option("encoding", str | None, "CSV: the text encoding.", metavar="NAME"),
    _option("header", bool | None, "CSV: whether the first row holds names.", "--header/--no-header"),
    _option("skip_rows", int | None, "CSV: the number of lines above the table.", metavar="N"),
    _option("missing", list[str] | None, "CSV: another spelling of a missing value. May be repeated.", metavar="TEXT"),
    _option("categories", str | None, "CSV: columns to read as categories, though they hold numbers.", metavar="A,B"),
    _option("absent_chunks", AbsentChunks | None, "Zarr: 'fill' reads rows with nothing stored as the fill value."),
)


def with_reading_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Replace a command's `reading` parameter by the reading options. It receives them as keywords for `Sample`."""
    signature = inspect.signature(command, eval_str=True)
    parameters = [*(parameter for name, parameter in signature.parameters.items() if name != "reading"), *_OPTIONS]

    @functools.wraps(command)
    def run(**arguments: Any) -> Any:
        given = {option.name: arguments.pop(option.name, None) for option in _OPTIONS}
        given["separator"] = "\t" if given["separator"] in ("tab", r"\t") else given["separator"]
        given["categories"] = parse_columns(given["categories"])
        given["absent_chunks"] = given["absent_chunks"] and str(given["absent_chunks"])
        return command(**arguments, reading={name: value for name, value in given.items() if value not in (None, [])})

    run.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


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
