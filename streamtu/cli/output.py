"""Text and JSON on the terminal."""

import json
import re
import sys
from typing import Any

# Column names and categories come from files, and must not be able to move the cursor or recolour the terminal.
_CONTROL = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def say(text: str, *, error: bool = False) -> None:
    shown = _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
    print(shown, file=sys.stderr if error else sys.stdout, flush=True)


def show(record: Any, as_json: bool) -> None:
    say(json.dumps(record.to_dict(), indent=2, allow_nan=False) if as_json else repr(record))
