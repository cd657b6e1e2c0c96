"""The report of a comparison."""

from collections.abc import Iterable
from functools import partial
from importlib.metadata import version
from os import PathLike
from typing import Any

from streamtu.analyses.compare.records import Comparison, Finding, Stretch
from streamtu.analyses.exhibits import Bars, Picture
from streamtu.core.text import printable
from streamtu.present import comparison as words
from streamtu.present import page, plots
from streamtu.present.finding import percent, phrase, title
from streamtu.present.inputs import input_facts, input_lines


def write_report(
    comparison: Comparison, path: str | PathLike[str], command: str = "", inputs: Iterable[str] = ()
) -> None:
    """`command` is the shell command that repeats the run, if it came from one, and `inputs` are its paths."""
    page.check_output(path)
    pictures, stretches, script = comparison._illustrations
    cards = [*map(_card, comparison.findings, pictures, stretches)]
    text = page.render(
        "comparison.html",
        result=comparison,
        headline=words.headline(comparison),
        evidence=words.evidence(comparison),
        rows=[(percent(each.share), title(each), phrase(each)) for each in comparison.findings],
        cards=[card for card in cards if card["plots"]],
        examples=words.example_table(comparison, len(comparison.examples)) if comparison.examples else [],
        facts=[*input_facts(comparison.inputs), *words.method_facts(comparison)],
        printable=printable,
        input_lines=input_lines,
        command=command,
        script=script,
        version=version("streamtu"),
    )
    page.write(path, text, inputs)


def _card(finding: Finding, picture: Picture, stretch: Stretch | None) -> dict[str, Any]:
    name, drawn = title(finding), []
    if picture:
        drawn.append(page.plot(partial(plots.distributions, picture, name), f"Both samples in {finding.summary}"))
    if stretch and finding.rows and finding.sample:
        draw = partial(plots.stretch, stretch, finding.rows, finding.sample)
        drawn.append(page.plot(draw, f"Along the rows: {finding.summary}", height=2))
    others = picture.others if isinstance(picture, Bars) else 0
    return {"title": name, "phrase": phrase(finding), "plots": drawn, "others": others}
