"""The three public calls. They wire sources, statistics, the engine and inference together."""

from collections.abc import Sequence
from typing import Any

from streamtu.analyses.call import described, script
from streamtu.analyses.exhibits import Exhibits, KeptTable
from streamtu.analyses.explain.columns import Order
from streamtu.analyses.explain.finding import check_room, explained
from streamtu.analyses.job import make_job, open_sources
from streamtu.analyses.results import Plan, Result
from streamtu.analyses.verdict import Judgement, arrange, judge
from streamtu.core.errors import InputError, check_between, check_choice
from streamtu.engine.graph import single_threaded_blas
from streamtu.engine.options import Engine
from streamtu.inference.method import Method, Question, Request
from streamtu.inference.two_stage import TwoStage
from streamtu.sources.base import Source
from streamtu.sources.sample import column_names
from streamtu.statistics.base import Statistic

_TWO_STAGE, _ENGINE = TwoStage(), Engine()


def u_test(
    data: Any,
    statistic: Statistic,
    *,
    method: Method = _TWO_STAGE,
    alpha: float = 0.05,
    alternative: str | None = None,
    dependence: str = "auto",
    shuffle: bool = False,
    columns: Sequence[str | int] | None = None,
    tolerance: float = 0.0,
    explain: bool = False,
    rng: Any = 0,
    engine: Engine = _ENGINE,
) -> Result:
    """Test whether a U-statistic's mean θ is its null value: for `MMD`, whether two samples have one distribution.

    The rows are read once, in bounded memory, and the same call gives the same answer.

    Parameters
    ----------
    data
        One sample, or a tuple of two. A sample is a path or URL, an array, a table or a `Sample`. Rows come first.
    statistic
        What is measured, such as `MMD()` or `HSIC()`. It states the null hypothesis.
    method
        How the p-value is found: `TwoStage`, `Full`, `Block` or `Incomplete`.
    alpha
        The verdict is "rejected" exactly when the p-value is at most this.
    alternative
        For a signed statistic, "two-sided" (the default), "greater" or "less". The others are one-sided.
    dependence
        "auto" allows for rows that resemble their neighbours. "none" says that the rows are independent.
    shuffle
        The order of the rows means nothing, as in a sorted table, so deal them out at random.
    columns
        The names or indices of the columns to use, in every sample.
    tolerance
        Reject only when the effect is shown to be larger than this, in the effect's units.
    explain
        For `MMD` and `Energy`, also find which columns changed and how, in one more pass.
    rng
        A seed, a NumPy Generator, or None for a fresh seed. The result records the seed.
    engine
        Where the job runs.

    Examples
    --------
    >>> import numpy as np, streamtu as tu
    >>> x, y = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> tu.u_test((x, y + 0.3), tu.MMD()).verdict
    'rejected'
    """
    check_choice("dependence", dependence, ("auto", "none"))
    if tolerance != 0:
        check_between("tolerance, if not 0,", tolerance, 0)
    with open_sources(data, statistic, columns) as sources, single_threaded_blas():
        question = _question(statistic, sources, method, alpha, alternative)
        job = make_job(statistic, sources, method.request(question), shuffle=shuffle, rng=rng)
        check_order, explains = dependence == "auto" and not shuffle, explain and statistic.compares
        if explains:
            check_room(job, engine)
        reduced = job.reduce(engine)
        arrangement = arrange(
            reduced.table,
            job.scheme.runs.blocks,
            reduced.pilots,
            check_order=check_order,
            relates=statistic.relates,
        )
        scale = reduced.model.effect_scale(reduced.pilots)
        judgement = judge(arrangement, method, question, scale, tolerance, job.rng(3))
        outcome, origin = judgement.outcome, statistic.null_value
        table, test, how = outcome.spread or arrangement.units.coarse, described(statistic), described(method)
        call = script(
            data,
            test,
            how,
            alpha=alpha,
            alternative=alternative,
            dependence=dependence,
            shuffle=bool(shuffle),
            columns=column_names("columns", columns),
            tolerance=tolerance,
            explain=bool(explain),
            rng=job.seed,
        )
        result = Result(
            verdict=judgement.verdict,
            summary=_summary(statistic, judgement, alpha, tolerance),
            pvalue=outcome.pvalue,
            statistic=outcome.statistic,
            estimate=outcome.estimate + origin,
            interval=(judgement.interval[0] + origin, judgement.interval[1] + origin),
            effect=judgement.effect,
            effect_interval=judgement.effect_interval,
            effect_wording=scale.wording,
            block_estimates=outcome.block_estimates + origin,
            explanation="",
            changed_columns=[],
            column_details=[],
            changed_pairs=[],
            reason=judgement.reason,
            unsteady_columns=arrangement.columns,
            notes=judgement.notes,
            inputs=job.inputs,
            test=test,
            method=how,
            alpha=float(alpha),
            alternative=question.alternative,
            tolerance=float(tolerance),
            dependence=dependence,
            shuffle=bool(shuffle),
            seed=job.seed,
            route=job.scheme.route,
            bandwidths=reduced.model.bandwidths,
            features=reduced.model.features,
            blocks=len(outcome.block_estimates),
            units=min(question.rows) if arrangement.units.by_rows else len(arrangement.units.table),
            null=outcome.null,
            v=outcome.v,
            _exhibits=Exhibits(
                KeptTable(table.lowered() or table), origin, bool(arrangement.doubt), statistic.compares, call
            ),
        )
        return explained(result, job, reduced, Order(arrangement.units, check_order), engine) if explains else result


