"""Opening one sample, with a column that is set apart because it holds each row's time, group or sample."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from streamtu.core.errors import InputError
from streamtu.sources.base import A_TIMESTAMP, Source, key_of
from streamtu.sources.grouped import Grouped, Reordered
from streamtu.sources.matching import Choice, choose
from streamtu.sources.opening import open_choices

MOST_SORTED_CELLS = 2**26
Names = Sequence[str | int] | None


class Opened(NamedTuple):
    source: Source  # `Grouped` by the key, if there is one
    is_timestamp: bool  # the key is in seconds since 1970


@contextmanager
def open_keyed(x: Any, columns: Names, exclude: Names, option: str, key: str | int | None) -> Iterator[Opened]:
    """`option` is the name of the argument that gave the key."""
    if key is not None and (isinstance(key, bool) or not isinstance(key, str | int)):
        raise InputError(f"{option} must be the name or position of one column, not {key!r}")
    with open_choices([x], columns, exclude=exclude, group=key) as (choice,):
        is_timestamp = _prepare_key(choice, option)
        yield Opened(choose([choice], matched=True)[0], is_timestamp)


def _prepare_key(choice: Choice, option: str) -> bool:
    """Whether the key is a timestamp. The calendar's columns only repeat one, so they are then left out."""
    if choice.key is None:
        return False
    column = choice.source.columns[choice.key]
    if option == "time" and column.kind == "category":
        raise InputError(
            f"time column {column.name!r} of {choice.source.name} holds text: "
            "give it numbers, timestamps or ISO text such as 2024-01-31 12:00:00"
        )
    if column.unfit != A_TIMESTAMP:
        return False
    from streamtu.sources.filtering import CALENDAR

    choice.leave_out(dict.fromkeys(map(key_of, CALENDAR), "part of the time"))
    return True


def is_ascending(mean_times: np.ndarray) -> bool:
    """Whether the units are in order of time. Rows may be out of order within a unit, as late arrivals are."""
    times = mean_times[~np.isnan(mean_times)]
    return bool((np.diff(times) >= -1e-12 * np.abs(times[1:])).all())


def sorted_by_time(source: Grouped) -> Grouped:
    """The sample in memory, with any rows that have no time last."""
    keyed = source.keyed
    if keyed.rows * len(keyed.columns) > MOST_SORTED_CELLS:
        raise InputError(
            f"the rows of {source.name} are not in order of {source.key.name!r}, and over {MOST_SORTED_CELLS:,} "
            "values are too many to sort in memory: sort them first, or take fewer columns"
        )
    values = keyed.read(0, keyed.rows)
    held = Reordered(keyed, values, np.argsort(values[:, -1], kind="stable"))
    held.left_out, held.notes = keyed.left_out, keyed.notes
    return Grouped(held)
