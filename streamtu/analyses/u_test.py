"""Ho and Shieh's test of a U-statistic, its estimate alone, and its plan."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from streamtu.analyses.call import described, script
from streamtu.analyses.explanation import explained, explaining_job
from streamtu.analyses.job import make_job, open_sources
from streamtu.analyses.judging import Settings, judge, question_of
from streamtu.analyses.results import Plan, Remark, Result
from streamtu.engine.graph import single_threaded_blas
from streamtu.engine.options import Engine
from streamtu.inference.method import Method, Request
from streamtu.inference.two_stage import TwoStage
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
    group: str | int | None = None,
    columns: Sequence[str | int] | None = None,
    exclude: Sequence[str | int] | None = None,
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
    group
        A column that says whose row it is, such as a user's key. Rows of one group may then depend on each other in any
        way, wherever they lie, and different groups are taken as independent. The column is not itself tested.
    columns, exclude
        The names or indices of the columns to use, or to leave out, in every sample.
    tolerance
        Reject only when the effect is shown to be larger than this, in the effect's units.
    explain
        For `MMD` and `Energy`, also find which columns changed and how, in one more pass.
    rng
        A seed, a NumPy Generator, or None for a fresh seed. The result records the seed.
    engine
        Where the job runs.

    Returns
    -------
    Result
        The verdict and its p-value, which law decided it, and the estimate and the effect with their intervals.

    Raises
    ------
    InputError
        For data or options that cannot be used. The message names the cause.

    References
    ----------
    Ho, H.-C. and Shieh, G. S. (2006). Two-stage U-statistics for hypothesis testing. Scandinavian Journal of
    Statistics, 33, 861–873.

    Examples
    --------
    >>> import numpy as np, streamtu as tu
    >>> x, y = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> tu.u_test((x, y + 0.3), tu.MMD()).verdict
    'rejected'
    """
    settings = Settings(method, alpha, alternative, dependence, bool(shuffle), group, tolerance)
    with open_sources(data, statistic, columns, group, exclude) as sources, single_threaded_blas():
        request = method.request(question_of(statistic, sources, settings))
        job = make_job(statistic, sources, request, shuffle=shuffle, rng=rng)
        explaining = explaining_job(job, engine) if explain and statistic.compares else None
        reduced = job.reduce(engine)
        call = script(
            data,
            described(statistic),
            described(method),
            alpha=alpha,
            alternative=alternative,
            dependence=dependence,
            shuffle=bool(shuffle),
            group=settings.group,
            columns=column_names("columns", columns),
            exclude=column_names("exclude", exclude),
            tolerance=tolerance,
            explain=bool(explain),
            rng=job.seed,
        )
        result = judge(job, reduced, settings, call)
        if not explain:
            return result
        if explaining is None:
            return replace(result, _remarks=(*result._remarks, Remark("explain")))
        return explained(result, explaining, reduced, settings, engine)


def u_statistic(
    data: Any,
    statistic: Statistic,
    *,
    columns: Sequence[str | int] | None = None,
    exclude: Sequence[str | int] | None = None,
    rng: Any = 0,
    engine: Engine = _ENGINE,
) -> float:
    """The U-statistic θ̂ of all the rows. The arguments are those of `u_test`.

    On the features route it is exact for the features' kernel, and with windows it is the mean of the windows' values.

    Returns
    -------
    float
        The mean of h over all subsets of the rows, which is unbiased for θ when the rows are independent.

    Examples
    --------
    >>> import streamtu as tu
    >>> variance = tu.CustomStatistic(lambda a, b: (a - b)[:, 0] ** 2 / 2, order=2, degeneracy=0)
    >>> tu.u_statistic([1.0, 2.0, 6.0], variance)
    7.0
    """
    with open_sources(data, statistic, columns, exclude=exclude) as sources, single_threaded_blas():
        table = make_job(statistic, sources, Request(1), shuffle=False, rng=rng).reduce(engine).table
        return table.row_estimate() + statistic.null_value


def plan(
    data: Any,
    statistic: Statistic,
    *,
    method: Method = _TWO_STAGE,
    shuffle: bool = False,
    group: str | int | None = None,
    columns: Sequence[str | int] | None = None,
    exclude: Sequence[str | int] | None = None,
    engine: Engine = _ENGINE,
) -> Plan:
    """What `u_test` would do with these arguments, from the inputs' shapes alone.

    Returns
    -------
    Plan
        The route, the tasks, the bytes to be read and the peak of memory.

    Examples
    --------
    >>> import numpy as np, streamtu as tu
    >>> tu.plan((np.zeros((100_000, 4)), np.zeros((50_000, 4))), tu.MMD()).route
    'features'
    """
    settings = Settings(method, shuffle=bool(shuffle), group=group)
    with open_sources(data, statistic, columns, group, exclude) as sources:
        request = method.request(question_of(statistic, sources, settings))
        return make_job(statistic, sources, request, shuffle=shuffle, rng=0).plan(engine)
