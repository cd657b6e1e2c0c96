"""Writing a file so that it arrives whole or not at all."""

import os
from pathlib import Path


def replace_file(target: Path, content: bytes, draft_name: str = "") -> None:
    """A failure, a kill or a power cut leaves the earlier file as it was. A draft that a kill leaves is reused."""
    draft = target.with_name(draft_name or f".{target.name}.draft")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":  # elsewhere a folder cannot be opened
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
