"""`streamtu scan`."""

from typing import Annotated, Any

import typer

import streamtu as tu
from streamtu.cli.compare import Alpha, Check, Tolerance, finish
from streamtu.cli.engine import engine_options
from streamtu.cli.groups import option_groups
from streamtu.cli.reading import parse_columns, reading_options
from streamtu.cli.samples import OneSample, one_sample_options
from streamtu.cli.testing import Columns, Json, Report, Seed

Time = Annotated[str | None, typer.Option(metavar="COLUMN", help="A column that says when each row is from.")]


@option_groups(sample=one_sample_options, engine=engine_options, reading=reading_options)
def scan(
    *,
    context: typer.Context,
    sample: OneSample,
    time: Time = None,
    columns: Columns = None,
    alpha: Alpha = 0.05,
    tolerance: Tolerance = 0.0,
    rng: Seed = 0,
    check: Check = False,
    as_json: Json = False,
    report: Report = None,
    engine: Any,
    reading: dict[str, Any],
) -> None:
    """Find when X changed: each change's row and time, and what it was."""
    from streamtu.present.page import check_output

    x = sample(reading)
    if report is not None:
        check_output(report, [x.source])
    result = tu.scan(
        x, time=time, columns=parse_columns(columns), alpha=alpha, tolerance=tolerance, rng=rng, engine=engine
    )
    finish(result, context, [x.source], as_json=as_json, report=report, check=check)
