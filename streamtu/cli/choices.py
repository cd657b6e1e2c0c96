"""The options that choose a statistic and a method."""

import pkgutil
import runpy
from enum import StrEnum
from typing import Annotated, Any

import typer

import streamtu as tu
from streamtu.cli.groups import build, given, number_or_word, panel
from streamtu.core.errors import InputError

STATISTICS = {
    "mmd": "MMD",
    "energy": "Energy",
    "hsic": "HSIC",
    "dcov": "DistanceCovariance",
    "circular": "CircularAssociation",
    "ksd": "KSD",
    "custom": "CustomStatistic",
}
METHODS = {"two-stage": "TwoStage", "full": "Full", "block": "Block", "incomplete": "Incomplete"}
StatisticName = StrEnum("StatisticName", {name: name for name in STATISTICS})  # type: ignore[misc]
MethodName = StrEnum("MethodName", {name: name for name in METHODS})  # type: ignore[misc]


_statistic = panel("Statistic")
_method = panel("Method")


def statistic_options(
    name: Annotated[StatisticName, typer.Argument(metavar="STATISTIC", help=f"One of {', '.join(STATISTICS)}.")],
    bandwidth: Annotated[str | None, _statistic("A number, 'median' or 'auto' (several; the default).", "S")] = None,
    kernel: Annotated[str | None, _statistic("gaussian (the default), laplace or imq.", "NAME")] = None,
    scale: Annotated[bool | None, _statistic("Whether to scale the columns first, as is the default.")] = None,
    features: Annotated[str | None, _statistic("A count, 'none' (exact) or 'auto' (by size).", "N")] = None,
    paired: Annotated[bool | None, _statistic("mmd, energy: row i of X goes with row i of Y.")] = None,
    period: Annotated[float | None, _statistic("circular: one full turn, such as 360.", "TURN")] = None,
    score: Annotated[str | None, _statistic("ksd: the score, as FILE.py:NAME or MODULE:NAME.", "FUNCTION")] = None,
    h: Annotated[str | None, _statistic("custom: h, as FILE.py:NAME or MODULE:NAME.", "FUNCTION")] = None,
    h_order: Annotated[int | None, _statistic("custom: how many rows h takes.", "K")] = None,
    degeneracy: Annotated[int | None, _statistic("custom: its order of degeneracy under the null.", "D")] = None,
    null_value: Annotated[float | None, _statistic("custom: its mean under the null.", "VALUE")] = None,
    route: Annotated[str | None, _statistic("custom: exact, windows or auto.", "NAME")] = None,
) -> Any:
    options = given(bandwidth=number_or_word(bandwidth), kernel=kernel, scale=scale, paired=paired, period=period)
    options |= given(score=score and _function(score), h=h and _function(h), order=h_order, degeneracy=degeneracy)
    options |= given(null_value=null_value, route=route)
    if features is not None:
        options["features"] = None if features.lower() == "none" else number_or_word(features)
    return build(getattr(tu, STATISTICS[name]), name, options, {"order": "h-order"})


def method_options(
    method: Annotated[MethodName, _method("How the p-value is found. The default is two-stage.")] = "two-stage",  # type: ignore[assignment]
    order: Annotated[int | None, _method("two-stage: the order t.", "T")] = None,
    blocks: Annotated[int | None, _method("two-stage, block: the number of blocks.", "M")] = None,
    exponent: Annotated[float | None, _method("two-stage, block: blocks of n^LAMBDA rows.", "LAMBDA")] = None,
    null: Annotated[
        str | None, _method("two-stage: auto, resample or hermite. full: resample or spectral.", "LAW")
    ] = None,
    n_resamples: Annotated[int | None, _method("For the nulls that resample.", "N")] = None,
    subsets: Annotated[str | None, _method("block: drawn or all. incomplete: how many.", "N")] = None,
) -> Any:
    options = given(order=order, blocks=blocks, exponent=exponent, null=null, n_resamples=n_resamples)
    return build(getattr(tu, METHODS[method]), f"--method {method}", options | given(subsets=number_or_word(subsets)))


def _function(text: str) -> Any:
    """The function that the user named, in a Python file of theirs or in a module."""
    place, _, name = text.rpartition(":")
    try:
        return runpy.run_path(place)[name] if place.endswith(".py") else pkgutil.resolve_name(text)
    except Exception as error:
        raise InputError(f"cannot load the function {text!r}: {type(error).__name__}: {error}") from error
