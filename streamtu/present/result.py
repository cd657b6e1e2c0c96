"""A test's result in words. Its other forms are imported when they are asked for."""

from os import PathLike

from streamtu.analyses.results import ColumnChange, PairChange, Result
from streamtu.core.text import clauses, counted, figure, printable
from streamtu.present.inputs import input_facts, labelled
from streamtu.present.verdict import notes as notes
from streamtu.present.verdict import reason as reason
from streamtu.present.verdict import summary as summary

SHOWN_CHANGES = 10
EVIDENCE = {
    "hermite": "the Hermite limit",
    "spectral": "the spectral law of the estimate",
    "resample": "resampling",
    "student": "Student's law",
    "long-run": "the long-run noise of the ordered rows",
    "shifted": "the relation that remains when one side is shifted in time",
    "local": "the relation within short stretches of rows",
    "levels": "the level of one column, beside its own wander",
    "rare event": "the chance of missing a rare event",
    "tolerance": "the tolerance",
    "order": "the order of the rows, which this route cannot allow for",
}


def text(result: Result) -> str:
    lines = [result.summary, *([result.reason] if result.reason else [])]
    for label, texts in _facts(result):
        lines += labelled(label, texts)
    return "\n".join(map(printable, lines))


def html(result: Result) -> str:
    from streamtu.present.notebook import result_html

    return result_html(result)


def write_report(result: Result, path: str | PathLike[str]) -> None:
    from streamtu.present import result_page

    result_page.write_report(result, path)


def explanation(result: Result) -> str:
    if result._explained is None:
        return ""
    unsteady = result._explained.unsteady
    aside = f" Too unsteady along the rows to judge: {clauses(unsteady, 3)}." if unsteady else ""
    return _explanation(result, bool(unsteady)) + aside


def _explanation(result: Result, has_unsteady: bool) -> str:
    changed = len(result.changed_columns)
    count = len(result.inputs[0].columns)
    share = "The one column" if count == 1 else f"{changed:,} of {counted(count, 'column')}"
    if changed and result.verdict == "rejected":
        return f"{share} changed{', and so did the relation between columns' if result.changed_pairs else ''}."
    if changed and result.tolerance:
        return f"{share} did change, although the effect as a whole was not shown to exceed the tolerance."
    if changed:
        return f"The test as a whole did not reject, but {share.lower()} changed clearly when tested alone."
    if result.verdict != "rejected" or has_unsteady:
        return "No column changed clearly when tested alone."
    if result.changed_pairs:
        return "No column changed by itself: what changed is the relation between columns."
    return "No column changed clearly by itself: the change is in the relation between columns, or is slight."


def _facts(result: Result) -> list[tuple[str, list[str]]]:
    """What follows the summary, as labels and their lines."""
    changes = changes_of(result)
    shown = changes[:SHOWN_CHANGES]
    rest = len(changes) - SHOWN_CHANGES
    width = max((len(change.title) for change in shown if len(change.title) <= 30), default=0)
    lines = [result.explanation]
    lines += [f"  {change.title:<{width}}  {change.summary}" for change in shown]
    if rest > 0:
        lines.append(f"  and {rest:,} more, which --json and column_details list")
    return [
        ("Effect", [effect_text(result)]),
        *([("Columns", lines)] if result.explanation else []),
        *computation_facts(result),
    ]


def changes_of(result: Result) -> list[ColumnChange | PairChange]:
    return [*result.column_details, *result.changed_pairs]


def effect_text(result: Result) -> str:
    low, high = (figure(end, 2) for end in result.effect_interval)
    if result.effect > 0:
        return f"{result.effect_wording.format(figure(result.effect, 2))} (95% interval {low} to {high})"
    if result.effect_interval[1] > 0:
        return f"none measured; at the top of its 95% interval, {result.effect_wording.format(high)}"
    return "none"


def computation_facts(result: Result) -> list[tuple[str, list[str]]]:
    """The estimate, how it was tested and what was read, as labels and their lines."""
    statistic, method = (text.partition("(")[0] for text in (result.test, result.method))
    route = f"{result.features} features" if result.features else result.route
    test = (
        f"{statistic} ({route}), {method} statistic {result.statistic:.3g} from "
        f"{counted(result.blocks, 'block')}, {counted(result.units, 'independent unit')}"
    )
    estimate = "{:.3g} (95% interval {:.3g} to {:.3g})".format(result.estimate, *result.interval)
    if result.estimate < result.interval[0]:
        estimate += "; an unbiased estimate can fall below 0, though the true value cannot"
    return [
        ("Estimate", [estimate]),
        ("Test", [test, f"decided by {EVIDENCE[result.evidence]}"]),
        *(("Note", [note]) for note in result.notes),
        *input_facts(result.inputs),
    ]
