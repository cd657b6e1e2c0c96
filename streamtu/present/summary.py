"""A summary in words."""

from streamtu.analyses.summaries.api import Summary
from streamtu.core.text import column_title, counted, printable
from streamtu.present.inputs import input_facts, labelled


def text(summary: Summary) -> str:
    lines = [f"A summary of {counted(summary.rows, 'row')}, with sketch {summary.sketch}."]
    facts = input_facts(summary.inputs)
    for label, key in (("Time", summary.time), ("Group", summary.group)):
        if key is not None:
            facts.append((label, [column_title(key)]))
    for label, texts in facts:
        lines += labelled(label, texts)
    return "\n".join(map(printable, lines))
