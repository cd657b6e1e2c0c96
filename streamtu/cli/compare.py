"""`streamtu compare`."""

from typing import Annotated, Any

import typer

import streamtu as tu
from streamtu.cli.engine import engine_options
from streamtu.cli.groups import option_groups
from streamtu.cli.output import show
from streamtu.cli.reading import parse_columns, reading_options
from streamtu.cli.samples import Samples, sample_options
from streamtu.cli.testing import Columns, Group, Json, Report, Seed, Shuffle, command_line

STATUSES = {"no change found": 0, "changed": 3, "inconclusive": 4}
Alpha = Annotated[float, typer.Option(metavar="P", help="The most chance of any finding, if nothing changed.")]
Tolerance = Annotated[
    float, typer.Option(metavar="SHARE", help="Report only what concerns more than this share of the rows.")
]
Check = Annotated[bool, typer.Option("--check", help="Exit with status 3 if it changed, and 4 if inconclusive.")]


@option_groups(samples=sample_options, engine=engine_options, reading=reading_options)
def compare(
    *,
    context: typer.Context,
    samples: Samples,
    columns: Columns = None,
    group: Group = None,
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

    x, y = samples(tu.MMD, reading)
    paths = [x.source, y.source]
    if report is not None:
        check_output(report, paths)
    result = tu.compare(
        x,
        y,
        columns=parse_columns(columns),
        group=group,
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
