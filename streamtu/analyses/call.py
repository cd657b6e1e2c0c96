"""A call written out as Python, with no credential and nothing that differs from one run to the next."""

import os
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from streamtu.sources.locations import Location
from streamtu.sources.sample import Sample


def described(options: Any) -> str:
    """A statistic or a method with all its options. A function goes by its name."""
    given = {field.name: getattr(options, field.name) for field in fields(options)} if is_dataclass(options) else {}
    return f"{type(options).__name__}({', '.join(f'{name}={_literal(v, name)}' for name, v in given.items())})"


def script(data: Any, statistic: str, method: str, **options: Any) -> str:
    """The call to `u_test`, with a statistic and a method as `described`. Samples in memory are called x and y."""
    samples = [*map(_sample, data if isinstance(data, tuple) else (data,), "xy")]
    first = f"({', '.join(samples)})" if len(samples) > 1 else samples[0]
    return _call("u_test", [first, f"tu.{statistic}", f"method=tu.{method}"], options)


def script_of(function: str, samples: tuple[Any, ...], **options: Any) -> str:
    """The call to a function that takes each sample as an argument."""
    names = ["x", "y", *(f"sample{number}" for number in range(3, len(samples) + 1))]
    return _call(function, [*map(_sample, samples, names)], options)


def _call(function: str, arguments: list[str], options: dict[str, Any]) -> str:
    keywords = [f"{name}={_literal(value, name)}" for name, value in options.items() if value is not None]
    lines = "".join(f"    {each},\n" for each in arguments + keywords)
    return f"import streamtu as tu\n\nresult = tu.{function}(\n{lines})"


def _sample(sample: Any, name: str) -> str:
    if isinstance(sample, str | os.PathLike):
        return repr(Location(sample).name)
    if not isinstance(sample, Sample):
        return name
    arguments = [_sample(sample.source, name)]
    for field in fields(sample)[1:]:
        value = getattr(sample, field.name)
        if value != field.default:
            arguments.append(f"{field.name}={field.name if field.name == 'storage_options' else _literal(value)}")
    return f"tu.Sample({', '.join(arguments)})"


def _literal(value: Any, stand_in: str = "") -> str:
    """Python for an option's value. A date is written as its text, which means the same to `where`."""
    if callable(value):
        name = getattr(value, "__name__", "")
        return name if name.isidentifier() else stand_in
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_literal(key)}: {_literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_literal, value))}]"
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float) and not np.isfinite(value):
        return f"float('{value}')"
    return repr(value if isinstance(value, int | float | slice | None) else str(value))
