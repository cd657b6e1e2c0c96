"""`streamtu compare`."""

from dataclasses import replace
from typing import Annotated, Any

import typer

import streamtu as tu
from streamtu.cli.engine import engine_options
from streamtu.cli.groups import option_groups
from streamtu.cli.output import show
from streamtu.cli.reading import parse_columns, reading_options
from streamtu.cli.samples import Samples, sample_options
from streamtu.cli.testing import Columns, Group, Json, Report, Seed, Shuffle, command_line
from streamtu.core.errors import InputError

STATUSES = {"no change found": 0, "changed": 3, "inconclusive": 4}
Alpha = Annotated[float, typer.Option(metavar="P", help="The most chance of any finding, if nothing changed.")]
Tolerance = Annotated[
    float, typer.Option(metavar="SHARE", help="Report only what concerns more than this share of the rows.")
]
Check = Annotated[bool, typer.Option("--check", help="Exit with status 3 if it changed, and 4 if inconclusive.")]


class _OneTable:
    """What `sample_options` must know of --by."""

    sample_counts = (1,)
    compares = True


@option_groups(samples=sample_options, engine=engine_options, reading=reading_options)
def compare(
    *,
    context: typer.Context,
    samples: Samples,
    more: Annotated[
        list[str] | None, typer.Argument(metavar="Z...", help="Further samples.", show_default=False)
    ] = None,
    columns: Columns = None,
    group: Group = None,
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Compare the parts of X that this column tells apart.")
    ] = None,
    alpha: Alpha = 0.05,
    tolerance: Tolerance = 0.0,
    shuffle: Shuffle = False,
    rng: Seed = 0,
    check: Check = False,
    as_json: Json = False,
    report: Report = None,
    engine: Any,
    reading: dict[str, Any],
) -> None:
    """Find whether Y differs from X, in which columns, how, and in which rows."""
    from streamtu.present.page import check_output

    data = samples(tu.MMD if by is None else _OneTable, reading)
    if more and any(context.params[f"{side}{option}"] for side in "xy" for option in ("", "_where", "_rows")):
        raise InputError("options for X's or Y's side alone need just two samples: use --columns, --where or --rows")
    data += tuple(replace(data[0], source=path) for path in more or ())
    paths = [sample.source for sample in data]
    if report is not None:
        check_output(report, paths)
    result = tu.compare(
        *data,
        columns=parse_columns(columns),
        group=group,
        by=by,
        alpha=alpha,
        tolerance=tolerance,
        shuffle=shuffle,
        rng=rng,
        engine=engine,
    )
    finish(result, context, paths, as_json=as_json, report=report, check=check)


def finish(
    result: Any, context: typer.Context, paths: list[str], *, as_json: bool, report: str | None, check: bool
) -> None:
    """Print a result, write its report, and exit with its status."""
    try:
        show(result, as_json)
    finally:  # a reader that stops early, as `head` does, must not cost the report
        if report is not None:
            result._presenter.write_report(result, report, command_line(context), paths)
    if check:
        raise typer.Exit(STATUSES[result.verdict])
