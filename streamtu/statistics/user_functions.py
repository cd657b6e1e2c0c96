"""Calling a function that the user wrote, and checking what it returns."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from streamtu.core.errors import InputError
from streamtu.sources.tiles import stop_if_abandoned


def call_checked(
    name: str, function: Callable[..., Any], arguments: Sequence[np.ndarray], shape: tuple[int, ...]
) -> np.ndarray:
    """The function's finite values, as float64 of the given shape. It cannot write to its arguments."""
    stop_if_abandoned()
    views = [argument.view() for argument in arguments]
    for view in views:
        view.flags.writeable = False
    try:
        values = np.asarray(function(*views))
    except Exception as error:
        raise InputError(f"{name} failed when given {_described(views)}: {type(error).__name__}: {error}") from error
    if values.shape != shape or values.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must return real numbers of shape {shape} when given {_described(views)}, "
            f"but returned {values.dtype} of shape {values.shape}"
        )
    finite = np.isfinite(values)
    if not finite.all():
        index = np.unravel_index(finite.argmin(), shape)
        rows = ", ".join(np.array2string(view[index[0]], threshold=6, max_line_width=1000) for view in views)
        raise InputError(f"{name} returned {'NaN' if np.isnan(values[index]) else 'infinity'} for {rows}")
    return values.astype(float, copy=False)


def _described(arrays: Sequence[np.ndarray]) -> str:
    return f"{len(arrays)} array{'s' * (len(arrays) > 1)} of shape {arrays[0].shape}"
