"""Rows out of a Zarr array's chunks.

zarr's own reader sends every chunk through one event loop, copies it twice and cannot say which chunks were absent.
Here the calling thread fetches and decodes, so reading scales with the threads that call it.
"""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import Any

import numcodecs
import numpy as np
import zarr
from numcodecs.compat import ensure_contiguous_ndarray

from streamtu.sources.locations import Location
from streamtu.sources.zarr_stores import Request, StoredBytes

Index = tuple[int, ...]
ABSENT = 2**64 - 1  # a shard's offset for a chunk that it does not hold
SHARD_ATTEMPTS = 5


class Decoder:
    """Stored bytes to an array of one shape, by numcodecs."""

    def __init__(self, steps: Sequence[Any], dtype: np.dtype, shape: Index, axes: Sequence[int]) -> None:
        self.steps, self.dtype = steps, dtype
        self.stored_shape, self.axes = tuple(shape[axis] for axis in axes), tuple(np.argsort(axes).tolist())

    @classmethod
    def of_format_2(cls, metadata: Any, dtype: np.dtype) -> "Decoder":
        steps = [codec for codec in (metadata.compressor, *reversed(metadata.filters or ())) if codec is not None]
        return cls(steps, dtype, metadata.chunks, range(len(metadata.chunks))[:: -1 if metadata.order == "F" else 1])

    @classmethod
    def of_format_3(cls, codecs: Sequence[Any], dtype: np.dtype, shape: Index) -> "Decoder | None":
        """None if there is a codec that only zarr can apply."""
        steps, axes = [], list(range(len(shape)))
        for codec in (codec.to_dict() for codec in codecs):
            name, settings = codec["name"], codec.get("configuration", {})
            if name == "transpose":
                axes = [axes[axis] for axis in settings["order"]]
            elif name == "bytes":
                dtype = dtype.newbyteorder(">" if settings.get("endian") == "big" else "<")
            elif name in ("zstd", "blosc", "gzip", "crc32c"):  # their streams say all that decoding needs
                steps.append(numcodecs.get_codec({"id": name}))
            else:
                return None
        return cls(steps[::-1], dtype, shape, axes)

    def __call__(self, data: Any) -> np.ndarray:
        for step in self.steps:
            # Blosc trusts the length in its header, and would read past the end of a chunk that was cut short.
            if step.codec_id == "blosc" and len(data) < max(16, int.from_bytes(bytes(data[12:16]), "little")):
                raise ValueError("it is shorter than its header says")
            data = step.decode(data)
        flat = np.frombuffer(data if isinstance(data, bytes) else ensure_contiguous_ndarray(data), self.dtype)
        return flat.reshape(self.stored_shape).transpose(self.axes)


