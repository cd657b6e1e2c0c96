"""The arguments that say which rows and columns make each sample."""

from collections.abc import Callable
from typing import Annotated, Any

import typer

import streamtu as tu
from streamtu.cli.groups import panel
from streamtu.cli.reading import parse_columns, parse_rows, parse_where
from streamtu.core.errors import InputError

Samples = Callable[[Any, dict[str, Any]], tuple[Any, ...]]
OneSample = Callable[[dict[str, Any]], Any]


_option = panel("Parts of a table")


def sample_options(
    first: Annotated[
        str, typer.Argument(metavar="X", help="A file, folder or pattern of Parquet, CSV, Zarr and more.")
    ],
    second: Annotated[str | None, typer.Argument(metavar="Y", help="Another, unless both are parts of X.")] = None,
    x: Annotated[str | None, _option("The columns of X's side, where Y's are others.", "A,B", "--x")] = None,
    y: Annotated[str | None, _option("The columns of Y's side.", "A,B", "--y")] = None,
    x_where: Annotated[
        list[str] | None, _option("X is the rows with A=1,2 or with 'A>=5'. May be repeated.", "A=1")
    ] = None,
    y_where: Annotated[list[str] | None, _option("Likewise for Y.", "A=2")] = None,
    where: Annotated[list[str] | None, _option("Likewise for both.", "B=3")] = None,
    x_rows: Annotated[str | None, _option("X is this range of rows, counted from 0.", "0:500")] = None,
    y_rows: Annotated[str | None, _option("Likewise for Y.", "500:")] = None,
    rows: Annotated[str | None, _option("Likewise for both.", "START:STOP")] = None,
) -> Samples:
    def samples(statistic: Any, reading: dict[str, Any]) -> tuple[Any, ...]:
        if rows and (x_rows or y_rows):
            raise InputError("give --rows, or --x-rows and --y-rows, not both")
        sides = [(first, x, x_where, x_rows), (second or first, y, y_where, y_rows)]
        if not second and not all(any(side[1:]) for side in sides):
            if 1 not in statistic.sample_counts or any(sides[1][1:]):
                parts = "--x-where and --y-where, or --x-rows and --y-rows" if statistic.compares else "--x and --y"
                raise InputError(
                    f"two samples are needed: give a second file, or pick two parts of this one with {parts}"
                )
            sides.pop()
        return tuple(
            tu.Sample(
                path,
                columns=parse_columns(names),
                where=parse_where([*(where or ()), *(conditions or ())]),
                rows=parse_rows(span or rows),
                **reading,
            )
            for path, names, conditions, span in sides
        )

    return samples


def one_sample_options(
    first: Annotated[
        str, typer.Argument(metavar="X", help="A file, folder or pattern of Parquet, CSV, Zarr and more.")
    ],
    where: Annotated[
        list[str] | None, _option("Only the rows with A=1,2 or with 'A>=5'. May be repeated.", "A=1")
    ] = None,
    rows: Annotated[str | None, _option("Only this range of rows, counted from 0.", "START:STOP")] = None,
) -> OneSample:
    return lambda reading: tu.Sample(first, where=parse_where(where), rows=parse_rows(rows), **reading)
