"""The columns of a reference, remembered so that later rows can be lined up with them when it is gone."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamtu.core.errors import InputError
from streamtu.sources.base import Column, Source
from streamtu.sources.matching import Choice, choose, key_of, listed
from streamtu.sources.opening import Names, open_choices
from streamtu.sources.parts import Part


@dataclass(frozen=True)
class Layout:
    columns: tuple[Column, ...]  # those in use
    known: tuple[str | int, ...]  # the names of all that the reference had
    named: bool  # the user chose the columns, so others may come and go

    @property
    def names(self) -> list[str | int]:
        return [column.name for column in self.columns]

    @contextmanager
    def open(self, sample: Any, name: str) -> Iterator[Source]:
        """A sample with these columns: by name where both sides have names, and otherwise by position."""
        with open_choices([sample], None, name) as (choice,):
            if choice.has_names() and isinstance(self.names[0], str):
                self._refuse_new(choice)
                choice.narrow(self.names)
            else:
                self._by_position(choice)
            choice.check()
            source = choice.finish(self.columns)
            for position, (ours, theirs) in enumerate(zip(self.columns, choice.columns(), strict=True)):
                if ours.kind != theirs.kind and not _is_blank(Part(source, positions=[position])):
                    held = {"number": "numbers", "category": "text"}
                    raise InputError(
                        f"column {ours.name!r} holds {held[theirs.kind]} in {source.name} "
                        f"but {held[ours.kind]} in the reference: give it one type in both"
                    )
            yield source

    def _refuse_new(self, choice: Choice) -> None:
        known = set(map(key_of, self.known))
        new = [column.name for column in choice.columns() if not column.unfit and key_of(column.name) not in known]
        if new and not self.named:
            raise InputError(
                f"the columns differ (only {choice.source.name} has {listed(new)}): "
                "name the ones to watch with columns="
            )

    def _by_position(self, choice: Choice) -> None:
        choice.leave_out({key_of(column.name): column.unfit for column in choice.columns() if column.unfit})
        if isinstance(self.names[0], int) and len(choice.positions) == len(self.known):
            choice.positions = [choice.positions[self.known.index(name)] for name in self.names]
        if len(choice.positions) != len(self.columns):
            raise InputError(
                f"{choice.source.name} has {len(choice.positions):,} columns, "
                f"and the monitor watches {len(self.columns):,}"
            )


def _is_blank(source: Source) -> bool:
    return all(np.isnan(batch).all() for batch in source.batches(0, source.rows))


@contextmanager
def open_reference(sample: Any, columns: Names) -> Iterator[tuple[Source, Layout]]:
    """A sample, without its timestamps and identifiers unless they are named, and its layout."""
    with open_choices([sample], columns, "the reference") as choices:
        known = tuple(column.name for column in choices[0].source.columns)
        (source,) = choose(choices, matched=False)
        yield source, Layout(source.columns, known, choices[0].named)
