"""The error that users can put right, and the checks on options that raise it."""

import math
from collections.abc import Collection
from numbers import Integral, Real


class InputError(ValueError):
    """Something about the data or the options that the user can put right. The message names the cause."""


def check_count(name: str, value: object, least: int, most: float = math.inf) -> None:
    """Refuse anything but a whole number from `least` to `most`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise InputError(f"{name} must be a whole number {span}, not {value!r}")


def check_between(name: str, value: object, above: float, below: float = math.inf) -> None:
    """Refuse anything but a number strictly between the two bounds."""
    if isinstance(value, bool) or not isinstance(value, Real) or not above < float(value) < below:
        span = f"above {above:g}" if below == math.inf else f"between {above:g} and {below:g}"
        raise InputError(f"{name} must be a finite number {span}, not {value!r}")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Refuse anything but one of `choices`."""
    if value not in tuple(choices):
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def use_python_numbers(record: object) -> None:
    """Replace NumPy's scalars among a frozen record's options, since arithmetic on the narrow ones overflows."""
    for name, value in vars(record).items():
        if isinstance(value, Real) and hasattr(value, "item"):
            object.__setattr__(record, name, value.item())
