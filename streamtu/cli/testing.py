"""`streamtu test` and `streamtu plan`."""

import shlex
from inspect import signature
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
Group = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="A column that says whose row it is, such as a user.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Report = Annotated[str | None, typer.Option(metavar="FILE.html", help="Also write a page to show others.")]
Seed = Annotated[int, typer.Option(metavar="N", help="The seed.")]


@_job_options
def run_test(
    *,
    context: typer.Context,
    statistic: Any,
    samples: Samples,
    columns: Columns = None,
    alpha: Annotated[float, typer.Option(metavar="P", help="Reject at p-values up to this.")] = 0.05,
    tolerance: Annotated[
        float, typer.Option(metavar="EFFECT", help="Reject only an effect that is shown to be larger.")
    ] = 0.0,
    alternative: Annotated[str | None, typer.Option(help="circular, custom: two-sided, greater or less.")] = None,
    dependence: Annotated[
        str, typer.Option(help="auto allows for ordered rows; none takes them as independent.")
    ] = "auto",
    shuffle: Shuffle = False,
    group: Group = None,
    explain: Annotated[
        bool | None, typer.Option(help="mmd, energy: find which columns changed, as is the default.")
    ] = None,
    rng: Seed = 0,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with status 3 if rejected, and 4 if inconclusive.")
    ] = False,
    as_json: Json = False,
    report: Report = None,
    method: Any,
    engine: Any,
    reading: dict[str, Any],
) -> None:
    """Test whether two samples differ (mmd, energy) or are related (hsic, dcov, circular)."""
    from streamtu.present.page import check_output

    data = samples(statistic, reading)
    paths = [sample.source for sample in data]
    if report is not None:
        check_output(report, paths)
    result = tu.u_test(
        data,
        statistic,
        method=method,
        alpha=alpha,
        alternative=alternative,
        dependence=dependence,
        shuffle=shuffle,
        group=group,
        columns=parse_columns(columns),
        tolerance=tolerance,
        explain=statistic.compares if explain is None else explain,
        rng=rng,
        engine=engine,
    )
    try:
        show(result, as_json)
    finally:  # a reader that stops early, as `head` does, must not cost the report
        if report is not None:
            from streamtu.present.result_page import write_report

            write_report(result, report, command_line(context), paths)
    if check:
        raise typer.Exit({"not rejected": 0, "rejected": 3, "inconclusive": 4}[result.verdict])


def command_line(context: typer.Context) -> str:
    """This command for a shell, with no credential, and without the options that cannot change its result."""
    from streamtu.sources.locations import without_credentials

    words = ["streamtu", str(context.info_name)]
    skipped = {"check", "as_json", "report", *signature(engine_options).parameters}
    for parameter in sorted(context.command.params, key=lambda each: each.param_type_name != "argument"):
        value = context.params[str(parameter.name)]
        if value is None or value == parameter.default or parameter.name in skipped:
            continue
        if parameter.param_type_name == "argument":
            words += ["./" * path.startswith("-") + path for path in ([value] if isinstance(value, str) else value)]
        elif isinstance(value, bool):
            words.append((parameter.opts if value else parameter.secondary_opts)[0])
        else:
            for each in value if isinstance(value, list | tuple) else [value]:
                words += [parameter.opts[0], str(each)]
    return shlex.join(map(without_credentials, words))


@_job_options
def show_plan(
    *,
    statistic: Any,
    samples: Samples,
    columns: Columns = None,
    shuffle: Shuffle = False,
    group: Group = None,
    as_json: Json = False,
    method: Any,
    engine: Any,
    reading: dict[str, Any],
) -> None:
    """Show the route, tasks, reading and memory that a test would take, without running it."""
    options = {
        "method": method,
        "shuffle": shuffle,
        "group": group,
        "columns": parse_columns(columns),
        "engine": engine,
    }
    show(tu.plan(samples(statistic, reading), statistic, **options), as_json)
