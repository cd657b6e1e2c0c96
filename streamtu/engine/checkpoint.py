"""Finished summaries on disk, from which a job that was stopped goes on.

Each pass has a folder, with `pass.json` to say what it is of, and `<level>-<place>.npz` for each finished node of the
merge tree. A node's file is removed once its parent's is safely written, so a folder holds a few dozen at most.
"""

import io
import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from filelock import Timeout

from streamtu.core.atomic import replace_file
from streamtu.core.errors import InputError
from streamtu.core.scratch import process_lock
from streamtu.core.summary import Patch, Sums
from streamtu.engine.tree import Node, Tree
from streamtu.sources.locations import OPEN_INPUTS, check_outside

FORMAT = 1
_MISMATCHES = {
    "format": "is in another format",
    "streamtu": "was written by another version of streamtu",
    "data": "is of other data, or of data that has changed since",
    "settings": "is of other settings: another statistic, function, method or seed, or a fit on another kind of CPU",
}


class Checkpoint:
    """One pass's folder. It mirrors a tree's finished nodes."""

    def __init__(self, given: str | os.PathLike[str], name: str, tree: Tree) -> None:
        self.given = os.fspath(given)
        self.tree = tree
        self.folder = Path(given).expanduser().absolute() / name
        self.saved: set[Node] = set()

    @contextmanager
    def resumed(self, data: str, settings: str) -> Iterator[None]:
        """Lock the folder, refuse it if it is another job's, and put what it holds into the tree."""
        check_outside(self.given, list(OPEN_INPUTS), "the checkpoint")
        with ExitStack() as stack:
            with self._using():
                self.folder.mkdir(parents=True, exist_ok=True)
                # Without locks, a second job could only be this same one, and would save the same summaries.
                stack.enter_context(process_lock(self.folder / "lock"))
                self._claim({"format": FORMAT, "streamtu": version("streamtu"), "data": data, "settings": settings})
                self._load()
            yield

    def save(self) -> None:
        """Write the tree's new nodes, and only then remove those that were merged into them."""
        with self._using():
            for node in self.tree.finished.keys() - self.saved:
                replace_file(self._path(node), _packed(self.tree.finished[node]), "draft")
            for node in self.saved - self.tree.finished.keys():
                self._path(node).unlink(missing_ok=True)
        self.saved = set(self.tree.finished)

    def _path(self, node: Node) -> Path:
        return self.folder / f"{node.level}-{node.place}.npz"

    def _nodes(self) -> list[Node]:
        matches = (re.fullmatch(r"(\d)-(\d+)\.npz", path.name) for path in self.folder.iterdir())
        return [Node(int(match[1]), int(match[2])) for match in matches if match]

    def _claim(self, ours: dict[str, Any]) -> None:
        record = self.folder / "pass.json"
        if not record.exists() and not self._nodes():
            replace_file(record, json.dumps(ours, indent=2).encode(), "draft")
        try:
            theirs = dict(json.loads(record.read_bytes()))
            problem = next((words for key, words in _MISMATCHES.items() if theirs[key] != ours[key]), "")
        except (FileNotFoundError, KeyError, TypeError, ValueError):
            problem = "is damaged"
        if problem:
            raise InputError(f"the checkpoint in {self.given} {problem}; delete it, or give another folder")

    def _load(self) -> None:
        """A node is left out if one above it was saved, or if its file fails its checksum. Its work is then redone."""
        pending = set(range(self.tree.pieces))
        for node in sorted(self._nodes(), reverse=True):
            self.saved.add(node)
            covered = self.tree.covered(node)
            if covered and pending.issuperset(covered) and (sums := _unpacked(self._path(node).read_bytes())):
                self.tree.add(node, sums)
                pending.difference_update(covered)
        self.save()

    @contextmanager
    def _using(self) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise InputError(f"another job is using the checkpoint in {self.given}: wait for it to end") from None
        except OSError as error:
            raise InputError(
                f"cannot keep the checkpoint in {self.given} ({error.strerror}): "
                "put that right and run the same job again, which keeps what was saved"
            ) from error


def _packed(sums: Sums) -> bytes:
    buffer = io.BytesIO()
    names = np.array(list(sums), str)
    firsts = np.array([patch.first for patch in sums.values()], np.int64)
    np.savez(buffer, *(patch.values for patch in sums.values()), names=names, firsts=firsts)
    return buffer.getvalue()


def _unpacked(content: bytes) -> Sums | None:
    damage = (zipfile.BadZipFile, EOFError, KeyError, NotImplementedError, ValueError)
    with suppress(*damage), np.load(io.BytesIO(content), allow_pickle=False) as file:
        pairs = zip(file["names"].tolist(), file["firsts"].tolist(), strict=True)
        return {name: Patch(first, file[f"arr_{index}"]) for index, (name, first) in enumerate(pairs)}
    return None
