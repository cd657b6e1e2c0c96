"""Timestamps: telling them from other text, and turning them into seconds since 1970."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

A_TIMESTAMP = "a timestamp"
NOT_ISO = "holds dates or times that are not in ISO form (2024-01-31 12:00:00): rewrite them so, or do not name it"

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)? ?(z|utc|gmt|[a-z]{1,2}[sde]t|[+-]\d\d(:?\d\d)?)?"
_DATE = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/]\d\d?[-/](\d\d|\d{4})|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d"
    rf"|([a-z]{{3,9}},? )?(\d\d?(st|nd|rd|th|\.)?[- ]?{_MONTH}|{_MONTH} \d\d?(st|nd|rd|th)?,?)[- ]?(\d\d|\d{{4}})"
)
TIME_PATTERN = rf"(?i)^(({_DATE})((t|,? +){_CLOCK})?|{_CLOCK}|\d{{8}}t\d{{6}}z?)$"
_SECONDS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1, "millisecond": 1e-3}
_SECONDS |= {"microsecond": 1e-6, "nanosecond": 1e-9}


def looks_like_times(texts: pa.Array) -> bool:
    """Whether nearly all of these texts are dates or times, in any of the usual spellings."""
    texts = pc.utf8_trim_whitespace(texts.drop_null()[:200])
    return len(texts) > 0 and pc.match_substring_regex(texts, TIME_PATTERN).true_count > 0.8 * len(texts)


def seconds_of(cells: pa.Array) -> np.ndarray:
    """Arrow's dates, times, durations or ISO text, in seconds. Other text raises `pyarrow.ArrowInvalid`."""
    if not pa.types.is_temporal(cells.type):
        texts = pc.utf8_trim_whitespace(cells.cast(pa.large_string()))
        cells = _parse(pc.if_else(pc.equal(texts, ""), None, texts))
    elif pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("s"))
    ticks = cells.view(pa.int32() if cells.type.bit_width == 32 else pa.int64())
    return ticks.to_numpy(zero_copy_only=False) / {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[cells.type.unit]


def _parse(texts: pa.Array) -> pa.Array:
    first = "".join(texts.drop_null()[:1].to_pylist())
    if re.match(r"\d\d:", first):  # a time of day
        texts = pc.utf8_replace_slice(texts, 0, 0, "1970-01-01 ")
    zone = "UTC" if re.search(r":\d\d[.\d]*(Z|[+-][\d:]+)$", first) else None
    return texts.cast(pa.timestamp("ns" if re.search(r"\.\d{7}", first) else "us", zone))


def cf_clock(units: str, calendar: str) -> tuple[float, float] | None:
    """The seconds in one step and at zero, for CF units such as "days since 2001-01-01". None if they cannot be had."""
    step, _, origin = units.partition(" since ")
    if calendar not in ("standard", "gregorian", "proleptic_gregorian"):
        return None
    try:
        return _SECONDS[step.strip().lower().removesuffix("s")], float(seconds_of(pa.array([origin]))[0])
    except (KeyError, pa.ArrowInvalid):
        return None
