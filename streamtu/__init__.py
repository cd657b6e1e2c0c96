"""Kernel two-sample and independence tests for data that is larger than memory, ordered or still arriving."""

from importlib import import_module
from typing import Any

# Each name is imported on first use, so that `streamtu --help` does not wait for NumPy, numba and Dask.
_HOMES = {
    "Block": "inference.block",
    "CircularAssociation": "statistics.circular",
    "ColumnChange": "results",
    "CustomStatistic": "statistics.custom",
    "DistanceCovariance": "statistics.distance_covariance",
    "Energy": "statistics.energy",
    "Engine": "engine.options",
    "Full": "inference.full",
    "HSIC": "statistics.hsic",
    "Incomplete": "inference.incomplete",
    "InputError": "errors",
    "KSD": "statistics.ksd",
    "MMD": "statistics.mmd",
    "Monitor": "monitor.api",
    "PairChange": "results",
    "Plan": "results",
    "Result": "results",
    "TwoStage": "inference.two_stage",
    "plan": "api",
    "u_statistic": "api",
    "u_test": "api",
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
