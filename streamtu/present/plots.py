"""The plots of the reports. Each function draws on matplotlib axes, which come last."""

from typing import Any

import numpy as np

from streamtu.analyses.compare.records import Stretch
from streamtu.analyses.exhibits import Bars, Histogram, Scatter
from streamtu.analyses.results import Result
from streamtu.core.text import column_title, figure, printable
from streamtu.present.along import EstimateAlongRows
from streamtu.present.page import BLUE, GREY, INK, ORANGE, RED

_SIDES = (("X", BLUE), ("Y", ORANGE))
_ORDINARY_TAIL = 0.006  # a histogram leaves out up to about this share at each end in any case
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


def distributions(
    picture: Histogram | Bars | Scatter, name: str, axes: Any, names: tuple[str, str] = ("X", "Y")
) -> None:
    """Both samples, in the column that is named or in a scatter's two."""
    if isinstance(picture, Scatter):
        for points, (label, colour) in zip(picture.points, _SIDES, strict=True):
            shown = points[(np.abs(points) < 1e290).all(1)]
            axes.plot(*shown.T, ".", color=colour, alpha=0.55, ms=5, mew=0, label=label)
        name = column_title(picture.names[0])
        axes.set_ylabel(shortened(column_title(picture.names[1]), 25))
        axes.locator_params(axis="x", nbins=4)
    elif isinstance(picture, Histogram):
        _histogram(picture, axes)
    else:
        _bars(picture, axes)
    axes.figure.supxlabel(shortened(name, 36), fontsize=12)
    axes.legend(
        axes.get_legend_handles_labels()[0],
        [shortened(each, 16) for each in names],
        ncols=2,
        markerscale=2.5,
        **_LEGEND,
    )


def _histogram(picture: Histogram, axes: Any) -> None:
    """Rows that are missing, or many that lie beyond an end, get bars in a panel beside it."""
    for shares, (label, colour) in zip(100 * picture.shares, _SIDES, strict=True):
        axes.stairs(shares, picture.edges, fill=True, color=colour, alpha=0.25)
        axes.stairs(shares, picture.edges, color=colour, lw=1.6, label=label)
    axes.set_ylabel("% of rows")
    axes.locator_params(axis="x", nbins=4)
    x, y = picture.outside
    shown = np.flatnonzero((np.maximum(x, y) > _ORDINARY_TAIL * np.array([1, 1, 0])) | (np.abs(x - y) > (x + y) / 1.5))
    if not len(shown):
        return
    grid = axes.figure.add_gridspec(1, 2, width_ratios=[5, 0.6 + 0.5 * len(shown)])
    axes.set_subplotspec(grid[0])
    axes.locator_params(axis="x", nbins=3)
    panel = axes.figure.add_subplot(grid[1])
    for shares, (_, colour), offset in zip(100 * picture.outside[:, shown], _SIDES, (-0.2, 0.2), strict=True):
        panel.bar(np.arange(len(shown)) + offset, shares, 0.4, color=colour)
    names = np.array(["lower", "higher", "missing"])[shown]
    panel.set_xticks(range(len(shown)), names, fontsize=11, rotation=60 if len(shown) > 1 else 0)
    panel.set_xlim(-0.6, len(shown) - 0.4)
    panel.locator_params(axis="y", nbins=4)


def _bars(picture: Bars, axes: Any) -> None:
    texts, shares = [shortened(text, 25) for text in picture.texts], picture.shares
    if picture.missing.any():
        texts, shares = [*texts, "(missing)"], np.column_stack([shares, picture.missing])
    places = np.arange(len(texts))
    for own, (label, colour), offset in zip(100 * shares, _SIDES, (-0.2, 0.2), strict=True):
        axes.barh(places + offset, own, 0.4, color=colour, label=label)
    axes.set_yticks(places, texts, fontsize=11)
    axes.invert_yaxis()
    axes.set_title("% of rows", loc="right", fontsize=12)
    axes.locator_params(axis="x", nbins=4)


def stretch(course: Stretch, rows: tuple[int, int], sample: str, axes: Any) -> None:
    """A finding's strongest contrast along the rows of one sample, against its level in the other."""
    (own, colour), (other, other_colour) = _SIDES if sample == "X" else _SIDES[::-1]
    unit = 100 if course.is_share else 1
    axes.axvspan(*rows, color=GREY, alpha=0.2, lw=0)
    axes.stairs(unit * course.means, course.edges, baseline=None, color=colour, lw=1.6, label=own)
    axes.axhline(unit * course.other_mean, color=other_colour, ls="--", lw=1.2, label=f"all of {other}")
    axes.set(xlabel=f"row of {own}", ylabel="% of rows" if course.is_share else "score", xlim=(0, course.edges[-1]))
    axes.locator_params(nbins=3)
    axes.legend(ncols=2, **_LEGEND)


def along_rows(along: EstimateAlongRows, origin: float, estimate: float, rows: int | None, axes: Any) -> None:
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


def shortened(text: str, most: int) -> str:
    """The ends of a long name, which is where such names differ. A wide character counts twice."""
    text = printable(text)
    most = most * len(text) // max(1, sum(1 + (character > "\u2e7f") for character in text))
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"
