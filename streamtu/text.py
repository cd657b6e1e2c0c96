"""Text that comes from users' files, made safe to show."""

import re

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that it cannot break a line or move a cursor."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
