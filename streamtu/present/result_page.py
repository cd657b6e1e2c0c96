"""The report of a test."""

from collections.abc import Iterable
from functools import partial
from importlib.metadata import version
from os import PathLike
from typing import Any

import numpy as np

from streamtu.analyses.exhibits import Bars, Picture
from streamtu.analyses.results import ColumnChange, PairChange, Result
from streamtu.core.text import figure, figures, percents, printable
from streamtu.inference.nulls import spectral_law
from streamtu.present import page, plots
from streamtu.present.along import course, strongest_span
from streamtu.present.inputs import input_lines
from streamtu.present.result import EVIDENCE, changes_of, computation_facts, effect_text

_DRAWS = 40_000


def write_report(result: Result, path: str | PathLike[str], command: str = "", inputs: Iterable[str] = ()) -> None:
    """`command` is the shell command that repeats the run, if it came from one, and `inputs` are its paths."""
    page.check_output(path)
    changes = changes_of(result)
    pictures = result._exhibits.pictures
    text = page.render(
        "result.html",
        result=result,
        printable=printable,
        input_lines=input_lines,
        effect=effect_text(result),
        tolerance=_against_tolerance(result),
        effect_plot=page.plot(partial(plots.effect, result), "The effect and its interval", height=1.1, wide=True),
        cards=[*map(_card, changes, pictures)],
        explainable=result._exhibits.explainable,
        rest=changes[len(pictures) :],
        along=_along(result),
        null=_null(result),
        facts=computation_facts(result),
        command=command,
        script=result._exhibits.script,
        version=version("streamtu"),
    )
    page.write(path, text, inputs)


def _against_tolerance(result: Result) -> str:
    if not result.tolerance:
        return "No tolerance was set, so any departure that is clear counts, however small."
    if result.verdict == "rejected":
        return f"That is shown to exceed the tolerance of {result.tolerance:g}."
    if result.effect_interval[1] < result.tolerance:
        return f"The whole interval lies within the tolerance of {result.tolerance:g}."
    return f"That is not shown to exceed the tolerance of {result.tolerance:g}, nor to lie within it."


def _card(change: ColumnChange | PairChange, picture: Picture) -> dict[str, Any]:
    plot = picture and page.plot(partial(plots.distributions, picture, change.title), f"Both samples in {change.title}")
    rows = []
    if isinstance(change, ColumnChange):
        if change.median and change.spread:
            about = ", about" * change.approximate
            medians = figures(change.median, max(change.spread))
            spreads = figures(change.spread)
            rows += [(f"median{about}", *medians), (f"spread{about}", *spreads)]
        if any(change.missing):
            rows.append(("missing", *percents(change.missing)))
    return {"change": change, "plot": plot, "rows": rows, "others": picture.others if isinstance(picture, Bars) else 0}


def _along(result: Result) -> dict[str, str]:
    if result.shuffle:
        return {"text": "The rows were shuffled, since their order means nothing.", "plot": ""}
    if result.group is not None:
        return {"text": "The rows were taken by group, and not in their order.", "plot": ""}
    along = course(result._exhibits.table)
    origin = result._exhibits.null_value
    rows = result.inputs[0].rows if result.inputs[0].rows == result.inputs[-1].rows else None
    span = strongest_span(along) if result.verdict != "not rejected" else None
    if span is None:
        text = "No one part of the rows stands out."
    elif rows:
        text = "Most of it lies in about rows {} to {}.".format(*(figure(end * rows) for end in span))
    else:
        text = "Most of it lies from {:.0%} to {:.0%} of the way through the samples.".format(*span)
    draw = partial(plots.along_rows, along, origin, origin + result._exhibits.table.run_estimate(), rows)
    return {"text": text, "plot": page.plot(draw, "The estimate along the rows", wide=True)}


def _null(result: Result) -> dict[str, str]:
    table = result._exhibits.independent
    origin = result._exhibits.null_value
    if result.evidence in ("levels", "local"):
        return {"text": f"The p-value is {result.pvalue:.2g}, and rests on {EVIDENCE[result.evidence]}.", "plot": ""}
    if "long-run" in result.pvalues:  # slow noise adds to the estimate, and to what chance would give
        origin = result.estimate - table.run_estimate()
    draws = origin + spectral_law(table).sample(_DRAWS, np.random.default_rng(0))
    text = f"The statistic is {result.statistic:.3g}, and its p-value is {result.pvalue:.2g}."
    if not np.ptp(draws) > 1e-9 * abs(origin):
        return {
            "text": f"{text} Nothing varies from one run of rows to the next, so there is no law to draw.",
            "plot": "",
        }
    text += " The plot shows the estimate that it rests on, against the values that chance would give."
    doubted = result.verdict == "inconclusive"
    if doubted:
        text += " These rows tell little of what chance can do, so the p-value allows for more than is drawn."
    if result.tolerance:
        text += " The plot is for no effect at all, while the p-value is for an effect as large as the tolerance."
    draw = partial(plots.against_null, draws, origin + table.run_estimate(), doubted)
    return {"text": text, "plot": page.plot(draw, "The estimate against its null law", height=2.3, wide=True)}
