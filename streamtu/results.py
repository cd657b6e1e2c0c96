"""What comes back: plain frozen records that print as sentences."""

import math
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """A value in the types of strict JSON, with None for a number that is not finite."""
    if is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in fields(value)}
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
        numbers = (
            [name for name in self.columns if name not in set(self.categories)] if self.categories else self.columns
        )
        lines = [f"{self.name}: {counted(self.rows, 'row')}, {counted(len(self.columns), 'column')}"]
        if isinstance(self.columns[0], str):
            kinds = (("numbers", numbers), ("categories", self.categories))
            lines += [f"  {kind}: {_some(names)}" for kind, names in kinds if names]
        if self.left_out:
            lines.append(f"  left out: {_some([f'{name} ({why})' for name, why in self.left_out])}")
        return lines + [f"  {note}" for note in self.notes]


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

    def to_dict(self) -> dict[str, Any]:
        """Every field, in the types of strict JSON."""
        return plain(self)

    def __repr__(self) -> str:
        low, high = (f"{end:.2g}" for end in self.effect_interval)
        route = f"{self.features} features" if self.features else self.route
        lines = [
            self.summary,
            *([self.reason] if self.reason else []),
            f"  Effect:   {self.effect_wording.format(f'{self.effect:.2g}')} (95% interval {low} to {high})",
            f"  Estimate: {self.estimate:.3g} (95% interval {self.interval[0]:.3g} to {self.interval[1]:.3g})",
            f"  Test:     {self.test.partition('(')[0]} ({route}), {self.method.partition('(')[0]} statistic "
            f"{self.statistic:.3g} from {counted(self.blocks, 'block')}, {counted(self.units, 'independent unit')}",
            *(f"  Note:     {note}" for note in self.notes),
        ]
        return "\n".join(lines + _inputs(self.inputs))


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
        return "\n".join(lines + _inputs(self.inputs))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def in_bytes(count: float) -> str:
    power = min(int(math.log10(max(count * 1.0005, 1)) // 3), 5)
    return f"{count / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def _inputs(inputs: tuple[Input, ...]) -> list[str]:
    lines = []
    for label, each in zip(("X:", "Y:") if len(inputs) > 1 else ("Data:",), inputs, strict=True):
        first, *rest = each.lines()
        lines += [f"  {label:<10}{first.removeprefix(f'{label} ')}", *(f"{'':10}{line}" for line in rest)]
    return lines


def _some(names: Any, most: int = 20) -> str:
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")
