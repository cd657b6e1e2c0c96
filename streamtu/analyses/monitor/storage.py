"""Records as one file: a NumPy .npz archive of arrays, with a JSON member that says what each is. Never a pickle."""

import io
import json
import os
import zipfile
import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streamtu.analyses.monitor.baseline import Baseline, Limits
from streamtu.analyses.monitor.detector import Change, Event, State, Timeline
from streamtu.analyses.monitor.progress import Progress
from streamtu.analyses.monitor.settings import Settings
from streamtu.analyses.monitor.windows import History
from streamtu.core.atomic import replace_file
from streamtu.core.errors import InputError
from streamtu.inference.effect import EffectScale
from streamtu.numerics.waves import FeatureMap
from streamtu.sketch.encoding import Encoding, Lookup
from streamtu.sources.base import Column
from streamtu.sources.growing import Growth
from streamtu.sources.layouts import Layout

FORMAT = 1
# The names and fields of these are part of the format. One may gain a field only if that has a default.
_RECORDS: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        *(Settings, Baseline, Layout, Column, Encoding, Lookup, FeatureMap, EffectScale, Limits),
        *(State, History, Change, Timeline, Event, Progress, Growth),
    )
}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, NotImplementedError, TypeError, ValueError)


def save(path: str | os.PathLike[str], content: dict[str, Any]) -> None:
    arrays: list[np.ndarray] = []
    header = json.dumps({"format": FORMAT, "content": _pack(content, arrays)}, allow_nan=False)
    buffer = io.BytesIO()
    np.savez(buffer, *arrays, header=np.frombuffer(header.encode(), np.uint8), allow_pickle=False)
    write_whole(path, buffer.getvalue())


def load(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        stored = Path(path).expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the monitor's state in {path}: {error.strerror}") from error
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(stored), allow_pickle=False) as arrays:
            header = json.loads(arrays["header"].tobytes())
            if header["format"] == FORMAT:
                return _unpack(header["content"], arrays)
    except _DAMAGE as error:
        raise InputError(f"{path} is damaged, or is not a monitor's state: restore it, or start afresh") from error
    raise InputError(f"{path} is in format {header['format']}, and this streamtu reads format {FORMAT}: upgrade it")


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    try:
        replace_file(Path(path).expanduser().absolute(), content)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def _pack(value: Any, arrays: list[np.ndarray]) -> Any:
    """Plain values stay, sequences become lists, and all else becomes {kind: contents}."""
    if isinstance(value, np.ndarray):
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, dict):
        return {"dict": {key: _pack(each, arrays) for key, each in value.items()}}
    if type(value) in _RECORDS.values():
        names = [field.name for field in fields(value)] if is_dataclass(value) else value._fields
        return {type(value).__name__: {name: _pack(getattr(value, name), arrays) for name in names}}
    if isinstance(value, list | tuple):
        return [_pack(each, arrays) for each in value]
    return value.item() if isinstance(value, np.generic) else value


def _unpack(value: Any, arrays: Any) -> Any:
    if isinstance(value, list):
        return tuple(_unpack(each, arrays) for each in value)
    if not isinstance(value, dict):
        return value
    ((kind, contents),) = value.items()
    if kind == "array":
        return arrays[f"arr_{contents}"]
    members = {name: _unpack(each, arrays) for name, each in dict(contents).items()}
    return members if kind == "dict" else _RECORDS[kind](**members)
