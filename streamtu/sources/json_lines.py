"""Text with one JSON object a line."""

import json
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from streamtu.core.errors import InputError
from streamtu.sources.base import BATCH_BYTES, Source
from streamtu.sources.fields import is_text
from streamtu.sources.locations import Location
from streamtu.sources.matching import listed
from streamtu.sources.streams import Batches, spooled
from streamtu.sources.tables import HEAD_ROWS, Table
from streamtu.sources.text_files import open_bytes, read_head, text_files, unchanged


def open_json_lines(
    location: Location, encoding: str | None, wanted: Collection[str] | None, scratch: ExitStack
) -> Source:
    """One file, or those that a pattern matches."""
    problems: dict[str, str] = {}
    batches = (batch for file in text_files(location) for batch in _batches(file, encoding, problems))
    table = spooled(batches, location.name, wanted, scratch)
    if not table.rows:
        raise InputError(f"{location.name} is empty")
    table.fields = [replace(field, problem=problems.get(str(field.name), field.problem)) for field in table.fields]
    if quoted := _quoted_numbers(table):
        table.notes = (f"the numbers in {listed(quoted)} of {table.name} are in quotes, so they are read as text",)
    return table


def _batches(file: Location, encoding: str | None, problems: dict[str, str]) -> Batches:
    head, encoding, _ = read_head(file, encoding)
    if head.lstrip().startswith("["):
        raise InputError(f"{file.name} is one JSON array: save it as JSON Lines, with one object a line")
    texts: dict[str, pa.DataType] = {}
    line = 1
    with unchanged(file), open_bytes(file) as stream:
        for block in _whole_lines(pa.transcoding_input_stream(pa.input_stream(stream), encoding, "utf_8")):
            try:
                table = _parse(block, texts)
                # Arrow takes text for a time only if it has whole seconds, which can vary from block to block.
                if times := [field.name for field in table.schema if pa.types.is_timestamp(field.type)]:
                    texts |= dict.fromkeys(times, pa.string())
                    table = _parse(block, texts).select(table.column_names)
            except pa.ArrowInvalid:
                table = _parse_each_line(block, line, file.name, problems)
            yield from ((f"{file.name} from line {line:,}", batch) for batch in table.to_batches())
            line += block.count(b"\n")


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


def _parse_each_line(block: bytes, first_line: int, name: str, problems: dict[str, str]) -> pa.Table:
    """Arrow refuses the NaN that Python writes, fails a whole block for one field of mixed types, and names no line."""
    records = []
    for number, line in enumerate(block.split(b"\n"), first_line):
        try:
            records += [dict(**json.loads(line))] if line.strip() else []
        except (ValueError, TypeError):
            shown = line[:60].decode(errors="replace")
            raise InputError(f"line {number:,} of {name} is not one whole JSON object: {shown!r}") from None
    columns = {}
    for key in dict.fromkeys(key for record in records for key in record):
        try:
            columns[key] = pa.array([record.get(key) for record in records])
        except (pa.ArrowException, OverflowError) as error:
            columns[key] = pa.nulls(len(records))
            problems.setdefault(key, f"mixes types ({error}): give it one type, or name it in exclude=")
    return pa.table(columns)


def _quoted_numbers(table: Table) -> list[str | int]:
    """The fields of text whose first cells are all numbers, some with a fraction."""
    texts = [position for position, field in enumerate(table.fields) if is_text(field.type)]
    heads = next(table.cells(texts, 0, min(table.rows, HEAD_ROWS), HEAD_ROWS))
    return [
        table.fields[position].name
        for position, head in zip(texts, heads, strict=True)
        if is_text(head.type)
        and pc.all(pc.match_substring_regex(head, r"^-?\d+(\.\d+)?$")).as_py()
        and pc.match_substring(head, ".").true_count
    ]
