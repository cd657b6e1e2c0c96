"""Which period each row belongs to, and where a period lies in the day and the week."""

import re
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from streamtu.core.errors import InputError, check_count

DAY, WEEK = 86400, 7 * 86400
UNITS = {"w": WEEK, "d": DAY, "h": 3600, "min": 60, "s": 1}
MONDAY = 4 * DAY  # the first after the start of 1970, from which periods are counted
CENTURY = 36525 * DAY  # a time this far from the stream's first stands for "never" or "unknown", as 9999-12-31 does
HALF_YEAR = 183 * DAY
LEAP_PERIODS = 7  # a time further ahead than this many periods, and than a week, may well be a mistake
MOST_PLACES = (288, 336)  # in a day and in a week: five minutes and half an hour
UNTIMED_CYCLES = (24, 7)  # without times, periods may well be hours or days. A cycle that is not there does no harm.


def checked_every(every: Any) -> int | str:
    """A number of rows, "batch", or a duration in its largest whole unit."""
    if isinstance(every, timedelta):
        every = f"{every.total_seconds():.6f}".removesuffix(".000000") + "s"
    if isinstance(every, Integral):
        check_count("every", every, 1, 10**12)
        return int(every)
    if every == "batch":
        return every
    seconds = duration(every) if isinstance(every, str) else 0
    if not seconds:
        raise InputError(
            f"every must be a number of rows, 'batch', or a duration in {', '.join(UNITS)} such as '1d', not {every!r}"
        )
    return next(f"{seconds // size}{unit}" for unit, size in UNITS.items() if seconds % size == 0)


def duration(every: int | str | None) -> int:
    """The seconds in a period, or 0 if periods are not cut by time."""
    match = re.fullmatch(rf"(\d{{0,9}}) ?({'|'.join(UNITS)})", str(every).lower())
    return int(match[1] or 1) * UNITS[match[2]] if match else 0


