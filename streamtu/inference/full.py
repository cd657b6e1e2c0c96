"""The test of the whole-sample U-statistic."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from streamtu.core.errors import InputError, check_choice, check_count, use_python_numbers
from streamtu.inference import nulls
from streamtu.inference.dependence import Units
from streamtu.inference.method import Method, Outcome, Question, Request


@dataclass(frozen=True)
class Full(Method):
    """Test θ̂ itself. This is the most powerful method, and it costs no more than the two-stage one.

    Parameters
    ----------
    null
        "resample" flips the signs of runs. "spectral" uses the weighted sum of chi-squares that the table's
        eigenvalues give, and can report far smaller p-values.
    n_resamples
        By default 999, and more where alpha is below 0.01.

    References
    ----------
    Chwialkowski, K., Sejdinovic, D. and Gretton, A. (2014). A wild bootstrap for degenerate kernel tests. Advances in
    Neural Information Processing Systems, 27.

    Examples
    --------
    >>> import numpy as np, streamtu as tu
    >>> x, y = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> tu.u_test((x, y + 0.2), tu.MMD(), method=tu.Full()).verdict
    'rejected'
    """

    null: str = "resample"
    _: KW_ONLY
    n_resamples: int | None = None

    def __post_init__(self) -> None:
        use_python_numbers(self)
        check_choice("null", self.null, ("resample", "spectral"))
        if self.n_resamples is not None:
            check_count("n_resamples", self.n_resamples, 1, nulls.MOST_RESAMPLES)
            if self.null == "spectral":
                raise InputError("n_resamples has no effect with null='spectral': leave one of them out")

    def request(self, question: Question) -> Request:
        if self.null == "resample":
            nulls.resample_count(self.n_resamples, question.alpha)
        elif question.degeneracy > 1:
            raise InputError("there is no spectral law when degeneracy is above 1: use Full(null='resample')")
        return Request(4, windows=False)

    def test(self, units: Units, question: Question, rng: np.random.Generator) -> Outcome:
        table = units.coarse.lowered() or units.coarse
        if self.null == "spectral":
            pvalue = nulls.spectral_law(table).pvalue(units.estimate, question.alternative)
        else:
            count = nulls.resample_count(self.n_resamples, question.alpha)
            pvalue = nulls.resampled_pvalue(table, question.alternative, count, rng)
        return Outcome(
            statistic=units.estimate,
            pvalues={self.null: pvalue},
            estimate=units.estimate,
            block_estimates=units.block_estimates,
            v=units.coarse.v(by_rows=units.by_rows),
        )
