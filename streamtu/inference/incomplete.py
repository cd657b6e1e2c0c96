"""The incomplete U-statistic."""

from dataclasses import dataclass

import numpy as np

from streamtu.core.errors import check_count, use_python_numbers
from streamtu.inference.dependence import Units
from streamtu.inference.method import Method, Outcome, Question, Request
from streamtu.inference.nulls import mean_pvalue


@dataclass(frozen=True)
class Incomplete(Method):
    """Test the mean of h over N random subsets of the rows, by its normal limit.

    Parameters
    ----------
    subsets
        N. The limit needs N / n → 0, and the default is n^0.8.

    References
    ----------
    Blom, G. (1976). Some properties of incomplete U-statistics. Biometrika, 63, 573–580.

    Examples
    --------
    >>> import numpy as np, streamtu as tu
    >>> x, y = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> tu.u_test((x, y + 1), tu.MMD(), method=tu.Incomplete(subsets=500)).verdict
    'rejected'
    """

    subsets: int | None = None

    def __post_init__(self) -> None:
        use_python_numbers(self)
        if self.subsets is not None:
            check_count("subsets", self.subsets, 8)

    def request(self, question: Question) -> Request:
        return Request(1, draws=self.subsets or max(8, int(question.size**0.8)))

    def test(self, units: Units, question: Question, rng: np.random.Generator) -> Outcome:
        # The draws share rows, which adds the variance of the complete U-statistic. By Hoeffding's inequality, that
        # is at most k / n times the variance of h. It is far less at a degenerate null, but a signed h may be the
        # user's own, whose degeneracy is not relied on.
        draws = units.table.counts.sum()
        share = question.order / min(question.rows)
        pvalue = mean_pvalue(units.coarse, question.alternative, 1 + draws * (share if question.signed else share**2))
        return Outcome(
            statistic=units.estimate,
            pvalues={"student": pvalue},
            estimate=units.estimate,
            block_estimates=np.array([units.estimate]),
            inflation=1 + draws * share,
        )