def u_statistic(
    data: Any,
    statistic: Statistic,
    *,
    columns: Sequence[str | int] | None = None,
    rng: Any = 0,
    engine: Engine = _ENGINE,
) -> float:
    """The U-statistic θ̂ of all the rows. The arguments are those of `u_test`.

    On the features route it is exact for the features' kernel, and with windows it is the mean of the windows' values.

    Examples
    --------
    >>> import streamtu as tu
    >>> variance = tu.CustomStatistic(lambda a, b: (a - b)[:, 0] ** 2 / 2, order=2, degeneracy=0)
    >>> tu.u_statistic([1.0, 2.0, 6.0], variance)
    7.0
    """
    with open_sources(data, statistic, columns) as sources, single_threaded_blas():
        table = make_job(statistic, sources, Request(1), shuffle=False, rng=rng).reduce(engine).table
        return table.row_estimate() + statistic.null_value


def plan(
    data: Any,
    statistic: Statistic,
    *,
    method: Method = _TWO_STAGE,
    shuffle: bool = False,
    columns: Sequence[str | int] | None = None,
    engine: Engine = _ENGINE,
) -> Plan:
    """What `u_test` would do with these arguments, from the inputs' shapes alone.

    Examples
    --------
    >>> import numpy as np, streamtu as tu
    >>> tu.plan((np.zeros((100_000, 4)), np.zeros((50_000, 4))), tu.MMD()).route
    'features'
    """
    with open_sources(data, statistic, columns) as sources:
        request = method.request(_question(statistic, sources, method, 0.05, None))
        return make_job(statistic, sources, request, shuffle=shuffle, rng=0).plan(engine)


def _question(
    statistic: Statistic, sources: list[Source], method: Method, alpha: float, alternative: str | None
) -> Question:
    if not isinstance(method, Method):
        raise InputError(f"method must be an instance such as streamtu.TwoStage(), not {method!r}")
    check_between("alpha", alpha, 0, 1)
    check_choice("alternative", alternative, (None, "two-sided", "greater", "less"))
    if not statistic.signed and alternative not in (None, "greater"):
        raise InputError(
            f"{type(statistic).__name__} cannot be negative, so alternative={alternative!r} does not apply"
        )
    side = alternative or ("two-sided" if statistic.signed else "greater")
    rows = tuple(max(1, source.rows) for source in sources)
    return Question(
        rows,
        statistic.order,
        statistic.degeneracy,
        statistic.signed,
        side,
        alpha,
        statistic.null_value,
        statistic.relates,
    )


def _summary(statistic: Statistic, judgement: Judgement, alpha: float, tolerance: float) -> str:
    evidence = f"({judgement.verdict}: p = {judgement.outcome.pvalue:.2g}, alpha = {alpha:g})."
    if judgement.verdict == "inconclusive":
        return f"There is no clear answer {evidence}"
    if judgement.verdict == "rejected":
        return statistic.finding + (f", beyond the tolerance of {tolerance:g} " if tolerance else " ") + evidence
    if tolerance:
        return f"The effect was not shown to exceed the tolerance of {tolerance:g} {evidence}"
    return f"{statistic.no_finding} {evidence}"
