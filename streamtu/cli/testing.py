"""`streamtu test` and `streamtu plan`."""

from typing import Annotated, Any

import typer

import streamtu as tu
from streamtu.cli.choices import method_options, statistic_options
from streamtu.cli.engine import engine_options
from streamtu.cli.groups import option_groups
from streamtu.cli.output import show
from streamtu.cli.reading import parse_columns, reading_options
from streamtu.cli.samples import Samples, sample_options

_job_options = option_groups(
    statistic=statistic_options,
    samples=sample_options,
    method=method_options,
    engine=engine_options,
    reading=reading_options,
)
Columns = Annotated[str | None, typer.Option(metavar="A,B", help="Use only these columns, by name or position.")]
Shuffle = Annotated[bool, typer.Option("--shuffle", help="The order of the rows means nothing, as in a sorted table.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


@_job_options
def run_test(
    *,
    statistic: Any,
    samples: Samples,
    columns: Columns = None,
    alpha: Annotated[float, typer.Option(help="Reject at p-values up to this.")] = 0.05,
    tolerance: Annotated[float, typer.Option(help="Reject only an effect that is shown to be larger.")] = 0.0,
    alternative: Annotated[str | None, typer.Option(help="circular, custom: two-sided, greater or less.")] = None,
    dependence: Annotated[
        str, typer.Option(help="auto allows for ordered rows; none takes them as independent.")
    ] = "auto",
    shuffle: Shuffle = False,
    explain: Annotated[bool, typer.Option(help="Find which columns changed, in one more pass.")] = True,
    rng: Annotated[int, typer.Option(help="The seed.")] = 0,
    check: Annotated[bool, typer.Option("--check", help="Exit with status 3 if the null is rejected.")] = False,
    as_json: Json = False,
    method: Any,
    engine: Any,
    reading: dict[str, Any],
) -> None:
    """Test whether two samples differ (mmd, energy) or are related (hsic, dcov, circular)."""
    result = tu.u_test(
        samples(statistic, reading),
        statistic,
        method=method,
        alpha=alpha,
        alternative=alternative,
        dependence=dependence,
        shuffle=shuffle,
        columns=parse_columns(columns),
        tolerance=tolerance,
        explain=explain,
        rng=rng,
        engine=engine,
    )
    show(result, as_json)
    if check and result.verdict == "rejected":
        raise typer.Exit(3)


@_job_options
def show_plan(
    *,
    statistic: Any,
    samples: Samples,
    columns: Columns = None,
    shuffle: Shuffle = False,
    as_json: Json = False,
    method: Any,
    engine: Any,
    reading: dict[str, Any],
) -> None:
    """Show the route, tasks, reading and memory that a test would take, without running it."""
    options = {"method": method, "shuffle": shuffle, "columns": parse_columns(columns), "engine": engine}
    show(tu.plan(samples(statistic, reading), statistic, **options), as_json)
