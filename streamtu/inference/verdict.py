"""From a table's units to a p-value and an interval.

Of the laws that apply, the largest p-value counts: the null is rejected only if every way in which chance could have
made the estimate is ruled out. Where rows have slow noise, a second look at the pilot may also reject by itself.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from streamtu.core.errors import InputError
from streamtu.inference.dependence import Units
from streamtu.inference.effect import EffectScale, Uncertainty
from streamtu.inference.laws import SMALLEST_P
from streamtu.inference.method import Method, Outcome, Question
from streamtu.inference.shifts import Shifts

PILOT_SHARE = 0.2  # of alpha. The second look is for evidence that is overwhelming, so it needs little


@dataclass(frozen=True, eq=False)
class Inference:
    outcome: Outcome
    pvalues: dict[str, float]  # by the name of each law; docs/method.md lists them
    interval: tuple[float, float]  # for θ less its null value
    effect: float
    effect_interval: tuple[float, float]

    @property
    def evidence(self) -> str:
        """The law that decided."""
        return max(self.pvalues, key=self.pvalues.__getitem__)

    @property
    def pvalue(self) -> float:
        return self.pvalues[self.evidence]


def infer(
    units: Units,
    method: Method,
    question: Question,
    *,
    scale: EffectScale,
    tolerance: float,
    shifts: Shifts | None,
    level_pvalue: float | None,
    rng: np.random.Generator,
) -> Inference:
    """`shifts` is for a relation between two series, and `level_pvalue` for two samples with slow noise."""
    outcome = method.test(units, question, rng)
    if np.isnan(sum(outcome.pvalues.values()) + outcome.statistic + outcome.estimate):
        raise InputError("the statistic overflowed: rescale the data, or the function that gives its values")
    pvalues = _with_order(outcome.pvalues, units, question)
    if shifts:
        pvalues = _either(pvalues | _coincidence_pvalue(units, shifts), "local", shifts.local_pvalue)
    if level_pvalue is not None:
        pvalues = _either(pvalues, "levels", level_pvalue)
    if question.signed and _never_varied(units):
        pvalues["rare event"] = _rare_event_pvalue(units, question)

    uncertainty = _uncertainty(units, outcome, question)
    if tolerance:
        if tolerance >= scale.effects[-1]:
            raise InputError(
                f"tolerance must be below {scale.effects[-1]:g}, the largest effect here, not {tolerance:g}"
            )
        tolerated = scale.theta(tolerance)
        error = tolerated * scale.relative_error / scale.power
        pvalues["tolerance"] = uncertainty.pvalue_beyond(tolerated, error, question.alternative)

    low, high = uncertainty.interval()
    high = max(high, outcome.estimate)
    return Inference(
        outcome=outcome,
        pvalues={name: float(np.clip(pvalue, SMALLEST_P, 1)) for name, pvalue in pvalues.items()},
        interval=(float(low), float(high)),
        effect=scale.effect(abs(outcome.estimate) if question.signed else outcome.estimate),
        effect_interval=(scale.effect(max(low, -high)), scale.effect(max(high, -low))),
    )


def _uncertainty(units: Units, outcome: Outcome, question: Question) -> Uncertainty:
    noise = units.noise
    if noise is None:
        table = outcome.spread or units.coarse
        return Uncertainty(table, outcome.estimate, signed=question.signed, inflation=outcome.inflation)
    # Slow noise adds to an estimate, and the table of independent units has that taken off.
    table = outcome.spread or units.independent
    if not units.table.definite:
        return Uncertainty(table, table.run_estimate(), signed=question.signed, inflation=noise.inflation)
    inflation = max(1, noise.likeliest_inflation)
    if outcome.spread or noise.has_stretch or noise.is_cyclic or inflation > 2:
        return Uncertainty(table, table.run_estimate(), signed=question.signed)
    # Mild dependence needs none of the caution for samples that wander, and all the runs show the noise's shape.
    estimate = units.coarse.run_estimate()
    centre = estimate - (inflation - 1) * noise.variance / noise.inflation
    return Uncertainty(units.coarse, centre, signed=question.signed, inflation=inflation)


def _with_order(pvalues: dict[str, float], units: Units, question: Question) -> dict[str, float]:
    """The method's own laws take all that varies among the units for independent noise.

    Slow noise is more than that, and the long-run law joins them. A step, a burst or a cycle is no noise in the mean at
    all, and would hide the very change that is sought, so there the long-run law takes their place.
    """
    noise = units.noise
    if noise is None:
        return dict(pvalues)
    long_run = {"long-run": noise.pvalue(question.alternative)}
    overstated = noise.has_stretch or noise.is_cyclic
    return long_run if overstated and units.table.definite else pvalues | long_run


def _either(pvalues: dict[str, float], name: str, second: float) -> dict[str, float]:
    """Reject by these laws together, or by a second look at the pilot, which has its share of alpha (Bonferroni)."""
    if second / PILOT_SHARE < max(pvalues.values()) / (1 - PILOT_SHARE):
        return {name: second / PILOT_SHARE}
    return {law: pvalue / (1 - PILOT_SHARE) for law, pvalue in pvalues.items()}


def _coincidence_pvalue(units: Units, shifts: Shifts) -> dict[str, float]:
    """The chance of the estimate from a cycle that two unrelated series share. χ²₁ has the heaviest tail of its mean.

    The pilot's stretches may all fall at one phase of a cycle. But cos a cos b = (cos(a − b) + cos(a + b)) / 2, so the
    product of two waves swings by as much as it is off centre, and the units show that swing.
    """
    coincidence = shifts.coincidence
    noise = units.noise
    if noise and noise.is_cyclic:
        coincidence = max(coincidence, len(noise.table) * noise.variance * (1 / noise.inflation - 1))
    return {"shifted": float(chdtrc(1, max(units.estimate, 0) / coincidence))} if coincidence else {}


def _never_varied(units: Units) -> bool:
    table = units.coarse
    return bool(np.abs(table.centred[table.weights > 0]).max() <= 1e-12 * abs(units.estimate))


def _rare_event_pvalue(units: Units, question: Question) -> float:
    """The chance that h never varied, if its mean is the null value because it is 1 farther away on rare occasions."""
    disjoint_subsets = min(units.table.counts.sum(), min(question.rows) // question.order)
    return math.pow(max(0, 1 - abs(units.estimate)), disjoint_subsets)
