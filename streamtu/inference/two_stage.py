"""Ho and Shieh's two-stage statistic T_{m,t}, and its nulls."""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np

from streamtu.core.errors import InputError, check_choice, check_count, use_python_numbers
from streamtu.core.table import Means, Table
from streamtu.inference import nulls
from streamtu.inference.dependence import Units
from streamtu.inference.laws import hermite_pvalue
from streamtu.inference.method import Method, Outcome, Question, Request, blocks_for, check_block_options

MOST_RESAMPLED_BLOCKS = 1024


@dataclass(frozen=True)
class TwoStage(Method):
    """The two-stage test: a U-statistic of order t over the U-statistics of m blocks.

    Under the null, m^(t/2) T_{m,t} tends to v^t H_t(Z), for the Hermite polynomial H_t and a standard normal Z.

    Parameters
    ----------
    order
        t, from 2 to 12.
    blocks, exponent
        m, or else λ for blocks of ⌊n^λ⌋ rows. The default is λ = 0.85 with at least four blocks: more lose power.
    null
        "auto" takes the larger of the Hermite p-value and that of θ̂ under the table's spectral law, which keeps the
        level with few blocks. "resample" flips the signs of runs. "hermite" is the bare limit.
    n_resamples
        For the nulls that resample. By default 999, and more where alpha is below 0.01.

    References
    ----------
    Ho, H.-C. and Shieh, G. S. (2006). Two-stage U-statistics for hypothesis testing. Scandinavian Journal of
    Statistics, 33, 861–873.

    Examples
    --------
    >>> import numpy as np, streamtu as tu
    >>> x, y = np.random.default_rng(0).normal(size=(2, 1000, 3))
    >>> tu.u_test((x, y + 0.5), tu.MMD(), method=tu.TwoStage(order=3, blocks=8)).blocks
    8
    """

    order: int = 2
    blocks: int | None = None
    exponent: float | None = None
    null: str = "auto"
    _: KW_ONLY
    n_resamples: int | None = None

    def __post_init__(self) -> None:
        use_python_numbers(self)
        check_count("order", self.order, 2, 12)
        check_block_options(self.blocks, self.exponent)
        check_choice("null", self.null, ("auto", "resample", "hermite"))
        if self.n_resamples is not None:
            check_count("n_resamples", self.n_resamples, 1, nulls.MOST_RESAMPLES)

    def request(self, question: Question) -> Request:
        if self.order > 2 and question.degeneracy == 0:
            raise InputError(f"order={self.order} has no Hermite limit when degeneracy is 0: use TwoStage(order=2)")
        fewest = max(4, self.order)
        usual = max(fewest, min(blocks_for(question, 0.85), question.most_blocks))
        blocks = self.blocks or (blocks_for(question, self.exponent) if self.exponent else usual)
        if blocks < self.order:
            raise InputError(f"order={self.order} needs at least {self.order} blocks, but these settings give {blocks}")
        if self.null == "resample":
            nulls.resample_count(self.n_resamples, question.alpha)
            if blocks > MOST_RESAMPLED_BLOCKS:
                raise InputError(f"null='resample' takes at most {MOST_RESAMPLED_BLOCKS:,} blocks, not {blocks:,}")
        return Request(blocks, chosen=bool(self.blocks or self.exponent), windows=self.null != "resample")

    def test(self, units: Units, question: Question, rng: np.random.Generator) -> Outcome:
        if isinstance(units.table, Means):
            return self._test_windows(units, units.table, question)
        table = units.coarse
        if units.blocks < self.order:
            raise InputError(f"the rows make only {len(table)} independent units, too few for order={self.order}")
        scale = (question.size / units.blocks) ** ((question.degeneracy + 1) / 2)  # l^((d+1)/2)
        blocks = scale * units.block_estimates
        estimate = scale * units.estimate
        v = table.v(by_rows=units.by_rows)
        if self.null == "resample":
            pvalues = {"resample": self._resample(units, question, rng)}
        else:
            # A block of g runs has fewer subsets than its rows would, so its U_j varies more.
            runs = len(units.block_members[-1])
            widening = 1 if units.by_rows else math.sqrt(runs**table.order / math.perm(runs, table.order))
            pvalues = {"hermite": self._hermite(blocks, estimate, v * widening, question)}
        lowered = table.lowered()  # then neither law above holds, so the guard applies whatever was asked
        if self.null == "auto" or lowered is not None:
            name, guard = self._guard(lowered or table, units.estimate, question, rng)
            pvalues[name] = max(guard, pvalues.get(name, 0))
        statistic = float(two_stage(blocks, estimate, self.order))
        return Outcome(statistic, pvalues, estimate=units.estimate, block_estimates=units.block_estimates, v=v)

    def _guard(self, table: Table, estimate: float, question: Question, rng: np.random.Generator) -> tuple[str, float]:
        """The law of θ̂ itself, and its p-value."""
        if table.order > 2:
            count = nulls.resample_count(self.n_resamples, question.alpha)
            return "resample", nulls.resampled_pvalue(table, question.alternative, count, rng)
        return "spectral", nulls.spectral_law(table).pvalue(estimate, question.alternative)

    def _test_windows(self, units: Units, windows: Means, question: Question) -> Outcome:
        assert windows.blocks is not None
        count = len(windows.blocks)
        scale = (question.size / count) ** ((question.degeneracy + 1) / 2)
        blocks = scale * windows.blocks
        estimate = scale * windows.row_estimate()
        v = float(blocks.std(ddof=1))
        # The variance of B in the limit H_t(Z − B) + B^t, which is θ̂'s over that of the mean of the U_j.
        share = scale**2 * windows.terms.var(ddof=1) / len(windows) * count / v**2 if v else 0
        pvalues = {"hermite": self._hermite(blocks, estimate, v, question, min(share, 0.99))}
        if self.null == "auto":
            pvalues["student"] = nulls.mean_pvalue(units.coarse, question.alternative)
        statistic = float(two_stage(blocks, estimate, self.order))
        return Outcome(statistic, pvalues, estimate=windows.row_estimate(), block_estimates=windows.blocks, v=v)

    def _hermite(self, blocks: np.ndarray, estimate: float, v: float, question: Question, share: float = 0) -> float:
        if self._wrong_side(estimate, question) or v == estimate == 0:
            return 1.0
        unit = max(v, 1e-12 * abs(estimate)) / math.sqrt(len(blocks))  # two different constants still differ
        value = float(two_stage(blocks / unit, estimate / unit, self.order))
        return hermite_pvalue(value, self.order, question.alternative, share)

    def _wrong_side(self, estimate: float, question: Question) -> bool:
        """An even t cannot see the direction, so a one-sided test of a signed statistic must look for itself."""
        direction = {"greater": 1, "less": -1, "two-sided": 0}[question.alternative]
        return question.signed and self.order % 2 == 0 and direction * estimate < 0

    def _resample(self, units: Units, question: Question, rng: np.random.Generator) -> float:
        table = units.table
        size = np.abs(table.terms).max() or 1.0  # keeps high powers in range
        form = table.weights * table.terms / size
        cells = [np.ix_(*[members] * table.order) for members in units.block_members]
        inside = [form[cell] / table.weights[cell].sum() for cell in cells]
        rest = math.sqrt(table.next_variance()) / size
        inflation = nulls.shortfall(units.coarse) ** (table.order / 2)

        def statistic(signs: np.ndarray, noise: np.ndarray | float = 0) -> np.ndarray:
            parts = zip(inside, units.block_members, strict=True)
            blocks = [nulls.flipped(part, signs[:, members]) for part, members in parts]
            return two_stage(np.stack(blocks, axis=-1), nulls.flipped(form, signs) + noise, self.order)

        def resampled(signs: np.ndarray) -> np.ndarray:
            return statistic(signs, rest * rng.standard_normal(len(signs))) * inflation**self.order

        if self._wrong_side(units.estimate, question):
            return 1.0
        observed = float(statistic(np.ones((1, len(table))))[0])
        side = question.alternative if self.order % 2 else "greater"
        count = nulls.resample_count(self.n_resamples, question.alpha)
        return nulls.flip_pvalue(resampled, observed, table, side, count, rng)


def two_stage(blocks: np.ndarray, estimate: np.ndarray | float, order: int) -> np.ndarray:
    """T_{m,t}, from the U_j (along the last axis) and θ̂, both already multiplied by l^((d+1)/2).

    The mean over t-subsets is an elementary symmetric polynomial, built one order at a time in O(m t).
    """
    centred = blocks - np.expand_dims(estimate, -1)
    count = blocks.shape[-1]
    partial = np.cumsum(centred, axis=-1)
    for degree in range(1, order):
        partial = np.cumsum(centred[..., degree:] * partial[..., :-1], axis=-1)
    return partial[..., -1] / float(math.comb(count, order)) + np.power(estimate, order)
