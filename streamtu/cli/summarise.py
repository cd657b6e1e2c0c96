"""`streamtu summarise`."""

from typing import Annotated, Any

import typer

import streamtu as tu
from streamtu.cli.engine import engine_options
from streamtu.cli.groups import option_groups
from streamtu.cli.output import show
from streamtu.cli.reading import parse_columns, reading_options
from streamtu.cli.samples import OneSample, one_sample_options
from streamtu.cli.scan import Time
from streamtu.cli.testing import Columns, Group, Json, Seed


@option_groups(sample=one_sample_options, engine=engine_options, reading=reading_options)
def summarise(
    *,
    sample: OneSample,
    out: Annotated[str, typer.Argument(metavar="OUT", help="The file to write, such as january.summary.")],
    like: Annotated[
        str | None, typer.Option(metavar="SUMMARY", help="Use its sketch, so that the two can be added or compared.")
    ] = None,
    columns: Columns = None,
    time: Time = None,
    group: Group = None,
    rng: Seed = 0,
    as_json: Json = False,
    engine: Any,
    reading: dict[str, Any],
) -> None:
    """Save a small file that stands in for X's rows in compare and scan."""
    from streamtu.analyses.summaries.storage import check_target
    from streamtu.sources.locations import check_outside

    x = sample(reading)
    check_outside(out, [x.source], "the summary")
    check_target(out)
    summary = tu.summarise(x, like=like, columns=parse_columns(columns), time=time, group=group, rng=rng, engine=engine)
    summary.save(out)
    show(summary, as_json)
