"""Numbers, names and users' own text as messages show them."""

import math
import re
from collections.abc import Iterable, Sequence
from typing import Any

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """The text with its control characters spelt out, so that it cannot break a line or move a cursor."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def in_bytes(count: float) -> str:
    power = min(int(math.log10(max(count * 1.0005, 1)) // 3), 5)
    return f"{count / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB', 'PB')[power]}"


def column_title(name: str | int) -> str:
    return name if isinstance(name, str) else f"column {name}"


def some(names: Sequence[Any], most: int = 20) -> str:
    return ", ".join(map(str, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def clauses(texts: Sequence[str], most: int) -> str:
    """As `some`, for texts that hold commas."""
    return "; ".join(texts[:most]) + (f"; and {len(texts) - most:,} more" if len(texts) > most else "")


def figure(value: float, digits: int = 3) -> str:
    """A number to so many significant digits, or to the unit if it has more, and seldom with an exponent."""
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value + 0.0:,.{digits}g}"


def figures(pair: Iterable[float], spread: float = 0.0) -> tuple[str, str]:
    """Two numbers, with digits enough to show a difference that matters beside the spread."""
    x, y = pair
    gap = max(abs(y - x), spread / 10)
    size = max(abs(x), abs(y))
    digits = min(max(3, math.ceil(math.log10(size) - math.log10(gap)) + 1), 12) if 0 < gap < size < math.inf else 3
    return figure(x, digits), figure(y, digits)


def percents(shares: Iterable[float]) -> tuple[str, str]:
    x, y = figures(100 * float(share) for share in shares)
    return f"{x}%", f"{y}%"
