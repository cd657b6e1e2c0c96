"""A digest of a fitted model that is the same in every process, which neither its `repr` nor its pickle is."""

import hashlib
from collections.abc import Iterator
from functools import partial
from numbers import Number
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from streamtu.sources.base import Source


def identity(*values: Any) -> str:
    """Changes with any number, array or option in the values, and with the code of a user's function in them."""
    digest = hashlib.sha256()
    for fact in _facts(values, ()):
        digest.update(len(fact).to_bytes(8) + fact)
    return digest.hexdigest()


def _facts(value: Any, above: tuple[int, ...]) -> Iterator[bytes]:
    yield type(value).__qualname__.encode()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield from (f"{value.dtype} {value.shape}".encode(), value.tobytes())
    elif isinstance(value, str | bytes | Number | np.generic | np.dtype | range | slice | type):
        yield repr(value).encode()
    elif id(value) not in above:  # a recursive function holds itself
        parts = _parts(value)
        yield str(len(parts)).encode()
        for part in parts:
            yield from _facts(part, (*above, id(value)))


def _parts(value: Any) -> list[Any]:
    """What a value is made of. Another library's object may hold caches and random state, so only its type counts."""
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(identity, value))
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType):
        held = [value.__defaults__, value.__kwdefaults__, [cell.cell_contents for cell in value.__closure__ or ()]]
        return [value.__qualname__, held] if _is_ours(value) else [value.__code__, held, _globals(value)]
    if _is_ours(type(value)) and not isinstance(value, Source):  # the data has a fingerprint of its own
        return sorted(getattr(value, "__dict__", {}).items())
    if callable(value) and hasattr(value, "__wrapped__"):  # as numba and functools leave a function
        return [value.__wrapped__]
    return [call] if isinstance(call := vars(type(value)).get("__call__"), FunctionType) else []


def _is_ours(value: Any) -> bool:
    return str(value.__module__).partition(".")[0] == "streamtu"


def _globals(function: FunctionType) -> list[Any]:
    """The values that a function names in its module. Functions from other modules are not followed."""
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    names = {name for code in codes for name in code.co_names}
    values = [function.__globals__[name] for name in sorted(names & function.__globals__.keys())]
    foreign = (isinstance(value, FunctionType) and value.__module__ != function.__module__ for value in values)
    return [value.__qualname__ if other else value for value, other in zip(values, foreign, strict=True)]
