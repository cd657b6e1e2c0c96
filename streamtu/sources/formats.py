"""Which reader a path or an object needs. Each is imported only when it is used."""

import os
from typing import Any

import numpy as np

from streamtu.sources.arrays import ArraySource, FileSource, maps_whole_file
from streamtu.sources.base import Source
from streamtu.sources.locations import Location
from streamtu.sources.sample import Sample


def open_source(sample: Sample, name: str, wanted: Any, scratch: Any) -> Source:
    given = sample.source
    if isinstance(given, Source):
        return given
    library = type(given).__module__.partition(".")[0]
    if isinstance(given, str | os.PathLike):
        location = Location(given, sample.storage_options)
        if location.name.endswith(".npy"):
            with location.reading():
                return FileSource(np.load(location.path, mmap_mode="r"), location.name)
        from streamtu.sources.zarr_arrays import ZarrSource
        from streamtu.sources.zarr_stores import open_node

        return ZarrSource(open_node(location), location, fill=sample.absent_chunks == "fill")
    if library == "zarr":
        from streamtu.sources.zarr_arrays import ZarrSource
        from streamtu.sources.zarr_stores import reopen_node

        return ZarrSource(*reopen_node(given, name), fill=sample.absent_chunks == "fill")
    if library == "dask":
        from streamtu.sources.dask_arrays import DaskSource

        return DaskSource(given, name)
    values = np.asanyarray(given)
    return FileSource(values, name) if maps_whole_file(values) else ArraySource(values, name)