def seconds_of(until: Any, every: int | str | None) -> float:
    """The seconds since 1970 of `until`. A time without a zone is in UTC."""
    if not isinstance(every, str):
        raise InputError("until applies only when every is 'batch' or a duration, such as '1d'")
    if until == "now":
        return time.time()
    try:
        moment = datetime.fromisoformat(str(until))
    except ValueError:
        raise InputError(f"until must be 'now' or a time such as '2024-01-31 12:00', not {until!r}") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def date_text(seconds: float, whole_days: bool = False) -> str | None:
    """A time in ISO form, in UTC."""
    if not abs(seconds) < 1e14:
        return None
    return str(np.datetime64(int(seconds // 1), "s").astype("datetime64[D]" if whole_days else "datetime64[s]"))


class DatedRows(NamedTuple):
    """Rows, each with its period."""

    values: np.ndarray
    periods: np.ndarray
    times: np.ndarray  # in seconds after the clock's origin, or NaN
    late: np.ndarray  # its own period had been judged, so it does not add to this one's count

    def take(self, rows: Any) -> Self:
        return type(self)(*(each[rows] for each in self))

    def joined(self, other: Self) -> Self:
        return type(self)(*(np.concatenate(pair) for pair in zip(self, other, strict=True)))


@dataclass
class Clock:
    """Deals rows to periods, which count from 0. No way of cutting the stream changes where a row goes."""

    every: int | str
    rows: int = 0
    closed: int = 0  # the periods that can get no more rows
    origin: float | None = None  # the first time seen or, for durations, the start of its period
    latest: float = 0.0  # time, after the origin
    disorder: float = 0.0  # the furthest that a row has come behind the latest, if by less than a period
    leap: float | None = None  # the time at which the latest rows leapt ahead, while that is in doubt
    doubted_rows: int = 0

    def place(self, values: np.ndarray, times: np.ndarray, addition: bool = False) -> DatedRows:
        """An `addition` belongs to a batch that has been judged already."""
        times = self._after_origin(times)
        late = np.full(len(values), addition)
        if isinstance(self.every, int):
            periods = np.arange(self.rows, self.rows + len(values)) // self.every
            self.closed = (self.rows + len(values)) // self.every
        elif self.every == "batch":
            periods = np.full(len(values), self.closed)
            times = _without_strays(times)
        else:
            periods, late = self._by_time(times)
        self.rows += len(values)
        return DatedRows(values, periods, times, late)

    def close_before(self, end: float) -> None:
        """Close the periods that had ended by this time."""
        if self.origin is not None:
            self.closed = max(self.closed, int((end - self.origin) // duration(self.every)))

    def _after_origin(self, times: np.ndarray) -> np.ndarray:
        known = np.isfinite(times)
        if self.origin is None:
            if not known.any():
                return np.full(len(times), np.nan)
            first = float(times[known.argmax()])
            self.origin = first - (first - MONDAY) % (duration(self.every) or 1)
        return np.where(np.abs(times - self.origin) < CENTURY, times - self.origin, np.nan)

    def _by_time(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A period closes when the latest time is past its end by as much as rows have come out of order before."""
        seconds = duration(self.every)
        believed = self._believed(times)
        latest = np.fmax(np.fmax.accumulate(believed), self.latest)
        behind = latest - believed
        disorder = np.maximum.accumulate(np.where(behind <= seconds, behind, 0)).clip(min=self.disorder)
        closed = np.maximum.accumulate((latest - disorder) // seconds).clip(min=self.closed)
        own = times // seconds
        self.latest = float(latest[-1])
        self.disorder = float(disorder[-1])
        self.closed = int(closed[-1])
        return np.fmax(own, closed).astype(np.int64), own < closed

    def _believed(self, times: np.ndarray) -> np.ndarray:
        """The times that may move the clock, and NaN for the rest.

        The clock never goes back, so one mistyped year would make every later row late, and close no period again.
        A leap ahead is therefore believed only once the stream has gone on from there for a whole period.
        """
        seconds = duration(self.every)
        reach = max(WEEK, LEAP_PERIODS * seconds)
        latest = max(self.latest, self.closed * seconds)
        before = np.fmax.accumulate(np.append(latest, times[:-1]))
        if self.leap is None and not (times - before > reach).any():
            return times
        believed = times.copy()
        for row, moment in enumerate(times.tolist()):
            if moment > latest + reach:
                if self.leap is None or abs(moment - self.leap) > reach:
                    self.leap = moment
                if moment < self.leap + seconds:
                    believed[row] = np.nan
                    self.doubted_rows += 1
                    continue
            if moment >= latest - reach:  # so neither a very late row nor one without a time settles the doubt
                latest = max(latest, moment)
                self.leap = None
        return believed


def _without_strays(times: np.ndarray) -> np.ndarray:
    """A batch is dated by the mean of its times, which a single mistyped year could move by days."""
    known = times[~np.isnan(times)]
    if not len(known) or np.ptp(known) <= HALF_YEAR:
        return times
    middle = np.quantile(known, 0.5, method="lower")
    return np.where(np.abs(times - middle) <= HALF_YEAR, times, np.nan)


class Calendar(NamedTuple):
    """How periods lie in time."""

    spacing: float  # the usual seconds from one to the next, or 0 if they have no times
    regular: bool  # they come without gaps, so a gap is a period with no rows

    @classmethod
    def of(cls, times: np.ndarray) -> Self:
        """From the times of the first periods."""
        gaps = np.diff(np.unique(times[~np.isnan(times)]))
        if not len(gaps):
            return cls(0.0, False)
        spacing = float(np.median(gaps))
        nearest = min(UNITS.values(), key=lambda unit: abs(np.log(spacing / unit)))
        if abs(spacing / nearest - 1) < 0.1:  # a batch's time is the mean of its rows', which varies a little
            spacing = float(nearest)
        return cls(spacing, bool(np.all(np.abs(gaps / spacing - 1) < 0.5)))

    @property
    def cycles(self) -> tuple[int, int]:
        """The places in the short cycle and in the long one."""
        if not self.spacing:
            return UNTIMED_CYCLES
        short, long = np.clip(np.rint(np.array([DAY, WEEK]) / self.spacing), 1, MOST_PLACES)
        return int(short), int(long)

    def places(self, periods: np.ndarray, times: np.ndarray) -> np.ndarray:
        """For each period, its place in either cycle. The long cycle's are numbered after the short one's."""
        cycles = np.array(self.cycles)
        firsts = np.array([0, cycles[0]])
        if not self.spacing:
            return periods[:, None] % cycles + firsts
        lengths = np.array([DAY, WEEK])
        return (np.nan_to_num(times)[:, None] % lengths * cycles // lengths).astype(np.int64) + firsts
