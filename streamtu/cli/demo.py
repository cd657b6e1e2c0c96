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

_QUESTIONS: tuple[tuple[str, dict[str, dict[str, Any]]], ...] = (
    ("Were July's flights like November's?", {"july": {"month": 7}, "november": {"month": 11}}),
    ("Was one random half of July's flights like the other?", {f"july_{x}": {"month": 7, "half": x} for x in "ab"}),
)
_COLUMNS = ["dep_delay", "arr_delay", "air_time", "distance"]


def demo(
    folder: Annotated[Path | None, typer.Option(help="Keep the Zarr stores here, to try commands on.")] = None,
) -> None:
    """Test real flights out of New York in 2013: one pair of samples that differ, and one that does not."""
    if folder and folder.is_file():
        raise InputError(f"--folder must be a folder, but {folder} is a file")
    flights = files("streamtu") / "data" / "flights.csv.gz"
    with as_file(flights) as table, nullcontext(folder) if folder else TemporaryDirectory(prefix="streamtu-") as place:
        Path(place).mkdir(parents=True, exist_ok=True)
        for question, parts in _QUESTIONS:
            stores = [Path(place, f"{name}.zarr") for name in parts]
            for store, where in zip(stores, parts.values(), strict=True):
                _store(tu.Sample(table, columns=_COLUMNS, where=where), store)
            say(f"{question}\n$ streamtu test mmd {' '.join(store.name for store in stores)}\n")
            say(f"{tu.u_test(tuple(stores), tu.MMD(), explain=True)!r}\n")


def _store(sample: Any, store: Path) -> None:
    """Ingest the sample, unless an earlier demo did. Anything else of that name is left as it is."""
    import numpy as np

    from streamtu.sources.opening import open_samples

    if not store.exists():
        tu.ingest(sample, store)
        return
    with suppress(InputError), open_samples([sample, store]) as (wanted, found):
        if wanted.rows == found.rows and np.array_equal(wanted.read(0, wanted.rows), found.read(0, found.rows)):
            return
    raise InputError(f"{store} exists, and does not hold the demo's rows: remove it, or choose another --folder")