class Chunks:
    """The chunks of one array, as its metadata stood when it was opened."""

    def __init__(self, array: Any, location: Location, name: str) -> None:
        self.location, self.name, self.stored = location, name, StoredBytes(array)
        self.metadata = metadata = array.metadata.update_attributes({})  # attributes can be large, and this pickles
        self.store_path = array.store_path
        self.shape: Index = array.shape
        self.chunk_shape: Index = array.chunks
        self.dtype = array.dtype
        self.fill = np.zeros((), self.dtype)[()] if array.fill_value is None else array.fill_value
        self.per_shard = array.shards and tuple(s // c for s, c in zip(array.shards, array.chunks, strict=True))
        self.decoder: Decoder | None
        if metadata.zarr_format == 2:
            self.decoder = Decoder.of_format_2(metadata, self.dtype)
        else:
            codecs = metadata.codecs[0].codecs if self.per_shard else metadata.codecs
            self.decoder = Decoder.of_format_3(codecs, self.dtype, self.chunk_shape)
        if self.dtype.kind not in "biuf":
            self.decoder = None
        if self.per_shard:
            codecs = metadata.codecs[0].index_codecs
            self.index_decoder = Decoder.of_format_3(codecs, np.dtype(np.uint64), (*self.per_shard, 2))
            size = 16 * math.prod(self.per_shard) + 4 * sum(codec.to_dict()["name"] == "crc32c" for codec in codecs)
            at_start = metadata.codecs[0].to_dict()["configuration"]["index_location"] == "start"
            self.index_part = (0, size) if at_start else -size

    def grid(self) -> list[int]:
        """How many chunks lie along each axis."""
        return [-(-size // chunk) for size, chunk in zip(self.shape, self.chunk_shape, strict=True)]

    def key(self, index: Index) -> str:
        """The key that holds a chunk: its own, or its shard's."""
        if self.per_shard:
            index = tuple(i // n for i, n in zip(index, self.per_shard, strict=True))
        return self.metadata.encode_chunk_key(index)

    def read(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray | None]:
        """Rows start to stop, and which of them have a stored chunk. That is None when no chunk is absent."""
        height, width = self.chunk_shape[0], self.chunk_shape[1:]
        across = [
            (index, tuple(slice(i * w, (i + 1) * w) for i, w in zip(index, width, strict=True)))
            for index in product(*map(range, self.grid()[1:]))
        ]
        down = range(start // height, -(-stop // height))
        with self.location.reading(f"rows {start:,} to {stop - 1:,} of {self.name}"):
            fetched = self._fetch([(i, *index) for i in down for index, _ in across])
            has_chunk = np.zeros(stop - start, bool) if None in fetched else None
            if has_chunk is not None:
                self._check_still_there()
            elif self.decoder is not None and len(fetched) == 1:
                inside = (slice(start % height, stop - down[0] * height), *map(slice, self.shape[1:]))
                return self._decode(fetched[0], (down[0], *across[0][0]))[inside], None
            if self.decoder is None:
                values = np.asarray(zarr.Array(zarr.AsyncArray(self.metadata, self.store_path))[start:stop])
            else:
                # Narrow chunks are copied many times faster into columns than across rows.
                by_column = len(width) == 1 and len(across) > 1 and width[0] * self.dtype.itemsize < 32
                values = np.empty((stop - start, *self.shape[1:]), self.dtype, order="F" if by_column else "C")
            for (i, (index, region)), data in zip(product(down, across), fetched, strict=True):
                first, last = max(start, i * height), min(stop, (i + 1) * height)
                rows = slice(first - start, last - start)
                if data is not None and has_chunk is not None:
                    has_chunk[rows] = True
                if self.decoder is not None:
                    target = values[rows, *region]
                    inside = (slice(first - i * height, last - i * height), *map(slice, target.shape[1:]))
                    target[...] = self.fill if data is None else self._decode(data, (i, *index))[inside]
            return values, has_chunk

    def _decode(self, data: Any, index: Index) -> np.ndarray:
        assert self.decoder is not None
        try:
            return self.decoder(data)
        except MemoryError:
            raise
        except Exception as error:
            raise ValueError(f"chunk {self.key(index)} is truncated or damaged ({error})") from error

    def _check_still_there(self) -> None:
        """A store that was deleted, or is not mounted on this machine, would read as all fill."""
        if self.stored.get([(".zarray" if self.metadata.zarr_format == 2 else "zarr.json", (0, 1))]) == [None]:
            raise FileNotFoundError

    def _fetch(self, indices: Sequence[Index]) -> list[Any]:
        if not self.per_shard:
            return self.stored.get([(self.key(index), None) for index in indices])
        by_shard = defaultdict(list)
        for index in indices:
            by_shard[self.key(index)].append(index)
        found: dict[Index, Any] = {}
        for key, members in by_shard.items():
            found.update(zip(members, self._fetch_from_shard(key, members), strict=True))
        return [found[index] for index in indices]

    def _fetch_from_shard(self, key: str, indices: Sequence[Index]) -> list[Any]:
        for _ in range(SHARD_ATTEMPTS):
            (raw_index,) = self.stored.get([(key, self.index_part)])
            if raw_index is None:
                return [None] * len(indices)
            places = self._shard_index(key, raw_index)[tuple((np.array(indices) % self.per_shard).T)].tolist()
            wanted = [(offset, offset + size) for offset, size in places if offset != ABSENT]
            spans = _joined(wanted)
            requests: list[Request] = [(key, span) for span in spans]
            blocks = self.stored.get(requests)
            # A writer may have replaced the shard after its index was read, and the offsets would then be wrong.
            if self.stored.get([(key, self.index_part)]) == [raw_index]:
                starts = np.array([span[0] for span in spans])
                owners = np.searchsorted(starts, [start for start, _ in wanted], side="right") - 1
                parts = (
                    (blocks[k] or b"")[start - spans[k][0] : stop - spans[k][0]]
                    for (start, stop), k in zip(wanted, owners.tolist(), strict=True)
                )
                return [None if offset == ABSENT else next(parts) for offset, _ in places]
        raise ValueError(f"shard {key} kept changing while it was read: try again when the writer is less busy")

    def _shard_index(self, key: str, raw: bytes) -> np.ndarray:
        assert self.index_decoder is not None
        try:
            return self.index_decoder(raw)
        except Exception as error:
            raise ValueError(f"shard {key} is truncated or damaged ({error})") from error

    def stored_ranges(self) -> list[tuple[int, int]]:
        """The ranges of rows for which some chunk is stored. This lists the store, and reads each shard's index."""
        bands: set[int] = set()
        with self.location.reading(self.name):
            keys = [key for key in self.stored.listing() if re.fullmatch(r"(c[./])?\d+([./]\d+)*", key)]
            firsts = [int(re.findall(r"\d+", key)[0]) for key in keys]
            if not self.per_shard:
                bands.update(firsts)
            else:
                for key, first in zip(keys, firsts, strict=True):
                    offsets = self._shard_index(key, self.stored.get([(key, self.index_part)])[0] or b"")[..., 0]
                    held = (offsets != ABSENT).reshape(len(offsets), -1).any(axis=1)
                    bands.update((first * self.per_shard[0] + np.flatnonzero(held)).tolist())
        height = self.chunk_shape[0]
        return _joined([(band * height, (band + 1) * height) for band in bands])

    def stamps(self) -> list[Any]:
        """Facts that change when the array is rewritten, from a bounded number of chunks spread over it."""
        grid, most = self.grid(), 64 if self.stored.remote else 20_000
        count = math.prod(grid)
        spread = np.unravel_index(np.linspace(0, count - 1, min(count, most)).astype(np.int64), grid)
        keys = dict.fromkeys(self.key(index) for index in zip(*(axis.tolist() for axis in spread), strict=True))
        with self.location.reading(self.name):
            return [self.shape, self.chunk_shape, str(self.dtype), self.stored.stamps(list(keys))]


def _joined(ranges: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    """The same ranges in order, with those that touch made one."""
    joined: list[tuple[int, int]] = []
    for start, stop in sorted(ranges):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(stop, joined[-1][1]))
        else:
            joined.append((start, stop))
    return joined


def rows_without_chunks(arrays: Sequence[Chunks], rows: int) -> list[tuple[int, int]]:
    """The ranges, below `rows`, in which none of the arrays stores anything."""
    stored = _joined([span for array in arrays for span in array.stored_ranges()])
    edges = [0, *(min(edge, rows) for span in stored for edge in span), rows]
    return [(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True) if start < stop]
