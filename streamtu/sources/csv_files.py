"""CSV and its relatives, parsed once into a spool."""

import codecs
import lzma
import os
import zipfile
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow as pa
from pyarrow import csv

from streamtu.core.errors import InputError
from streamtu.sources.base import Column, Source
from streamtu.sources.csv_cells import USUAL_MISSING, TextColumn
from streamtu.sources.csv_layout import Layout, find_layout
from streamtu.sources.csv_rows import Rows
from streamtu.sources.locations import Location
from streamtu.sources.matching import find_columns, key_of, listed
from streamtu.sources.sample import Sample
from streamtu.sources.spool import Spool

HEAD_BYTES = 1 << 20
_ARROW_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_ASK_ENCODING = "give its encoding with encoding= (--encoding)"


@contextmanager
def _open_bytes(location: Location) -> Iterator[Any]:
    """The file's bytes, decompressed as its name says."""
    suffix = os.path.splitext(location.name)[1].lower()
    with ExitStack() as stack, location.reading():
        in_python = location.remote or suffix in (".zip", ".xz")
        stream = stack.enter_context(location.open() if in_python else pa.OSFile(location.path))
        if suffix == ".zip":
            archive = stack.enter_context(zipfile.ZipFile(stream))
            members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX/" not in name]
            if len(members) != 1:
                raise InputError(f"{location.name} must hold one file, not {len(members)}: unpack the one to read")
            stream = stack.enter_context(archive.open(members[0]))
        elif suffix == ".xz":
            stream = stack.enter_context(lzma.open(stream))
        elif suffix in _ARROW_COMPRESSIONS:
            stream = stack.enter_context(pa.CompressedInputStream(stream, _ARROW_COMPRESSIONS[suffix]))
        yield stream


def _read_head(location: Location, encoding: str | None) -> tuple[str, str, bool]:
    """The first whole lines as text, their encoding, and whether they are the whole file."""
    with _open_bytes(location) as stream:
        head = stream.read(HEAD_BYTES)
    whole = len(head) < HEAD_BYTES
    if not whole:
        head = head[: head.rfind(b"\n") + 1 or head.rfind(b"\r") + 1 or None]
        head += b"\0" * (len(head) % 2 if head.startswith(codecs.BOM_UTF16_LE) else 0)
    if encoding:
        try:
            return codecs.getincrementaldecoder(encoding)().decode(head).removeprefix("\ufeff"), encoding, whole
        except (LookupError, UnicodeError) as error:
            raise InputError(f"cannot read {location.name} as {encoding}: {error}") from None
    match = charset_normalizer.from_bytes(head, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    if match is None or "\0" in str(match):
        raise InputError(f"{location.name} is not Zarr, .npy, Parquet or plain text: if it is CSV, {_ASK_ENCODING}")
    return str(match), match.encoding, whole


def _batches(location: Location, layout: Layout, encoding: str) -> Iterator[pa.RecordBatch]:
    """Every column as text, with null for the usual spellings of a missing value."""
    names, misfits = [str(position) for position in range(len(layout.names))], []

    def on_misfit(row: Any) -> str:
        if not row.text.replace(layout.separator, "").strip():
            return "skip"
        misfits.append(row)
        return "error"

    reading = csv.ReadOptions(
        column_names=names,
        skip_rows=layout.lines_before_rows,
        encoding=encoding,
        block_size=min(8, 2 + len(names) // 100) << 20,
        use_threads=False,
    )
    parsing = csv.ParseOptions(
        delimiter=layout.separator,
        newlines_in_values=True,
        ignore_empty_lines=len(names) > 1,
        invalid_row_handler=on_misfit,
    )
    converting = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), null_values=list(USUAL_MISSING), strings_can_be_null=True
    )
    with _open_bytes(location) as stream:
        try:
            with csv.open_csv(stream, reading, parsing, converting) as reader:
                yield from reader
        except (pa.ArrowInvalid, UnicodeError) as error:
            if misfits:
                row = misfits[0]
                raise InputError(
                    f"{location.name} has a row of {row.actual_columns} fields where {len(names)} are expected, at or "
                    f"after line {row.number:,} ({row.text[:60]!r}): mend or remove it, close its quotes, or set "
                    "separator= or skip_rows="
                ) from None
            if isinstance(error, UnicodeError) or "UTF8" in str(error):
                raise InputError(f"{location.name} is not {encoding} throughout: {_ASK_ENCODING}") from None
            if "straddl" in str(error):
                raise InputError(f"{location.name} has a quote that never closes, or a row of megabytes") from None
            if "Empty CSV" not in str(error) and "Could not skip" not in str(error):
                raise


def open_csv(location: Location, sample: Sample, wanted: Collection[str] | None, scratch: ExitStack) -> Source:
    """Parse a file. If it has every column in `wanted`, the others are not converted."""
    name, stamp = location.name, location.stamp()
    head, encoding, whole = _read_head(location, sample.encoding)
    layout = find_layout(head, sample, name)
    categories = find_columns([Column(n) for n in layout.names], sample.categories or (), name)
    keys = list(map(key_of, layout.names))
    positions = [p for p, key in enumerate(keys) if key in wanted] if wanted and {*wanted} <= {*keys} else None
    readers = {
        p: TextColumn(layout.names[p], layout.decimal, layout.thousands, tuple(sample.missing or ()), p in categories)
        for p in positions or range(len(keys))
    }
    rows, spool = Rows(name, layout), Spool(name, scratch, np.dtype(np.float64))
    for batch in _batches(location, layout, encoding):
        if not len(batch):
            continue
        first_row, cells = rows.count, rows.take(batch)
        values = np.empty((len(readers), rows.count - first_row))
        for row, (position, reader) in zip(values, readers.items(), strict=True):
            row[:] = reader.read(cells[position], first_row)
        spool.add(values.T)
    if location.stamp() != stamp:
        raise InputError(f"{name} changed while it was being read: wait for its writer, or read a copy")
    if not rows.count:
        raise InputError(f"{name} has a header ({listed(layout.names[:5])}) but no rows")
    notes = [*layout.notes, *rows.notes()]
    if spellings := sorted({spelling for reader in readers.values() for spelling in reader.unusual_spellings()}):
        holders = [reader.column.name for reader in readers.values() if reader.unusual_spellings()]
        notes.append(f"read {listed(spellings)} as missing values in {listed(holders)} of {name}")
    for reader in readers.values():
        if pair := reader.lookalikes():
            notes.append(f"{pair[0]!r} and {pair[1]!r} are separate categories in {reader.column.name!r} of {name}")
    if not whole and not _ends_its_last_line(location):
        notes.append(f"{name} does not end with a line break, so its last value may have been cut short")
    texts = {index: reader.labels for index, reader in enumerate(readers.values()) if reader.labels}
    source = spool.finish(tuple(reader.column for reader in readers.values()), texts)
    source.is_table, source.notes = True, tuple(notes)
    return source


def _ends_its_last_line(location: Location) -> bool:
    """Compressed files pass, since one that was cut short does not decompress."""
    if location.name.lower().endswith((*_ARROW_COMPRESSIONS, ".zip", ".xz")):
        return True
    with location.reading(), location.open() as file:
        file.seek(-2, os.SEEK_END)
        return file.read().rstrip(b"\0")[-1:] in (b"\n", b"\r")
