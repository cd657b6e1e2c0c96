"""Parquet files, and folders of them."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from itertools import accumulate
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from streamtu.core.errors import InputError
from streamtu.sources.base import BATCH_BYTES, Column, Source, digest_of
from streamtu.sources.locations import Location, stamp_of
from streamtu.sources.matching import listed
from streamtu.sources.tables import HEAD_ROWS, Table, describe, is_text

FOOTERS_IN_FLIGHT = 16


@dataclass(frozen=True)
class File:
    path: str
    name: str
    stamp: str
    edges: tuple[int, ...]  # the first row of each row group, and the end, counted over the whole source
    partition: dict[str, str | float | None]  # the columns that its folders' names give, as in month=7/


class ParquetSource(Table):
    """The rows of one or more files, in the order of their names."""

    def __init__(self, location: Location) -> None:
        self.location, self.name = location, location.name
        root, stamps = _list_files(location)
        paths = sorted(stamps, key=lambda path: re.sub(r"\d+", lambda digits: digits[0].zfill(20), path))
        names = [f"{self.name.rstrip('/')}{path.removeprefix(root)}" for path in paths]
        partitions = _partitions([path.removeprefix(root) for path in paths])
        self.files: list[File] = []
        self.rows = self.group_bytes = 0
        fields: dict[str, tuple[pa.DataType, File]] = {}
        with ThreadPoolExecutor(FOOTERS_IN_FLIGHT if location.remote else 1) as pool:
            footers = pool.map(self._footer, paths, names)
            for path, name, partition, (schema, sizes, largest) in zip(paths, names, partitions, footers, strict=True):
                file = File(path, name, stamps[path], tuple(accumulate(sizes, initial=self.rows)), partition)
                _add_fields(fields, schema, file)
                self.files.append(file)
                self.rows, self.unit_rows = file.edges[-1], max([self.unit_rows, *sizes])
                self.group_bytes = max(self.group_bytes, largest)
        self.stored_names = list(fields)
        self.names = [*fields, *(key for key in partitions[0] if key not in fields)]
        self.positions = range(len(self.names))
        self.columns = self._describe({name: stored for name, (stored, _) in fields.items()}, schema)

    @contextmanager
    def _open(self, path: str, name: str, columns: int = 1) -> Iterator[pq.ParquetFile]:
        remote = self.location.remote
        with self.location.reading(name):
            stream = self.location.filesystem()[0].open(path, "rb", cache_type="none") if remote else pa.OSFile(path)
            # By default pyarrow holds a whole row group. That is worth its memory only where each read is slow.
            buffer_size = 0 if remote else max(1 << 14, min(1 << 20, 2 * BATCH_BYTES // columns))
            with stream:
                yield pq.ParquetFile(
                    stream, pre_buffer=remote, buffer_size=buffer_size, page_checksum_verification=True
                )

    def _footer(self, path: str, name: str) -> tuple[pa.Schema, list[int], int]:
        with self._open(path, name) as file:
            groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
            return file.schema_arrow, [g.num_rows for g in groups], max((g.total_byte_size for g in groups), default=0)

    def _describe(self, stored: dict[str, pa.DataType], schema: pa.Schema) -> tuple[Column, ...]:
        heads = {name: pa.nulls(0, stored[name]) for name in stored}
        texts = [name for name in stored if is_text(stored[name])]
        if texts and self.rows:
            first = next(self._read(texts, 0, min(self.rows, HEAD_ROWS), HEAD_ROWS))
            heads |= {name: cells for name, cells in zip(texts, first, strict=True) if is_text(cells.type)}
        for name in self.names[len(stored) :]:
            heads[name] = pa.array([file.partition[name] for file in self.files])
        index = (schema.pandas_metadata or {}).get("index_columns", [])
        columns = [describe(name, heads[name]) for name in self.names]
        return tuple(replace(c, unfit="the table's index") if c.name in index and not c.unfit else c for c in columns)

    def _files(self, start: int, stop: int) -> list[File]:
        first = bisect_right(self.files, start, key=lambda file: file.edges[-1])
        return self.files[first : bisect_right(self.files, stop - 1, key=lambda file: file.edges[0])]

    def cells(self, start: int, stop: int) -> Iterator[list[pa.Array]]:
        return self._read([self.names[position] for position in self.positions], start, stop, self.batch_rows())

    def _read(self, names: list[str], start: int, stop: int, batch_rows: int) -> Iterator[list[pa.Array]]:
        in_files = set(self.stored_names)
        stored = [name for name in names if name in in_files]
        for file in self._files(start, stop) if start < stop else []:
            with self._open(file.path, file.name, len(names)) as reader:
                edges = file.edges
                if (reader.metadata.num_rows, reader.num_row_groups) != (edges[-1] - edges[0], len(edges) - 1):
                    raise InputError(f"{file.name} changed while it was being read")
                groups = [g for g in range(len(edges) - 1) if edges[g] < stop and start < edges[g + 1]]
                step = max(1, batch_rows // self.unit_rows)
                for some in (groups[g : g + step] for g in range(0, len(groups), step)):
                    row, end = edges[some[0]], min(stop, edges[some[-1] + 1])
                    for batch in reader.iter_batches(min(batch_rows, end - row or 1), some, stored, use_threads=False):
                        first, last = max(0, start - row), min(len(batch), stop - row)
                        if first < last:
                            yield [
                                batch[name][first:last]
                                if name in in_files
                                else pa.repeat(file.partition[name], last - first)
                                for name in names
                            ]
                        if (row := row + len(batch)) >= end:
                            break
                    if row < end:
                        raise InputError(f"{file.name} is damaged: it holds fewer rows than it declares")

    def align(self, row: int) -> int:
        files = self._files(row, row + 1)
        return files[0].edges[bisect_right(files[0].edges, row) - 1] if files else row

    def portable(self, start: int, stop: int) -> Source:
        part = copy(self)
        part.files = self._files(start, stop)
        return part

    def buffer_bytes(self) -> int:
        share = self.group_bytes * len(self.columns) // max(1, len(self.names))
        pages = min(3 * share, len(self.columns) * (4 << 20))  # a page, as stored and decoded, and a dictionary
        return super().buffer_bytes() + pages + (share if self.location.remote else 0)

    def fingerprint(self) -> str:
        return digest_of([(file.stamp, file.edges, file.partition) for file in self.files], list(self.positions))


def _list_files(location: Location) -> tuple[str, dict[str, str]]:
    """The path of the file or folder in its file system, and a stamp for each data file."""
    with location.reading():
        filesystem, root = location.filesystem()
        filesystem.invalidate_cache()
        root = root.rstrip("/")
        if (details := filesystem.info(root))["type"] != "directory" and not filesystem.isdir(root):
            return root, {root: stamp_of(details)}
        found = filesystem.find(root, detail=True)
    if any("/_delta_log/" in path or path.endswith(".metadata.json") for path in found):
        raise InputError(f"{location.name} is a Delta or Iceberg table, which keeps old rows: export it to Parquet")
    paths = [path for path in found if not re.search(r"/[._][^/=]*(/|$)|/$", path.removeprefix(root))]
    strays = [p.removeprefix(f"{root}/") for p in paths if not re.search(r"(?i)\.(parquet|parq|pq)$|/[^./]+$", p)]
    if len(strays) == len(paths):
        raise InputError(f"{location.name} is a folder, but not a Zarr store, and it holds no Parquet files")
    if strays:
        raise InputError(f"{location.name} holds {listed(strays[:3])} beside its Parquet files: move them elsewhere")
    return root, {path: stamp_of(found[path]) for path in paths}


def _partitions(paths: list[str]) -> list[dict[str, str | float | None]]:
    """The key=value folders above each file. A key's values are numbers if they all can be."""
    texts = [dict(re.findall(r"([^/=]+)=([^/]*)(?=/)", path)) for path in paths]
    partitions: list[dict[str, str | float | None]] = [{} for _ in paths]
    for key in dict.fromkeys(key for found in texts for key in found):
        values = [unquote(found.get(key, "").replace("__HIVE_DEFAULT_PARTITION__", "")) for found in texts]
        numeric = all(re.fullmatch(r"(-?\d+(\.\d+)?)?", value) for value in values)
        for partition, value in zip(partitions, values, strict=True):
            partition[unquote(key)] = (float(value) if numeric else value) if value else None
    return partitions


def _add_fields(fields: dict[str, tuple[pa.DataType, File]], schema: pa.Schema, file: File) -> None:
    """Note each column's type, and the file that showed it. Files must agree, but for order and all-null columns."""
    if len(set(schema.names)) < len(schema):
        raise InputError(f"{file.name} has several columns with one name: rename them")
    if fields and (odd := sorted(fields.keys() ^ set(schema.names))):
        other = next(iter(fields.values()))[1]
        raise InputError(f"{other.name} and {file.name} differ in their columns: only one has {listed(odd)}")
    for name, stored in zip(schema.names, schema.types, strict=True):
        known, other = fields.setdefault(name, (stored, file))
        if pa.types.is_null(known):
            fields[name] = (stored, file)
        elif stored != known and not pa.types.is_null(stored) and _family(stored) != _family(known):
            raise InputError(f"column {name!r} holds {known} in {other.name} but {stored} in {file.name}")


def _family(stored: pa.DataType) -> tuple[str, str]:
    column = describe("", pa.nulls(0, stored))
    return column.kind, column.unfit
