"""Rows that can only be read in order are kept as numbers, so that any range of them can be read again."""

import json
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from streamtu.core.errors import InputError
from streamtu.core.scratch import scratch_folder
from streamtu.sources.arrays import ArraySource, FileSource
from streamtu.sources.base import Column, Source, digest_of

MOST_BYTES_IN_MEMORY = 32 << 20


class Spooled(FileSource):
    """A temporary file of rows, with its categories' labels in a file beside it."""

    checksum: int

    def mapped(self) -> np.memmap:
        if not Path(self.location.path).exists():
            raise InputError(
                f"the temporary copy of {self.name} is not at {self.location.path}: on a cluster, set TMPDIR to a "
                "folder that the workers share, or convert the file with streamtu ingest"
            )
        return super().mapped()

    def labels(self, column: int, start: int, stop: int) -> dict[float, str]:
        texts = json.loads(Path(self.location.path).with_suffix(".json").read_text())
        return dict(texts.get(str(column), ()))

    def fingerprint(self) -> str:
        return digest_of(self.shape, self.checksum)


class Spool:
    """Collects batches: in memory while they are few, and then in a file that lasts as long as `scratch`."""

    def __init__(self, name: str, scratch: ExitStack, dtype: np.dtype) -> None:
        self.name, self.scratch, self.dtype = name, scratch, dtype
        self.held: list[np.ndarray] = []
        self.path: Path | None = None
        self.rows = self.checksum = 0

    def add(self, batch: np.ndarray) -> None:
        self.held.append(np.ascontiguousarray(batch, self.dtype))
        self.rows += len(batch)
        if self.rows * batch.shape[1] * self.dtype.itemsize <= MOST_BYTES_IN_MEMORY:
            return
        with self._writing():
            if self.path is None:
                self.path = (
                    self.scratch.enter_context(scratch_folder(Path(tempfile.gettempdir()), "streamtu-")) / "rows"
                )
            with self.path.open("ab") as file:
                for block in self.held:
                    file.write(block.data)
                    self.checksum = zlib.crc32(block.data, self.checksum)
        self.held.clear()

    def finish(self, columns: tuple[Column, ...], texts: dict[int, dict[float, str]]) -> Source:
        if self.path is None:
            values = np.concatenate([np.empty((0, len(columns)), self.dtype), *self.held])
            small = ArraySource(values, self.name, columns)
            small.texts = texts
            return small
        with self._writing():
            self.path.with_suffix(".json").write_text(json.dumps({p: list(t.items()) for p, t in texts.items()}))
        large = Spooled(np.memmap(self.path, self.dtype, "r", shape=(self.rows, len(columns))), self.name)
        large.columns, large.checksum = columns, self.checksum
        return large

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"cannot keep a temporary copy of {self.name} in {tempfile.gettempdir()} ({error.strerror}): "
                "set TMPDIR to a folder with 8 bytes of room for each cell"
            ) from error
