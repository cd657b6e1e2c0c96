"""The plots of a test's report. Each function draws on matplotlib axes, which come last."""

from typing import Any

import numpy as np

from streamtu.analyses.exhibits import Bars, Histogram, Scatter
from streamtu.analyses.results import Result
from streamtu.core.text import figure, printable
from streamtu.present.along import Course
from streamtu.present.page import BLUE, GREY, INK, ORANGE, RED

_SIDES = (("X", BLUE), ("Y", ORANGE))
_LEGEND = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0, "handlelength": 1.2, "columnspacing": 1}


def effect(result: Result, axes: Any) -> None:
    (low, high), tolerance = result.effect_interval, result.tolerance
    axes.plot([low, high], [0, 0], color=BLUE, alpha=0.4, lw=10, solid_capstyle="butt", label="95% interval")
    axes.plot([result.effect], [0], "o", color=BLUE, ms=9, clip_on=False, label="effect")
    if tolerance:
        axes.axvspan(0, tolerance, color=GREY, alpha=0.15, lw=0)
        axes.axvline(tolerance, color=RED, ls="--", label="tolerance")
    axes.set(xlim=(0, 1.15 * max(high, result.effect, tolerance) or 1), yticks=[])
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=6)
    axes.legend(ncols=3, **_LEGEND)


def distributions(picture: Histogram | Bars | Scatter, names: list[str], axes: Any) -> None:
    """Both samples, in the one column or the two that are named."""
    if isinstance(picture, Scatter):
        for points, (label, colour) in zip(picture.points, _SIDES, strict=True):
            shown = points[(np.abs(points) < 1e290).all(1)]
            axes.plot(*shown.T, ".", color=colour, alpha=0.55, ms=5, mew=0, label=label)
        axes.set_ylabel(_short(names[1], 25))
    elif isinstance(picture, Histogram):
        for shares, (label, colour) in zip(100 * picture.shares, _SIDES, strict=True):
            axes.stairs(shares, picture.edges, fill=True, color=colour, alpha=0.25)
            axes.stairs(shares, picture.edges, color=colour, lw=1.6, label=label)
        axes.set_ylabel("% of values")
    else:
        places = np.arange(len(picture.texts))
        for shares, (label, colour), offset in zip(100 * picture.shares, _SIDES, (-0.2, 0.2), strict=True):
            axes.barh(places + offset, shares, 0.4, color=colour, label=label)
        axes.set_yticks(places, [_short(text, 25) for text in picture.texts], fontsize=11)
        axes.invert_yaxis()
        axes.set_title("% of values", loc="right", fontsize=12)
    axes.figure.supxlabel(_short(names[0], 36), fontsize=12)
    axes.locator_params(axis="x", nbins=4)
    axes.legend(ncols=2, **_LEGEND)


def along_rows(along: Course, origin: float, estimate: float, rows: int | None, axes: Any) -> None:
    """Without a number of rows, the samples differ in length."""
    edges = along.edges * (rows or 100)
    axes.stairs(origin + along.values, edges, baseline=origin, fill=True, color=BLUE, alpha=0.6, label="each stretch")
    axes.axhline(estimate, color=INK, ls="--", lw=1.2, label="all rows")
    axes.axhline(origin, color=GREY, lw=1)
    axes.set(xlim=(0, edges[-1]), xlabel="row" if rows else "% of the way through each sample", ylabel="estimate")
    axes.locator_params(axis="x", nbins=round(axes.figure.get_figwidth()))
    axes.legend(ncols=2, **_LEGEND)


def against_null(draws: np.ndarray, estimate: float, doubted: bool, axes: Any) -> None:
    """An estimate that is so far out that it would squeeze the law to a line is shown as an arrow at the edge."""
    low, high = np.quantile(draws, [0.001, 0.999])
    heights, edges = np.histogram(draws, 50, (low, high))
    axes.stairs(heights, edges, fill=True, color=GREY, alpha=0.6, label="if steady" if doubted else "by chance")
    shown = np.clip(estimate, low - 2 * (high - low), high + 2 * (high - low))
    if shown == estimate:
        axes.axvline(estimate, color=RED, lw=2, label=f"found: {figure(estimate)}")
    else:
        arrow = ">" if estimate > shown else "<"
        axes.plot([shown], [heights.max() / 2], arrow, color=RED, ms=11, label=f"{figure(estimate)}, off the scale")
    axes.set(yticks=[], xlabel="estimate")
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=round(axes.figure.get_figwidth()))
    axes.legend(ncols=2, **_LEGEND)


def _short(text: str, most: int) -> str:
    """The ends of a long name, which is where such names differ. A wide character counts twice."""
    text = printable(text)
    most = most * len(text) // max(1, sum(1 + (character > "\u2e7f") for character in text))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
