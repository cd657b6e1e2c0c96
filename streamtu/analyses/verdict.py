"""From a table to a judgement: choose the units, run the method, and allow for order and for a tolerance."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from streamtu.core.errors import InputError
from streamtu.core.table import Means, Table
from streamtu.inference.dependence import Units, as_given, independent_units, local_pvalue, wander_pvalue
from streamtu.inference.effect import EffectScale, Uncertainty
from streamtu.inference.laws import SMALLEST_P
from streamtu.inference.method import Method, Outcome, Question
from streamtu.sketch import ordering
from streamtu.sketch.pilot import Pilot

_WAY_OUT = "If the order of the rows means nothing, use shuffle=True (--shuffle)."


@dataclass(frozen=True, eq=False)
class Arrangement:
    """The units that a table is tested in. `doubt` says why they may not be independent."""

    units: Units
    doubt: str = ""
    columns: tuple[str | int, ...] = ()
    notes: tuple[str, ...] = ()
    least_pvalue: Callable[[str], float] = lambda alternative: 0.0  # given the doubt
    caveat: str = ""  # what a rejection in spite of the doubt should say
    tested: Units | None = None  # for the method, where `least_pvalue` alone allows for the order


def arrange(table: Table, blocks: int, pilots: Sequence[Pilot], *, check_order: bool, relates: bool) -> Arrangement:
    """Find the units. With `relates`, the statistic asks whether the pilots' two sides are independent."""
    if not check_order:
        return Arrangement(as_given(table, blocks, by_rows=True))
    if isinstance(table, Means):  # nearby rows have already met in h, so no merging can undo their dependence
        columns = ordering.serial_columns(pilots)
        doubt = (
            f"Rows are related to their neighbours in {ordering.listed(columns)}, and this route cannot allow for it. "
            f"{_WAY_OUT} Otherwise use TwoStage or Full, on the exact or the features route."
        )
        units = as_given(table, blocks, by_rows=True)
        return Arrangement(units, doubt, tuple(columns), (), lambda _: 1.0) if columns else Arrangement(units)
    units = independent_units(table, blocks, product=relates or not table.definite)
    if relates and (units.persistent or units.growing) and any(map(ordering.sorted_columns, pilots)):
        # Sorting by one side cannot put the other in any order unless the two are related: the wander is the finding.
        note = f"{ordering.wander_cause(pilots)[0]}, so its order was read as the work of sorting and not of time."
        return Arrangement(as_given(table.interleaved(blocks), blocks, by_rows=False), notes=(note,))
    if not units.persistent:
        return Arrangement(units)
    cause, columns = ordering.wander_cause(pilots)
    doubt = (
        f"{cause}, and the finding is not large beside that movement. {_WAY_OUT} "
        "Otherwise compare steadier stretches, take out the trend, or leave those columns out."
    )
    caveat = f"{cause}. The finding stands out even so, but its size is uncertain, as the intervals show."
    if not relates:
        return Arrangement(units, doubt, tuple(columns), (), partial(wander_pvalue, units.coarse), caveat)
    finest = as_given(table, blocks, by_rows=False)

    def either(alternative: str) -> float:
        return min(1, 2 * wander_pvalue(units.coarse, alternative), 2 * local_pvalue(finest.coarse, alternative))

    return Arrangement(units, doubt, tuple(columns), (), either, caveat, finest)


@dataclass(frozen=True, eq=False)
class Judgement:
    outcome: Outcome
    verdict: str
    interval: tuple[float, float]  # for θ less its null value
    effect: float
    effect_interval: tuple[float, float]
    reason: str  # why it is inconclusive
    notes: tuple[str, ...]


def judge(
    arrangement: Arrangement,
    method: Method,
    question: Question,
    scale: EffectScale,
    tolerance: float,
    rng: np.random.Generator,
) -> Judgement:
    units = arrangement.units
    outcome, table = method.test(arrangement.tested or units, question, rng), units.coarse
    pvalue = max(outcome.pvalue, arrangement.least_pvalue(question.alternative), _unvarying_pvalue(units, question))
    inflation = table.wander * len(table) / table.inflation if units.persistent else 1.0
    # The interval is centred on the method's own estimate, so it needs the spread of that one.
    spread = outcome.spread or table
    uncertainty = Uncertainty(spread, outcome.estimate, signed=question.signed, inflation=inflation * outcome.inflation)
    if tolerance:
        if tolerance >= scale.effects[-1]:
            raise InputError(
                f"tolerance must be below {scale.effects[-1]:g}, the largest effect here, not {tolerance:g}"
            )
        pvalue = max(pvalue, uncertainty.pvalue_beyond(scale.theta(tolerance), question.alternative))
    if np.isnan(pvalue + outcome.statistic + outcome.estimate):
        raise InputError("the statistic overflowed: rescale the data, or the function that gives its values")
    rejected, doubt = pvalue <= question.alpha, arrangement.doubt or ("" if question.relates else _outweighed(table))
    verdict = "rejected" if rejected else "inconclusive" if doubt else "not rejected"
    low, high = uncertainty.interval()
    size = abs(outcome.estimate) if question.signed else outcome.estimate
    return Judgement(
        replace(outcome, pvalue=float(min(max(pvalue, SMALLEST_P), 1))),
        verdict,
        (float(low), float(high)),
        scale.effect(size),
        (scale.effect(max(low, -high)), scale.effect(max(high, -low))),
        "" if rejected else doubt,
        arrangement.notes + (arrangement.caveat,) * bool(rejected and arrangement.caveat),
    )


def _unvarying_pvalue(units: Units, question: Question) -> float:
    """When h never varied, the chance of that if it is rarely 1 away, as an indicator of a rare event is."""
    table = units.coarse
    if not question.null_value or np.abs(table.centred[table.weights > 0]).max() > 1e-12 * abs(units.estimate):
        return 0.0
    reach = max(1, abs(question.null_value), abs(units.estimate + question.null_value))
    seen = min(units.table.counts.sum(), min(question.rows) // question.order)
    return max(0, 1 - abs(units.estimate) / reach) ** seen


def _outweighed(table: Table) -> str:
    """Why nothing can be seen, if one run swamps the rest. Only an unbounded h allows that."""
    sizes = np.sort(np.diagonal(table.terms)) if table.definite else np.zeros(1)
    if not 0 < 1e4 * sizes[:-1].sum() < sizes[-1] or sizes[len(sizes) // 2] <= 1e-6 * sizes[-2]:
        return ""
    place = (np.diagonal(table.terms).argmax() + 0.5) / len(table)
    return f"Some rows about {place:.0%} of the way through outweigh all the others: look there for a wild value."
