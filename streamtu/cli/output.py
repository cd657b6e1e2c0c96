"""Text and JSON on the terminal."""

import json
import sys
from typing import Any

from streamtu.core.text import printable


def say(text: str, *, error: bool = False) -> None:
    print(*map(printable, text.split("\n")), sep="\n", file=sys.stderr if error else sys.stdout, flush=True)


def show(record: Any, as_json: bool) -> None:
    say(json.dumps(record.to_dict(), indent=2, allow_nan=False) if as_json else repr(record))
