"""The block statistic T_{m,1}, and the B-test."""

import math
from dataclasses import dataclass

import numpy as np

from streamtu.core.errors import InputError, check_choice, use_python_numbers
from streamtu.core.table import Means
from streamtu.core.units import USUAL_RUNS, split_points
from streamtu.inference.dependence import Units
from streamtu.inference.method import Method, Outcome, Question, Request, blocks_for, check_block_options
from streamtu.inference.nulls import mean_pvalue, shortfall, spectral_law


@dataclass(frozen=True)
class Block(Method):
    """Test the mean of m independent block values against its bootstrap variance.

    Parameters
    ----------
    blocks, exponent
        m, or else λ for blocks of l = ⌊n^λ⌋ rows. The default is λ = 0.5, and for the B-test at most 1,024 blocks.
    subsets
        "drawn" gives T_{m,1}, the mean of I_j = l^(−1/2) × the sum of h over l subsets of block j, drawn with
        replacement. "all" gives the B-test, the mean of the blocks' U-statistics.

    References
    ----------
    Ho, H.-C. and Shieh, G. S. (2006). Two-stage U-statistics for hypothesis testing. Scandinavian Journal of
    Statistics, 33, 861–873.

    Zaremba, W., Gretton, A. and Blaschko, M. (2013). B-test: a non-parametric, low variance kernel two-sample test.
    Advances in Neural Information Processing Systems, 26.

    Examples
    --------
    >>> import numpy as np, streamtu as tu
    >>> x, y = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> tu.u_test((x, y + 1), tu.MMD(), method=tu.Block()).verdict
    'rejected'
    """

    blocks: int | None = None
    exponent: float | None = None
    subsets: str = "drawn"

    def __post_init__(self) -> None:
        use_python_numbers(self)
        check_block_options(self.blocks, self.exponent)
        check_choice("subsets", self.subsets, ("drawn", "all"))

    def request(self, question: Question) -> Request:
        usual = min(blocks_for(question, 0.5), question.most_blocks, 1024 if self.subsets == "all" else math.inf)
        blocks = self.blocks or (blocks_for(question, self.exponent) if self.exponent else max(4, int(usual)))
        if blocks < 2:
            raise InputError(f"exponent={self.exponent} gives a single block, and a variance needs two: lower it")
        draws = round(question.size / blocks) if self.subsets == "drawn" else 0
        return Request(blocks, chosen=bool(self.blocks or self.exponent), draws=draws)

    def test(self, units: Units, question: Question, rng: np.random.Generator) -> Outcome:
        table = units.table
        if self.subsets == "drawn":
            values = table.merge(split_points(len(table), units.blocks)).terms
        else:
            values = table.blocks if isinstance(table, Means) and table.blocks is not None else units.block_estimates
        means = Means(np.ones(len(values)), values).merge(split_points(len(values), min(len(values), 8 * USUAL_RUNS)))
        mean = means.row_estimate()
        statistic = mean if self.subsets == "all" else math.sqrt(self.request(question).draws) * mean
        pvalues = {"student": mean_pvalue(means, question.alternative)}
        if shortfall(units.coarse) > 1.5:  # a rare value that one sample lacks tilts every block the same way
            pvalues["spectral"] = spectral_law(units.coarse).pvalue(units.estimate, question.alternative)
        return Outcome(statistic, pvalues, estimate=mean, block_estimates=values, spread=means)
