"""Kernel two-sample and independence tests for data that is larger than memory, ordered or still arriving."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, so that `streamtu --help` does not wait for NumPy, numba and Dask.
_HOMES = {
    "InputError": "errors",
    "Sample": "sources.sample",
    "ingest": "sources.ingest",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'streamtu' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"streamtu.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
