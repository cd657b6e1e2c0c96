"""A plan in words."""

from streamtu.analyses.results import Plan
from streamtu.core.text import counted, in_bytes, printable
from streamtu.present.inputs import input_facts, labelled


def text(plan: Plan) -> str:
    lines = [
        f"The {plan.route} route, with {counted(plan.blocks, 'block')} and {counted(plan.runs, 'run')}.",
        f"  Work:     {counted(plan.tasks, 'task')} on {counted(plan.workers, 'worker')}",
        f"  Reads:    {in_bytes(plan.read_bytes)}, once decoded",
        f"  Memory:   at most {in_bytes(plan.peak_memory_bytes)}",
    ]
    for label, texts in input_facts(plan.inputs):
        lines += labelled(label, texts)
    return "\n".join(map(printable, lines))
