"""From a job's table to its `Result`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from streamtu.analyses import order
from streamtu.analyses.call import described
from streamtu.analyses.exhibits import KeptTable, ReportData
from streamtu.analyses.job import Job, Reduced
from streamtu.analyses.results import Remark, Result
from streamtu.core.errors import InputError, check_between, check_choice, use_python_numbers
from streamtu.core.table import Table
from streamtu.inference.dependence import Units
from streamtu.inference.method import Method, Question
from streamtu.inference.two_stage import TwoStage
from streamtu.inference.verdict import infer
from streamtu.sketch.keys import key_columns
from streamtu.sources.base import Source
from streamtu.statistics.base import Statistic


@dataclass(frozen=True)
class Settings:
    """The options of `u_test` that say how its table is judged."""

    method: Method = field(default_factory=TwoStage)
    alpha: float = 0.05
    alternative: str | None = None
    dependence: str = "auto"
    shuffle: bool = False
    group: str | int | None = None
    tolerance: float = 0.0

    def __post_init__(self) -> None:
        if not isinstance(self.method, Method):
            raise InputError(f"method must be an instance such as streamtu.TwoStage(), not {self.method!r}")
        check_between("alpha", self.alpha, 0, 1)
        check_choice("alternative", self.alternative, (None, "two-sided", "greater", "less"))
        check_choice("dependence", self.dependence, ("auto", "none"))
        if self.tolerance != 0:
            check_between("tolerance, if not 0,", self.tolerance, 0)
        use_python_numbers(self)
        if self.group is None:
            return
        if isinstance(self.group, bool) or not isinstance(self.group, str | int):
            raise InputError(f"group must be the name or position of one column, not {self.group!r}")
        if self.shuffle or self.dependence == "none":
            other = "shuffle=True" if self.shuffle else "dependence='none'"
            raise InputError(f"group= says that rows depend on each other, and {other} that they do not: give one")

    @property
    def ordered(self) -> bool:
        """Whether the units are consecutive runs that may depend on each other."""
        return self.dependence == "auto" and not self.shuffle and self.group is None


def question_of(statistic: Statistic, sources: Sequence[Source], settings: Settings) -> Question:
    if not statistic.signed and settings.alternative not in (None, "greater"):
        raise InputError(
            f"{type(statistic).__name__} cannot be negative, so alternative={settings.alternative!r} does not apply"
        )
    return Question(
        rows=tuple(max(1, source.rows) for source in sources),
        order=statistic.order,
        degeneracy=statistic.degeneracy,
        signed=statistic.signed,
        alternative=settings.alternative or ("two-sided" if statistic.signed else "greater"),
        alpha=settings.alpha,
    )


def judge(job: Job, reduced: Reduced, settings: Settings, call: str) -> Result:
    """`call` is Python that repeats the run, for the report."""
    statistic = job.statistic
    origin = job.statistic.null_value
    question = question_of(statistic, job.sources, settings)
    found = _order_of(job, reduced, settings)
    scale = reduced.model.effect_scale(reduced.pilots)
    inference = infer(
        found.units,
        settings.method,
        question,
        scale=scale,
        tolerance=settings.tolerance,
        shifts=found.shifts,
        level_pvalue=found.level_pvalue,
        rng=job.rng(3),
    )
    if not found.testable:
        inference = replace(inference, pvalues={"order": 1.0})
    outcome = inference.outcome

    # However the samples move, nothing is left in doubt once the whole interval lies within the tolerance.
    settled = found.testable and inference.effect_interval[1] < settings.tolerance
    if inference.pvalue <= settings.alpha:
        verdict = "rejected"
    elif found.doubts and not settled:
        verdict = "inconclusive"
    else:
        verdict = "not rejected"

    remarks = list(found.remarks)
    if settings.group is None and (keys := _keys(job, reduced)):
        remarks.append(Remark("key", columns=keys))
    if getattr(settings.method, "n_resamples", None) and "resample" not in inference.pvalues:
        remarks.append(Remark("n_resamples"))

    kept = _kept(outcome.spread or found.units.coarse)
    return Result(
        verdict=verdict,
        pvalue=inference.pvalue,
        evidence=inference.evidence,
        pvalues=inference.pvalues,
        statistic=outcome.statistic,
        estimate=outcome.estimate + origin,
        interval=(inference.interval[0] + origin, inference.interval[1] + origin),
        effect=inference.effect,
        effect_interval=inference.effect_interval,
        effect_wording=scale.wording,
        block_estimates=outcome.block_estimates + origin,
        changed_columns=[],
        column_details=[],
        changed_pairs=[],
        unsteady_columns=tuple(dict.fromkeys(name for doubt in found.doubts for name in doubt.columns)),
        inputs=job.inputs,
        test=described(statistic),
        method=described(settings.method),
        alpha=float(settings.alpha),
        alternative=question.alternative,
        tolerance=float(settings.tolerance),
        dependence=settings.dependence,
        shuffle=settings.shuffle,
        group=settings.group,
        seed=job.seed,
        route=job.scheme.route,
        bandwidths=reduced.model.bandwidths,
        features=reduced.model.features,
        blocks=len(outcome.block_estimates),
        units=_effective_units(found.units, question),
        null=" and ".join(outcome.pvalues),
        v=outcome.v,
        _doubts=found.doubts,
        _remarks=tuple(remarks),
        _exhibits=ReportData(
            table=kept,
            independent=_kept(found.units.independent) if found.units.noise else kept,
            conclusions=(statistic.finding, statistic.no_finding),
            null_value=origin,
            explainable=statistic.compares,
            script=call,
        ),
    )


def _order_of(job: Job, reduced: Reduced, settings: Settings) -> order.Order:
    blocks = job.scheme.runs.blocks
    if settings.group is not None:
        return order.of_groups(reduced.table, blocks, relates=job.statistic.relates)
    if settings.ordered:
        return order.of_ordered_rows(reduced.table, blocks, job.statistic, reduced.model, reduced.pilots)
    return order.of_independent_rows(reduced.table, blocks)


def _keys(job: Job, reduced: Reduced) -> tuple[str | int, ...]:
    if job.statistic.compares:
        return tuple(key_columns(reduced.pilots))
    return tuple(name for pilot in reduced.pilots for name in key_columns([pilot]))


def _effective_units(units: Units, question: Question) -> int:
    if units.by_rows:
        return min(question.rows)
    if units.noise is None or units.noise.inflation < 1:
        return len(units.table)
    return max(1, round(len(units.noise.table) / units.noise.inflation))


def _kept(table: Table) -> KeptTable:
    return KeptTable(table.lowered() or table)
