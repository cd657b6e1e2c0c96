"""Tables that arrive as Arrow batches, once and in order: queries, lazy frames and JSON Lines."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack
from typing import Any

import pyarrow as pa
import pyarrow.json

from streamtu.core.errors import InputError
from streamtu.sources.base import BATCH_BYTES, Source, key_of
from streamtu.sources.fields import Schema
from streamtu.sources.locations import Location
from streamtu.sources.matching import positions_wanted
from streamtu.sources.spool import SpooledTable
from streamtu.sources.text_files import open_bytes, read_head, text_files, unchanged

Batches = Iterable[tuple[str, pa.RecordBatch]]  # each with a name for where it came from


def _spooled(batches: Batches, name: str, wanted: Collection[str] | None, scratch: ExitStack) -> SpooledTable:
    """If the first batch has every column in `wanted`, the others are not kept."""
    schema, positions = Schema(), dict[str, int]()

    def numbered() -> Iterator[dict[int, pa.Array]]:
        narrow = None
        for owner, batch in batches:
            names = batch.schema.names
            if len(set(names)) < len(names):
                raise InputError(f"{owner} has several columns with one name: rename them")
            if narrow is None:
                narrow = len(positions_wanted(names, wanted)) < len(names)
            rows, batch = len(batch), batch.select([n for n in names if not narrow or key_of(n) in (wanted or ())])
            schema.add(batch.schema, owner)
            places = [positions.setdefault(column, len(positions)) for column in batch.schema.names]
            yield dict(zip(places, batch.columns, strict=True)) or {-1: pa.nulls(rows)}

    table = SpooledTable(numbered(), name, scratch)
    table.fields = list(schema.fields.values())
    if not table.rows:
        raise InputError(f"{name} has no rows; a cursor or a reader gives its rows only once")
    return table


def open_batches(given: Any, name: str, wanted: Collection[str] | None, scratch: ExitStack) -> Source:
    """A query's result, or a lazy table."""
    location = Location("stream://")
    location.name = name
    with location.reading():
        table = _spooled(((name, batch) for batch in _batches_of(given)), name, wanted, scratch)
    if hasattr(given, "to_delayed") and given.index.name is not None:
        table.left_out = ((str(given.index.name), "the table's index"),)
    return table


def _batches_of(given: Any) -> Iterator[pa.RecordBatch]:
    if hasattr(given, "to_delayed"):  # Dask
        for part in given.to_delayed():
            yield from pa.Table.from_pandas(part.compute(), preserve_index=False).to_batches()
    elif hasattr(given, "collect_batches"):  # Polars
        for part in given.collect_batches():
            yield from part.to_arrow().to_batches()
    elif hasattr(given, "scanner"):  # a pyarrow dataset
        yield from given.to_batches(batch_readahead=1, fragment_readahead=1)
    elif hasattr(given, "__arrow_c_stream__"):
        yield from pa.RecordBatchReader.from_stream(given)
    else:  # a cursor
        yield from given.fetch_record_batch()


def open_json_lines(
    location: Location, encoding: str | None, wanted: Collection[str] | None, scratch: ExitStack
) -> Source:
    """One JSON object a line, in one file or in those that a pattern matches."""
    batches = (batch for file in text_files(location) for batch in _json_batches(file, encoding))
    return _spooled(batches, location.name, wanted, scratch)


def _json_batches(file: Location, encoding: str | None) -> Batches:
    head, encoding, _ = read_head(file, encoding)
    if head.lstrip().startswith("["):
        raise InputError(f"{file.name} is one JSON array: save it as JSON Lines, with one object a line")
    texts: dict[str, pa.DataType] = {}
    rows = 0
    with unchanged(file), open_bytes(file) as stream:
        for block in _whole_lines(pa.transcoding_input_stream(pa.input_stream(stream), encoding, "utf_8")):
            try:
                table = _parse(block, texts)
                # Arrow takes text for a time only if it has whole seconds, which can vary from block to block.
                if times := [field.name for field in table.schema if pa.types.is_timestamp(field.type)]:
                    texts |= dict.fromkeys(times, pa.string())
                    table = _parse(block, texts).select(table.column_names)
            except pa.ArrowInvalid as error:
                cause, found, row = str(error).partition(" in row ")
                place = f" in row {rows + int(row):,}" if found and row.isdecimal() else ""
                raise InputError(f"cannot read {file.name} as JSON Lines: {cause}{place}") from None
            yield from ((f"{file.name} from row {rows:,}", batch) for batch in table.to_batches())
            rows += len(table)


def _whole_lines(stream: Any) -> Iterator[bytes]:
    rest: list[bytes] = []
    while block := stream.read(BATCH_BYTES):
        lines, newline, tail = block.rpartition(b"\n")
        if newline:
            yield b"".join([*rest, lines, newline])
            rest.clear()
        rest.append(tail)
    if any(map(bytes.strip, rest)):
        yield b"".join(rest)


def _parse(block: bytes, types: dict[str, pa.DataType]) -> pa.Table:
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1)
    return pyarrow.json.read_json(pa.BufferReader(block), reading, pyarrow.json.ParseOptions(pa.schema(types)))
