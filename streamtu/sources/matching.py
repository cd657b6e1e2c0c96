"""Which columns of each sample are tested, and which of one sample's stand against which of the other's."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from streamtu.core.errors import InputError
from streamtu.sources.base import Column, Kind, Source
from streamtu.sources.grouped import Grouped
from streamtu.sources.parts import Part

LEAST_IDENTIFIER_ROWS = 10  # fewer rows rise, or never repeat, by chance
HEAD_ROWS, STRETCHES, STRETCH_ROWS = 4096, 16, 256


def key_of(name: str | int) -> str:
    """A name without its letter case and stray spaces."""
    return unicodedata.normalize("NFC", " ".join(str(name).split()).casefold())


def listed(names: Sequence[str | int]) -> str:
    """Some names for a message."""
    return ", ".join(map(repr, names[:20])) + (f" and {len(names) - 20:,} more" if len(names) > 20 else "")


def find_columns(columns: Sequence[Column], names: Sequence[str | int], owner: str) -> list[int]:
    """The position of each name. A number is a position, unless a column has it for a name."""
    exact: dict[str | int, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for position, column in enumerate(columns):
        exact.setdefault(column.name, []).append(position)
        loose.setdefault(key_of(column.name), []).append(position)
    positions = []
    for name in names:
        found = exact.get(name) or (loose.get(key_of(name), []) if isinstance(name, str) else [])
        if not found and re.fullmatch(r"-?\d+", str(name)) and -len(columns) <= int(name) < len(columns):
            found = [int(name) % len(columns)]
        if not found:
            raise InputError(f"{owner} has no column {name!r}; its columns are {listed([c.name for c in columns])}")
        if len(found) > 1:
            raise InputError(f"{owner} has {len(found)} columns named {name!r}: rename them, or choose by position")
        positions += found
    if len(set(positions)) < len(positions):
        raise InputError(f"{listed(names)} name one column of {owner} twice")
    return positions


@dataclass
class Choice:
    """A sample's rows, and the positions of the columns that are still in."""

    source: Source
    positions: list[int]
    key: int | None = None  # the position of the column that group= names, which is not among them
    named: bool = False  # the user chose these, so all stay
    splitters: dict[str, str] = field(default_factory=dict)  # why each where= column should go, by its key
    left_out: dict[str | int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def columns(self) -> list[Column]:
        return [self.source.columns[position] for position in self.positions]

    def names(self) -> list[str | int]:
        return [column.name for column in self.columns()]

    def has_names(self) -> bool:
        return any(isinstance(column.name, str) for column in self.source.columns)

    def narrow(self, names: Sequence[str | int]) -> None:
        self.positions = [self.positions[p] for p in find_columns(self.columns(), names, self.source.name)]
        self.named = True

    def take_key(self, group: str | int) -> None:
        """Set the column that names the groups apart from those that are tested."""
        (self.key,) = find_columns(self.source.columns, [group], self.source.name)
        column = self.source.columns[self.key]
        if column.problem:
            raise InputError(f"column {column.name!r} of {self.source.name} {column.problem}")
        self.positions = [position for position in self.positions if position != self.key]

    def leave_out(self, reasons: dict[str, str]) -> None:
        """Drop the columns whose keys are in `reasons`."""
        if self.named or not reasons:
            return
        self.left_out |= {name: reasons[key_of(name)] for name in self.names() if key_of(name) in reasons}
        self.positions = [p for p in self.positions if key_of(self.source.columns[p].name) not in reasons]

    def unfit(self) -> dict[str, str]:
        """Why each timestamp and row identifier should go, by its key."""
        if self.named or not self.source.is_table:
            return {}
        reasons = {key_of(column.name): column.unfit for column in self.columns() if column.unfit}
        plain = [p for p, c in zip(self.positions, self.columns(), strict=True) if not c.unfit and not c.problem]
        return reasons | _identifiers(self.source, plain)

    def check(self) -> None:
        for column in self.columns():
            if column.problem:
                raise InputError(f"column {column.name!r} of {self.source.name} {column.problem}")
        if not self.positions:
            why = "; ".join(f"{name!r} is {reason}" for name, reason in list(self.left_out.items())[:5])
            way_out = f" to test ({why}): name the ones to keep with columns=" if why else ""
            raise InputError(f"{self.source.name} has no columns{way_out}")
        if not self.named and self.has_names():
            find_columns(self.columns(), self.names(), self.source.name)  # refuses names that repeat

    def finish(self, columns: Sequence[Column]) -> Source:
        keys = [] if self.key is None else [self.key]
        columns = [*columns, *(self.source.columns[key] for key in keys)]
        part = Part(self.source, positions=self.positions + keys)
        part.columns = tuple(Column(column.name, column.kind) for column in columns)
        part.left_out += tuple((str(name), reason) for name, reason in self.left_out.items())
        part.notes += tuple(self.notes)
        return Grouped(part) if keys else part


def _identifiers(source: Source, positions: list[int]) -> dict[str, str]:
    """Counters, and text that never repeats: judged on the first rows, then on stretches across all the rest."""
    if source.rows < LEAST_IDENTIFIER_ROWS:
        return {}
    head = min(source.rows, HEAD_ROWS, max(STRETCH_ROWS, source.batch_rows()))
    probes = [[(0, min(head, STRETCH_ROWS))], [(0, source.rows)]]
    if source.rows > head + STRETCHES * STRETCH_ROWS:
        starts = [head + (source.rows - head - STRETCH_ROWS) * k // (STRETCHES - 1) for k in range(STRETCHES)]
        probes[1] = [(0, head), *((start, start + STRETCH_ROWS) for start in starts)]
    for ranges in probes:
        if positions:
            values = Part(source, positions=positions).stretches(ranges)
            positions = [p for p, v in zip(positions, values.T, strict=True) if _identifies(v, source.columns[p])]
    reasons = {"number": "a row identifier (it only counts up)", "category": "a row identifier (it never repeats)"}
    return {key_of(source.columns[p].name): reasons[source.columns[p].kind] for p in positions}


def _identifies(values: np.ndarray, column: Column) -> bool:
    if column.kind == "category":
        present = values[~np.isnan(values)]
        return len(present) >= max(LEAST_IDENTIFIER_ROWS, len(values) / 2) and len(np.unique(present)) == len(present)
    if not np.isfinite(values).all() or not (values[1:] > values[:-1]).all():
        return False
    # A sorted measurement rises too, but neither in whole numbers nor in even steps.
    steps = np.diff(values)
    return bool((values == np.round(values)).all() or np.mean(np.isclose(steps, np.median(steps), 1e-3, 0)) > 0.9)


def choose(choices: Sequence[Choice], matched: bool) -> list[Source]:
    """Leave out what should go, and with `matched` line the rest up."""
    named = next((choice for choice in choices if choice.named and choice.has_names()), None)
    for choice in choices:
        if matched and named and not choice.named and choice.has_names():
            choice.narrow(named.names())
    reasons = [choice.unfit() | choice.splitters for choice in choices]
    for choice, own in zip(choices, reasons, strict=True):
        alike = [r for c, r in zip(choices, reasons, strict=True) if matched and c.has_names() == choice.has_names()]
        choice.leave_out({key: why for found in (*alike, own) for key, why in found.items()})
        choice.check()
    if not matched:
        return [choice.finish(choice.columns()) for choice in choices]
    lead = next((choice for choice in choices if choice.has_names()), choices[0])
    for choice in choices:
        if choice is not lead:
            _line_up(lead, choice)
    columns = [Column(name, _common_kind(choices, index)) for index, name in enumerate(lead.names())]
    return [choice.finish(columns) for choice in choices]


def _line_up(lead: Choice, other: Choice) -> None:
    ours, theirs = lead.names(), other.names()
    if other.has_names():
        our_keys, their_keys = set(map(key_of, ours)), set(map(key_of, theirs))
        if our_keys == their_keys and len(ours) == len(theirs):
            if ours != theirs:
                other.narrow(ours)
            return
        if not (lead.named and other.named and len(ours) == len(theirs)):
            sides = ((lead, ours, their_keys), (other, theirs, our_keys))
            extra = [(side, [name for name in names if key_of(name) not in keys]) for side, names, keys in sides]
            only = "; ".join(f"only {side.source.name} has {listed(names)}" for side, names in extra if names)
            raise InputError(f"the columns differ ({only or 'in number'}): name the ones to compare with columns=")
    if len(ours) != len(theirs):
        gone = [*lead.left_out, *other.left_out]
        raise InputError(
            f"{lead.source.name} has {len(ours):,} columns and {other.source.name} has {len(theirs):,}"
            f"{f' (without {listed(gone)})' if gone else ''}: name the ones to compare with columns="
        )
    if lead.has_names():
        other.notes.append(f"the columns of {other.source.name} are matched with {listed(ours)} by position")


def _common_kind(choices: Sequence[Choice], index: int) -> Kind:
    """The kind of a matched column. Where it is all missing, it takes the kind that it has elsewhere."""
    columns = [choice.source.columns[choice.positions[index]] for choice in choices]
    if len({column.kind for column in columns}) == 1:
        return columns[0].kind
    holders = {}
    for choice, column in zip(choices, columns, strict=True):
        cells = Part(choice.source, positions=[choice.positions[index]])
        if not all(np.isnan(batch).all() for batch in cells.batches(0, cells.rows)):
            holders[column.kind] = choice.source.name
    if len(holders) > 1:
        raise InputError(
            f"column {columns[0].name!r} holds numbers in {holders['number']} but text in {holders['category']}: "
            "give it one type in both (in CSV, with missing= or categories=), or leave it out with columns="
        )
    return next(iter(holders), "number")
