"""What was read, as labelled lines. Every record that has `inputs` ends with them."""

from streamtu.analyses.results import Input
from streamtu.core.text import counted, some


def input_lines(sample: Input) -> list[str]:
    categories = set(sample.categories)
    numbers = [name for name in sample.columns if name not in categories]
    lines = [f"{sample.name}: {counted(sample.rows, 'row')}, {counted(len(sample.columns), 'column')}"]
    if isinstance(sample.columns[0], str):
        kinds = (("numbers", numbers), ("categories", sample.categories))
        lines += [f"  {kind}: {some(names)}" for kind, names in kinds if names]
    if sample.left_out:
        lines.append(f"  left out: {some([f'{name} ({why})' for name, why in sample.left_out])}")
    return lines + [f"  {note}" for note in sample.notes]


def input_facts(inputs: tuple[Input, ...]) -> list[tuple[str, list[str]]]:
    facts = []
    for label, each in zip(("X", "Y") if len(inputs) > 1 else ("Data",), inputs, strict=True):
        first, *rest = input_lines(each)
        facts.append((label, [first.removeprefix(f"{label}: "), *(line.strip() for line in rest)]))
    return facts


def labelled(label: str, texts: list[str]) -> list[str]:
    return [f"  {'' if index else f'{label}:':<10}{text}" for index, text in enumerate(texts)]
