"""A result as a notebook shows it. This needs no extra package, and takes the notebook's own colours."""

from html import escape
from typing import Any

from streamtu.analyses.compare.records import Comparison
from streamtu.analyses.results import Result
from streamtu.core.text import printable
from streamtu.present.comparison import SHOWN_FINDINGS, method_facts
from streamtu.present.finding import percent, phrase, title
from streamtu.present.inputs import input_facts
from streamtu.present.result import SHOWN_CHANGES, changes_of, computation_facts, effect_text

_CELL = 'style="text-align:left;vertical-align:top;white-space:pre-wrap;overflow-wrap:anywhere"'
_COLOURS = {"rejected": "#b3261e", "changed": "#b3261e", "inconclusive": "#d9730d"}
_QUIET = "#1f66b3"


def result_html(result: Result) -> str:
    changes = changes_of(result)
    rows = [_row("Effect", [effect_text(result)])]
    if result.explanation:
        more = f" These are the first {SHOWN_CHANGES}." * (len(changes) > SHOWN_CHANGES)
        rows.append(_row("Columns", [result.explanation + more]))
        rows += [_row(change.title, [change.summary], "td") for change in changes[:SHOWN_CHANGES]]
    rows += [_row(label, lines) for label, lines in computation_facts(result)]
    return _framed(result, rows)


def comparison_html(comparison: Comparison) -> str:
    shown = comparison.findings[:SHOWN_FINDINGS]
    rows = [_row(title(each), [f"{phrase(each)} [{percent(each.share)} of rows]"], "td") for each in shown]
    if len(comparison.findings) > len(shown):
        rows.append(_row("", [f"and {len(comparison.findings) - len(shown):,} more, which findings lists"]))
    rows += [_row("Where", [segment.summary]) for segment in comparison.segments]
    rows += [_row("Note", [note]) for note in comparison.notes]
    rows += [_row(label, lines) for label, lines in (*input_facts(comparison.inputs), *method_facts(comparison))]
    return _framed(comparison, rows)


def listing_html(result: Any, rows: list[tuple[str, list[str]]]) -> str:
    """Any record that has a verdict, above some labels and their lines."""
    return _framed(result, [_row(label, lines) for label, lines in rows])


def _framed(result: Result | Comparison, rows: list[str]) -> str:
    reason = f"<p>{_text(result.reason)}</p>" if result.reason else ""
    # Both classes keep MathJax from reading a name such as $x_1$ as a formula.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" '
        f'style="border-left:4px solid {_COLOURS.get(result.verdict, _QUIET)};padding-left:12px">'
        f"<p><strong>{_text(result.summary)}</strong></p>{reason}<table>{''.join(rows)}</table></div>"
    )


def _row(label: str, lines: list[str], tag: str = "th") -> str:
    return f"<tr><{tag} {_CELL}>{_text(label)}</{tag}><td {_CELL}>{'<br>'.join(map(_text, lines))}</td></tr>"


def _text(text: str) -> str:
    return escape(printable(text))
