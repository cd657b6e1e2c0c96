"""The frame that every page shares: templates that escape their text, inline plots, and a safe write.

The packages of the `report` extra are imported on first use, so `check_output` can say that they are missing.
"""

import io
import os
import re
import warnings
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from streamtu.core.atomic import replace_file
from streamtu.core.errors import InputError
from streamtu.sources.locations import Location, check_outside

BLUE, ORANGE, RED, GREY, INK = "#1f66b3", "#d9730d", "#b3261e", "#8a929c", "#1c2430"
NARROW_INCHES, WIDE_INCHES = 4.4, 11.5  # a phone or a card, and a desktop's full width, at 72 pixels an inch
_STYLE = {
    "svg.fonttype": "none",  # text stays text, which can be searched and takes the reader's fonts
    "text.parse_math": False,
    "font.size": 12,
    "axes.labelsize": 12,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-4, 7),
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), GREY),
}


def check_output(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()) -> Path:
    """Refuse a page that could not be made or written, or that would be written over or into an input."""
    if not all(map(find_spec, ("jinja2", "matplotlib"))):
        raise InputError("a report needs packages that are not installed: pip install 'streamtu[report]'")
    place = Location(path)
    target = Path(place.path)
    refusal = f"cannot write the report to {place.name}"
    if place.remote:
        raise InputError(f"{refusal}: give a local path")
    if os.path.isdir(target):
        raise InputError(f"{refusal}: it is a folder, so add a name such as report.html")
    check_outside(path, inputs, "the report")
    if target.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{refusal}: a report is a web page, so its name must end in .html")
    if not os.path.isdir(target.parent):
        raise InputError(f"{refusal}: there is no folder {target.parent}")
    if not os.access(target.parent, os.W_OK):
        raise InputError(f"{refusal}: its folder is not writable")
    return target


def write(path: str | os.PathLike[str], page: str, inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Write a page whole or not at all, so that a failure leaves an earlier one as it was."""
    replace_file(check_output(path, inputs), page.encode(errors="replace"))


def render(template: str, **context: Any) -> str:
    """Fill a template. It extends base.html, and gives the blocks `title` and `body`."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("streamtu.present"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(context)


def plot(draw: Callable[[Any], None], description: str, *, height: float = 2.6, wide: bool = False) -> str:
    """Markup for a plot that `draw` makes on matplotlib axes. `description` is read to those who cannot see it.

    Text shrinks with its picture, so a `wide` plot is drawn twice, and the page shows the one that fits the screen.
    """
    from markupsafe import Markup

    widths = {"plot on-phone": NARROW_INCHES, "plot on-desktop": WIDE_INCHES} if wide else {"plot": NARROW_INCHES}
    return Markup().join(
        Markup('<div class="{}" role="img" aria-label="{}">{}</div>').format(
            classes, description, Markup(_svg(draw, (width, height), f"{classes} {description}"))
        )
        for classes, width in widths.items()
    )


def _svg(draw: Callable[[Any], None], inches: tuple[float, float], salt: str) -> str:
    """The salt keeps the ids of one page's plots apart, and makes the page the same each time."""
    import matplotlib.style
    from matplotlib.figure import Figure

    text = io.StringIO()
    with matplotlib.style.context(["default", {**_STYLE, "svg.hashsalt": ascii(salt)}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")  # the browser draws
        figure = Figure(figsize=inches, layout="constrained")
        draw(figure.add_subplot())
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", transparent=True, metadata=metadata)
    svg = text.getvalue()
    return re.sub(r'<g id="\w+\.?\w*_\d+">', "<g>", svg[svg.index("<svg") :])
