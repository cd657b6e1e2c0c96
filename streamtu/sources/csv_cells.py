"""One column of a text file: what kind it is, and its cells as numbers."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamtu.sources.base import MOST_LABELS, Column
from streamtu.sources.categories import codes_of
from streamtu.sources.tables import A_SAVED_INDEX, is_unnamed
from streamtu.sources.times import A_TIMESTAMP, NOT_ISO, looks_like_times, seconds_of

USUAL_MISSING = ("NA", "N/A", "n/a", "NaN", "nan", "NAN", "-nan", "NULL", "null", "#N/A", "<NA>", "NaT", "\\N")
# These could mean something else, so the user is told when one is met.
OTHER_MISSING = (
    *("na", "Na", "n.a.", "N.A.", "Null", "None", "none", "NONE", "nil", "missing", "Missing", "MISSING"),
    *("-", "--", "–", "—", "?", ".", "#DIV/0!", "#VALUE!", "#NUM!", "#REF!", "#NULL!"),
)
MISSING = frozenset(("", *USUAL_MISSING, *OTHER_MISSING))

# What a person would take for a number, whether or not it can be read as one.
_SPACES = " \u00a0\u202f"
NUMBER_LIKE = (
    rf"(?i)^[(<>']?[-+−]?[$€£¥]?[{_SPACES}]?-?(\d+([.,'’{_SPACES}]\d{{3}})*([.,]\d*)?|[.,]\d+|inf|infinity)"
    rf"(e[-+]?\d+)?[{_SPACES}]?[%$€£)-]?$"
)
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_WITH_UNIT = r"^[-+]?\d+(?P<fraction>[.,]\d+)? ?(?P<unit>[^\d\s.,][^\d]{0,7})$"
MOST_LEVELS = 12  # "36 months" and "60 months" are categories, and many more such texts are measurements
_GROUP_MARKS = {" ": f"[{_SPACES}]", "'": "['’]", ".": r"\.", ",": ","}


class TextColumn:
    """Reads a column a batch at a time. Its first values settle its kind.

    A cell that cannot be read becomes the column's `problem`, which is an error only if the column is used.
    """

    def __init__(self, name: str | int, decimal: str, thousands: str, missing: tuple[str, ...], category: bool) -> None:
        self.column = Column(name, "category" if category else "number", A_SAVED_INDEX if is_unnamed(name) else "")
        self.decimal, self.thousands, self.settled = decimal, thousands, category
        self.own_missing = missing
        self.missing = pa.array(sorted(MISSING.union(missing)))
        self.missing_numbers = [float(text) for text in missing if re.match(_NUMBER, text)]
        self.plain = decimal == "."  # Arrow can read its numbers as they stand
        self.labels: dict[float, str] = {}
        self.spellings: set[str] = set()  # of missing values, that were met

    def read(self, cells: pa.Array, first_row: int) -> np.ndarray | float:
        if self.column.problem or cells.null_count == len(cells):
            return np.nan
        if self.column.kind == "category":
            coded = cells.dictionary_encode()
            return np.append(codes_of(self._tidy(coded.dictionary), self.labels), np.nan)[
                coded.indices.fill_null(-1).to_numpy()
            ]
        is_time = self.column.unfit == A_TIMESTAMP
        if self.plain and not is_time:
            with suppress(pa.ArrowInvalid):
                cells[:64].cast(pa.float64())  # Arrow is slow to fail on a long array
                return self._numbers(cells)
            self.plain = False
        cells = self._tidy(cells)
        if cells.null_count == len(cells):
            return np.nan
        if not self.settled:
            self._settle(cells)
            return self.read(cells, first_row)
        try:
            return seconds_of(cells) if is_time else self._numbers(self._standard(cells))
        except pa.ArrowInvalid:
            self.column = replace(self.column, problem=NOT_ISO if is_time else self._not_a_number(cells, first_row))
            return np.nan

    def _tidy(self, cells: pa.Array) -> pa.Array:
        """Cells without the spaces around them, and null where they spell a missing value."""
        cells = pc.utf8_trim_whitespace(cells)
        missing = pc.is_in(cells, self.missing)
        if not missing.true_count:
            return cells
        self.spellings.update(cells.filter(missing).unique().to_pylist())
        return pc.if_else(missing, None, cells)

    def _settle(self, cells: pa.Array) -> None:
        self.settled = True
        distinct = cells.drop_null().unique()
        if looks_like_times(distinct):
            self.column = replace(self.column, unfit=A_TIMESTAMP)
        elif 2 * pc.match_substring_regex(distinct, NUMBER_LIKE).true_count <= len(distinct) and not _has_unit(
            distinct
        ):
            self.column = replace(self.column, kind="category")

    def _standard(self, cells: pa.Array) -> pa.Array:
        """Numbers as Arrow reads them. Whatever does not fit the file's marks is left unreadable."""
        if self.thousands:
            mark = _GROUP_MARKS[self.thousands]
            grouped = pc.match_substring_regex(cells, rf"^[-+−]?\d{{1,3}}({mark}\d{{3}})+([{self.decimal}]\d*)?$")
            cells = pc.if_else(grouped, pc.replace_substring_regex(cells, mark, ""), cells)
        held = cells.buffers()[2].to_pybytes()
        swaps = [("−", "-"), *([(".", "!"), (",", ".")] if self.decimal == "," else [])]
        for old, new in swaps:
            if old.encode() in held:
                cells = pc.replace_substring(cells, old, new)
        return cells

    def _numbers(self, cells: pa.Array) -> np.ndarray:
        values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
        self.settled = True
        return np.where(np.isin(values, self.missing_numbers), np.nan, values) if self.missing_numbers else values

    def _not_a_number(self, cells: pa.Array, first_row: int) -> str:
        row = max(0, pc.index(pc.match_substring_regex(self._standard(cells), _NUMBER), False).as_py())
        text = str(cells[row].as_py())[:40]
        if re.fullmatch(r"[-+]?\d[\d.,' ]*", text):
            way_out = "say how numbers are written with decimal= and thousands= (--decimal, --thousands)"
        elif re.match(NUMBER_LIKE, text) or re.match(_WITH_UNIT, text):
            way_out = "write plain numbers there, or read the column as text with categories= (--categories)"
        else:
            way_out = (
                "if it means a missing value, add it to missing= (--missing); if the column is text, name it in "
                "categories= (--categories)"
                + ("; if it is a heading, remove its line or the title above it" * (first_row + row < 2))
            )
        return f"holds numbers, but {text!r} in row {first_row + row:,} cannot be read as one: {way_out}"

    def lookalikes(self) -> list[str]:
        """Two of its categories that differ only in letter case, width or a closing full stop, if there are any."""
        seen: dict[str, str] = {}
        for text in self.labels.values() if len(self.labels) < MOST_LABELS else ():
            if (other := seen.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip("."), text)) != text:
                return [other, text]
        return []

    def unusual_spellings(self) -> list[str]:
        return sorted(self.spellings.intersection(OTHER_MISSING).difference(self.own_missing))


def _has_unit(distinct: pa.Array) -> bool:
    """Whether these texts are measurements in one unit, such as "39.1 mm", which must not pass for categories."""
    found = pc.extract_regex(distinct[:1000], _WITH_UNIT)
    parts = found.drop_null().to_pylist()
    if 2 * len(parts) <= len(found) or len({part["unit"] for part in parts}) > 1:
        return False
    return len(parts) > MOST_LEVELS or any(part["fraction"] for part in parts)
