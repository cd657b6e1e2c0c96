"""Text and JSON on the terminal."""

import json
import sys
from typing import Any

from streamtu.core.text import printable


def say(text: str, *, error: bool = False) -> None:
    stream = sys.stderr if error else sys.stdout
    encoding = stream.encoding or "utf-8"  # a redirected stream on Windows has no arrows and no Greek
    text = "\n".join(map(printable, text.split("\n")))
    if not "→".encode(encoding, "ignore"):
        text = text.replace("→", "->")
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)


def show(record: Any, as_json: bool) -> None:
    say(json.dumps(record.to_dict(), indent=2, allow_nan=False) if as_json else repr(record))
