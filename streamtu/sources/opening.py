"""From what the user passed to sources whose columns line up."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from streamtu.core.errors import InputError
from streamtu.sources.base import Source
from streamtu.sources.formats import format_of, open_source
from streamtu.sources.locations import Location
from streamtu.sources.matching import Choice, choose, find_columns, key_of
from streamtu.sources.parts import Part
from streamtu.sources.sample import TEXT_OPTIONS, Sample, column_names

Names = Sequence[str | int] | None


@contextmanager
def open_samples(
    samples: Sequence[Any], *, columns: Names = None, matched: bool = False, group: str | int | None = None
) -> Iterator[list[Source]]:
    """Open each sample. With `matched`, all have the same columns, of the same kinds, in the same order.

    With `group`, they are `Grouped` by that column: all if they are `matched`, and otherwise those that have it.
    Temporary copies last until the context exits.
    """
    with open_choices(samples, columns, group=group, each_grouped=matched) as choices:
        if (
            matched
            and len({choice.source.columns[choice.key].kind for choice in choices if choice.key is not None}) > 1
        ):
            raise InputError(
                f"group column {group!r} holds numbers in one sample and text in another: give it one type"
            )
        yield choose(choices, matched)


@contextmanager
def open_choices(
    samples: Sequence[Any], columns: Names, role: str = "", *, group: str | int | None = None, each_grouped: bool = True
) -> Iterator[list[Choice]]:
    """Each sample's rows, and the columns that the user named or else all of them. `role` names one with no path."""
    parts = [sample if isinstance(sample, Sample) else Sample(sample) for sample in samples]
    columns, forms = column_names("columns", columns), [format_of(part) for part in parts]
    _check_options(parts, forms)
    files = [
        _file_of(part) if form == "csv" else index for index, (part, form) in enumerate(zip(parts, forms, strict=True))
    ]
    with ExitStack() as scratch:
        sources: dict[object, Source] = {}
        for index, (part, form, file) in enumerate(zip(parts, forms, files, strict=True)):
            if file not in sources:
                wanted = _wanted(
                    [other for other, its in zip(parts, files, strict=True) if its == file], columns, group
                )
                name = role or ("XYZ"[index] if len(parts) <= 3 else f"sample {index + 1}")
                sources[file] = open_source(part, form, name, wanted, scratch)
        opened = [sources[file] for file in files]
        groups = [group] * len(opened) if each_grouped else _groups_where_present(opened, group)
        yield [
            _choice(source, part, columns, key, scratch)
            for source, part, key in zip(opened, parts, groups, strict=True)
        ]


def _groups_where_present(sources: Sequence[Source], group: str | int | None) -> list[str | int | None]:
    """The two sides of one row need its key only once. A position is one in the first side."""
    named = [
        isinstance(group, str) and key_of(group) in {key_of(column.name) for column in source.columns}
        for source in sources
    ]
    if not any(named):
        named[0] = True
    return [group if has else None for has in named]


def _check_options(parts: Sequence[Sample], forms: Sequence[str]) -> None:
    """An option must have an effect on some sample. The command line gives the same ones to all."""
    for option, form in (*((option, "csv") for option in TEXT_OPTIONS), ("absent_chunks", "zarr")):
        takers = [its for part, its in zip(parts, forms, strict=True) if getattr(part, option) not in (None, "refuse")]
        if takers and form not in takers:
            raise InputError(f"{option} applies only to {'CSV files' if form == 'csv' else 'Zarr stores'}")


def _file_of(sample: Sample) -> object:
    """Equal for samples that can share one parse of a file."""
    return Location(sample.source).path, repr(sample.storage_options), *(getattr(sample, o) for o in TEXT_OPTIONS)


def _wanted(parts: Sequence[Sample], columns: Names, group: str | int | None) -> set[str] | None:
    """The keys of all the columns that these samples use, if all were given by name."""
    if not all(part.columns or columns for part in parts):
        return None
    names = [name for part in parts for name in (*(part.columns or ()), *(columns or ()), *(part.where or ()))]
    if group is not None:
        names.append(group)
    return set(map(key_of, names)) if all(isinstance(name, str) for name in names) else None


def _choice(source: Source, sample: Sample, columns: Names, group: str | int | None, scratch: ExitStack) -> Choice:
    if sample.rows is not None:
        start, stop = sample.row_range(source.rows, source.name)
        source = Part(source, (start, stop))
        source.name = f"{source.name}[{start}:{stop}]"
    choice = Choice(source, list(range(len(source.columns))))
    for names in (sample.columns, columns):
        if names:
            choice.narrow(names)
    if group is not None:
        choice.take_key(group)
    if sample.where:
        from streamtu.sources.filtering import rows_where

        splitters = find_columns(source.columns, list(sample.where), source.name)
        where = dict(zip(splitters, sample.where.values(), strict=True))
        keys = [] if choice.key is None else [choice.key]
        choice.source = rows_where(source, where, choice.positions + keys, scratch)
        choice.positions = list(range(len(choice.positions)))
        choice.key = len(choice.positions) if keys else None
        choice.splitters = {key_of(source.columns[p].name): "used to choose the rows" for p in splitters}
    return choice
