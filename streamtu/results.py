"""What comes back: plain frozen records that print as sentences."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, is_dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from streamtu.text import printable

if TYPE_CHECKING:
    from streamtu.report.exhibits import Exhibits

SHOWN_CHANGES = 10  # in a result's text


def plain(value: Any) -> Any:
    """A value in the types of strict JSON, with None for a number that is not finite."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value) if field.name[0] != "_"}
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class Input:
    """What was understood of one sample."""

    name: str
    rows: int
    columns: tuple[str | int, ...]
    categories: tuple[str | int, ...]  # the columns that are not numbers
    left_out: tuple[tuple[str, str], ...]  # (column, why)
    notes: tuple[str, ...]

    def lines(self) -> list[str]:
        categories = set(self.categories)
        numbers = [name for name in self.columns if name not in categories]
        lines = [f"{self.name}: {counted(self.rows, 'row')}, {counted(len(self.columns), 'column')}"]
        if isinstance(self.columns[0], str):
            kinds = (("numbers", numbers), ("categories", self.categories))
            lines += [f"  {kind}: {some(names)}" for kind, names in kinds if names]
        if self.left_out:
            lines.append(f"  left out: {some([f'{name} ({why})' for name, why in self.left_out])}")
        return lines + [f"  {note}" for note in self.notes]


@dataclass(frozen=True)
class ColumnChange:
    """What happened to one column. Each pair of figures is X's and then Y's. docs/explain.md describes every field."""

    name: str | int
    kind: str
    summary: str
    size: float
    pvalue: float
    median: tuple[float, float] | None
    spread: tuple[float, float] | None
    missing: tuple[float, float]
    came: tuple[str, ...]
    went: tuple[str, ...]
    approximate: bool

    @property
    def title(self) -> str:
        return column_title(self.name)


@dataclass(frozen=True)
class PairChange:
    """Two columns that go together differently in the two samples."""

    names: tuple[str | int, str | int]
    summary: str
    correlation: tuple[float, float] | None
    pvalue: float

    @property
    def title(self) -> str:
        return " and ".join(map(column_title, self.names))


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """The outcome of `u_test`. docs/reference.md describes every field."""

    verdict: str
    summary: str
    pvalue: float
    statistic: float
    estimate: float
    interval: tuple[float, float]
    effect: float
    effect_interval: tuple[float, float]
    effect_wording: str
    block_estimates: np.ndarray
    explanation: str
    changed_columns: list[str | int]
    column_details: list[ColumnChange]
    changed_pairs: list[PairChange]
    reason: str
    unsteady_columns: tuple[str | int, ...]
    notes: tuple[str, ...]
    inputs: tuple[Input, ...]
    # What was asked.
    test: str
    method: str
    alpha: float
    alternative: str
    tolerance: float
    dependence: str
    shuffle: bool
    seed: int
    # How it was computed.
    route: str
    bandwidths: tuple[Any, ...]
    features: int | None
    blocks: int
    units: int
    null: str
    v: float | None
    _exhibits: "Exhibits"

    def to_dict(self) -> dict[str, Any]:
        """Every field, in the types of strict JSON."""
        return plain(self)

    def write_report(self, path: str | PathLike[str]) -> None:
        """Write one HTML page that works offline. It needs `pip install 'streamtu[report]'`."""
        from streamtu.report.result_page import write_report

        write_report(self, path)

    def __repr__(self) -> str:
        lines = [self.summary, *([self.reason] if self.reason else [])]
        for label, texts in self._facts():
            lines += _labelled(label, texts)
        return "\n".join(map(printable, lines))

    def _repr_html_(self) -> str:
        from streamtu.report.notebook import result_html

        return result_html(self)

    def _facts(self) -> list[tuple[str, list[str]]]:
        """What follows the summary, as labels and their lines."""
        changes = changes_of(self)
        shown, rest = changes[:SHOWN_CHANGES], len(changes) - SHOWN_CHANGES
        width = max((len(change.title) for change in shown if len(change.title) <= 30), default=0)
        lines = [self.explanation]
        lines += [f"  {change.title:<{width}}  {change.summary}" for change in shown]
        lines += [f"  and {rest:,} more, which --json and column_details list"] * (rest > 0)
        return [
            ("Effect", [effect_text(self)]),
            *([("Columns", lines)] if self.explanation else []),
            *computation_facts(self),
        ]


@dataclass(frozen=True, repr=False)
class Plan:
    """What a job would do. docs/reference.md describes every field."""

    route: str
    blocks: int
    runs: int
    tasks: int
    workers: int
    read_bytes: int
    peak_memory_bytes: int
    inputs: tuple[Input, ...]

    def to_dict(self) -> dict[str, Any]:
        """Every field, in the types of strict JSON."""
        return plain(self)

    def __repr__(self) -> str:
        lines = [
            f"The {self.route} route, with {counted(self.blocks, 'block')} and {counted(self.runs, 'run')}.",
            f"  Work:     {counted(self.tasks, 'task')} on {counted(self.workers, 'worker')}",
            f"  Reads:    {in_bytes(self.read_bytes)}, once decoded",
            f"  Memory:   at most {in_bytes(self.peak_memory_bytes)}",
        ]
        for label, texts in _input_facts(self.inputs):
            lines += _labelled(label, texts)
        return "\n".join(map(printable, lines))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def in_bytes(count: float) -> str:
    power = min(int(math.log10(max(count * 1.0005, 1)) // 3), 5)
    return f"{count / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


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
    return [
        ("Estimate", ["{:.3g} (95% interval {:.3g} to {:.3g})".format(result.estimate, *result.interval)]),
        ("Test", [test]),
        *(("Note", [note]) for note in result.notes),
        *_input_facts(result.inputs),
    ]


def _input_facts(inputs: tuple[Input, ...]) -> list[tuple[str, list[str]]]:
    facts = []
    for label, each in zip(("X", "Y") if len(inputs) > 1 else ("Data",), inputs, strict=True):
        first, *rest = each.lines()
        facts.append((label, [first.removeprefix(f"{label}: "), *(line.strip() for line in rest)]))
    return facts


def _labelled(label: str, texts: list[str]) -> list[str]:
    return [f"  {'' if index else f'{label}:':<10}{text}" for index, text in enumerate(texts)]


def column_title(name: str | int) -> str:
    return name if isinstance(name, str) else f"column {name}"


def some(names: Sequence[Any], most: int = 20) -> str:
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def figure(value: float, digits: int = 3) -> str:
    """A number to so many significant digits, or to the unit if it has more, and seldom with an exponent."""
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def figures(pair: Iterable[float], spread: float = 0.0) -> tuple[str, str]:
    """Two numbers, with digits enough to show a difference that matters beside the spread."""
    x, y = pair
    gap, size = max(abs(y - x), spread / 10), max(abs(x), abs(y))
    digits = min(max(3, math.ceil(math.log10(size) - math.log10(gap)) + 1), 12) if 0 < gap < size < math.inf else 3
    return figure(x, digits), figure(y, digits)


def percents(shares: Iterable[float]) -> tuple[str, str]:
    x, y = figures(100 * float(share) for share in shares)
    return f"{x}%", f"{y}%"
