"""`streamtu demo`."""

from contextlib import nullcontext, suppress
from importlib.resources import as_file, files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import typer

import streamtu as tu
from streamtu.cli.output import say
from streamtu.core.errors import InputError

_PARTS: dict[str, dict[str, Any]] = {
    "july": {"month": 7},
    "november": {"month": 11},
    "july_a": {"month": 7, "half": "a"},
    "july_b": {"month": 7, "half": "b"},
}
_COLUMNS = ["dep_delay", "arr_delay", "air_time", "distance"]


def demo(
    folder: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep the Zarr stores here, to try commands on.")
    ] = None,
) -> None:
    """Compare real flights out of New York in 2013: a broken load, a sound one, and two months."""
    if folder and folder.is_file():
        raise InputError(f"--folder must be a folder, but {folder} is a file")
    flights = files("streamtu") / "data" / "flights.csv.gz"
    with as_file(flights) as table, nullcontext(folder) if folder else TemporaryDirectory(prefix="streamtu-") as place:
        Path(place).mkdir(parents=True, exist_ok=True)
        stores = {name: Path(place, f"{name}.zarr") for name in (*_PARTS, "july_broken")}
        for name, where in _PARTS.items():
            _store(tu.Sample(table, columns=_COLUMNS, where=where), stores[name])
        _store(_broken(stores["july_b"]), stores["july_broken"])
        for question, x, y in (
            ("July's flights are cut in two at random, and one half is damaged. What broke?", "july_a", "july_broken"),
            ("And without the damage?", "july_a", "july_b"),
        ):
            say(f"{question}\n$ streamtu compare {x}.zarr {y}.zarr\n")
            say(f"{tu.compare(stores[x], stores[y])!r}\n")
        say("The two-stage test that it is built on. How far were July's flights from November's?")
        say("$ streamtu test mmd july.zarr november.zarr\n")
        say(f"{tu.u_test((stores['july'], stores['november']), tu.MMD(), explain=True)!r}\n")


def _broken(store: Path) -> dict[str, Any]:
    """The store's columns, with distances in kilometres, delays capped, and a stretch of air times lost."""
    import numpy as np

    from streamtu.sources.opening import open_samples

    with open_samples([store]) as (source,):
        columns = dict(zip(_COLUMNS, source.read(0, source.rows).T.astype(float), strict=True))
    columns["distance"] = np.rint(columns["distance"] * 1.609)
    columns["dep_delay"] = np.minimum(columns["dep_delay"], 120)
    columns["air_time"][8000:9800] = np.nan
    return columns


def _store(sample: Any, store: Path) -> None:
    """Ingest the sample, unless an earlier demo did. Anything else of that name is left as it is."""
    import numpy as np

    from streamtu.sources.opening import open_samples

    if not store.exists():
        tu.ingest(sample, store)
        return
    with suppress(InputError), open_samples([sample, store]) as (wanted, found):
        if wanted.rows == found.rows and np.array_equal(
            wanted.read(0, wanted.rows), found.read(0, found.rows), equal_nan=True
        ):
            return
    raise InputError(f"{store} exists, and does not hold the demo's rows: remove it, or choose another --folder")
