"""The null law of an estimate, from its table: by the spectrum, by flipping the signs of runs, or by Student's t."""

import math
from collections.abc import Callable

import numpy as np

from streamtu.core.errors import InputError
from streamtu.core.table import Table, centred_variance
from streamtu.inference.laws import Spectral, student_pvalue

MOST_RESAMPLES = 2_000_000


def shortfall(table: Table) -> float:
    """The factor, at least 1, by which the runs' terms understate the variance that independent rows imply.

    A rare value that a small sample happens to lack leaves no trace in that sample's runs: every D_a then leans the
    same way and varies less than the rows imply, and reads as a difference.
    """
    expected = table.expected_diagonal()
    if expected is None:
        return 1.0
    squares = table.sizes**2
    seen = squares @ np.diagonal(table.terms)
    return max(1.0, float(squares @ expected / seen)) if seen > 0 else 1.0


def null_form(table: Table) -> np.ndarray:
    """The array A for which the estimate, under the null, varies as Σ A[a, b, …] ε_a ε_b … does with random ε."""
    return shortfall(table) ** (table.order / 2) * table.weights * table.terms


def spectral_law(table: Table) -> Spectral:
    """The law of the run-level estimate when each run's term is multiplied by a normal number.

    The terms are not centred, so the estimate is measured against its own size, as in a sign test. That keeps the
    level with few runs. For orders above 2, this is only the normal law of the same variance.
    """
    form = null_form(table)
    if table.order == 2:
        return Spectral(np.linalg.eigvalsh(form), table.next_variance())
    return Spectral(np.zeros(0), math.factorial(table.order) * float(np.vdot(form, form)) + table.next_variance())


def resample_count(requested: int | None, alpha: float) -> int:
    """How many resamples to draw: by default 999, and more where alpha is small."""
    count = requested or min(max(999, math.ceil(10 / alpha) - 1), MOST_RESAMPLES)
    if 1 / (count + 1) > alpha:
        way_out = "raise n_resamples or alpha" if count < MOST_RESAMPLES else "that is the limit, so raise alpha"
        raise InputError(f"{count:,} resamples cannot give a p-value as small as alpha={alpha:g}: {way_out}")
    return count


def flipped(form: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Σ form[a, b, …] ε_a ε_b … for each row ε of signs."""
    values = signs @ form.reshape(len(form), -1)
    for _ in range(form.ndim - 1):
        values = np.einsum("nab,na->nb", values.reshape(len(signs), len(form), -1), signs)
    return values[:, 0]


def flip_pvalue(
    statistic: Callable[[np.ndarray], np.ndarray],
    observed: float,
    table: Table,
    alternative: str,
    count: int,
    rng: np.random.Generator,
) -> float:
    """(1 + resamples at least as extreme) / (1 + resamples), where `statistic` maps rows of signs to values."""
    orient = {"greater": np.positive, "less": np.negative, "two-sided": np.abs}[alternative]
    step = max(1, 2**21 // len(table) ** max(1, table.order - 1))
    extreme = 0
    for start in range(0, count, step):
        shape = (min(step, count - start), len(table))
        bits = np.unpackbits(np.frombuffer(rng.bytes(-(-math.prod(shape) // 8)), np.uint8), count=math.prod(shape))
        values = statistic((2 * bits.view(np.int8) - 1).astype(float).reshape(shape))
        blur = 1e-9 * max(abs(observed), np.abs(values).max())  # rounding must not break a tie
        extreme += int(np.sum(orient(values) >= orient(observed) - blur))
    return (1 + extreme) / (1 + count)


def resampled_pvalue(table: Table, alternative: str, count: int, rng: np.random.Generator) -> float:
    """The p-value of the run-level estimate, among its values with the signs of runs flipped."""
    form = null_form(table)
    rest = math.sqrt(table.next_variance())

    def estimates(signs: np.ndarray) -> np.ndarray:
        return flipped(form, signs) + rest * rng.standard_normal(len(signs))

    return flip_pvalue(estimates, table.run_estimate(), table, alternative, count, rng)


def mean_pvalue(table: Table, alternative: str, inflation: float = 1.0) -> float:
    """The p-value of a mean of independent values: the larger of Student's and of Hall's (1992) correction for skew.

    The variance is the bootstrap's with unlimited resamples, which has a closed form, without its bias.
    """
    mean = table.run_estimate()
    error = math.sqrt(centred_variance(table.centred, table.weights))
    corrected = mean
    if error > 0:
        t = mean / error
        skew = np.sum((table.weights * table.centred / error) ** 3)
        corrected = error * (t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6)
    error *= math.sqrt(inflation)
    return max(student_pvalue(value, error, len(table) - 1, alternative) for value in (mean, corrected))
