"""The long-run law of a table's estimate.

Scaled to frequency zero by the fitted spectrum, the lowest cosine coefficients of the units are draws of what chance
does to a sample's mean embedding. The mean that was seen is tested as one more such draw.
"""

import math
from dataclasses import dataclass

import numpy as np

from streamtu.core.table import Pairs, Table, centred_variance
from streamtu.inference.embeddings import FEWEST_DRAWS, Stretch, find_embedded_stretches, fit_embeddings
from streamtu.inference.laws import rotation_pvalue, sided, student_pvalue
from streamtu.inference.spectra import Spectrum, cosine_basis
from streamtu.inference.stretches import STRETCH_EVIDENCE


@dataclass(frozen=True)
class SampleNoise:
    """How one sample's units vary."""

    variance: float  # of the sample's mean embedding, summed over its coordinates
    inflation: float  # that, over what independent units would give
    stretch: tuple[int, int] | None  # the rows of a step or burst that was set aside
    stretch_is_plain: bool  # it has twice the evidence that it needs, and the rest of the sample is steady


@dataclass(frozen=True, eq=False)
class TableNoise:
    """The noise of a table whose units are not independent."""

    table: Table
    samples: tuple[SampleNoise, ...]
    products: np.ndarray  # h between the mean embedding and the draws of its noise, the mean first
    along_stretches: np.ndarray  # (stretches, draws + 1): the same vectors' components along each that was set aside

    @property
    def variance(self) -> float:
        """Of the mean embedding, or of the difference between two."""
        return sum(sample.variance for sample in self.samples)

    @property
    def inflation(self) -> float:
        independent = sum(sample.variance / sample.inflation for sample in self.samples)
        return self.variance / independent if independent else 1.0

    @property
    def is_cyclic(self) -> bool:
        """Whether most of what varies among the units cancels in their mean."""
        return self.inflation < 1 / 2

    @property
    def has_stretch(self) -> bool:
        return len(self.along_stretches) > 0

    def whitened(self) -> Table:
        """A table of independent units, of a row each, with the same mean embedding and the same noise in it."""
        basis = cosine_basis(len(self.products))
        terms = len(basis) * basis.T @ self.products @ basis
        return Pairs(np.ones(len(basis)), terms, np.diagonal(terms))

    def pvalue(self, alternative: str) -> float:
        """The chance of an estimate so far from the null value."""
        if self.table.definite:
            # A stretch says in which direction to look. Alpha is split between that direction and all directions.
            pvalues = [rotation_pvalue(self.products)]
            for mean, *draws in self.along_stretches:
                error = math.sqrt(np.mean(np.square(draws)))
                pvalues.append(student_pvalue(mean, error, len(draws), "two-sided"))
            return min(1, len(pvalues) * min(pvalues))
        if self.table.order == 2:
            above = rotation_pvalue(self.products)
            below = rotation_pvalue(-self.products)
            return {"greater": above, "less": below, "two-sided": min(1, 2 * above, 2 * below)}[alternative]
        return self._power_pvalue(alternative)

    def _power_pvalue(self, alternative: str) -> float:
        """Take the estimate for a power of one normal number. For order 1 that is exact, and above it is cautious."""
        table = self.table
        variance = centred_variance(table.centred, table.weights) / math.factorial(table.order)
        error = math.sqrt(self.inflation * variance ** (1 / table.order))

        def tail(value: float) -> float:
            root = math.copysign(abs(value) ** (1 / table.order), value)
            return student_pvalue(root, error, len(self.products) - 1, "greater")

        return sided(tail, tail, table.run_estimate(), alternative)


def fit_table_noise(table: Table, *, set_aside: bool) -> TableNoise | None:
    """Fit each sample of a table of consecutive runs apart. Returns None if the runs are independent.

    With `set_aside`, a step or a burst is a departure from the null, and does not count as noise.
    """
    if not table.terms.any():
        return None
    counts = table.sample_counts
    rows = counts.sum(1)
    units = counts.shape[1]
    own = (
        [table.mean_products(each, each) for each in range(len(rows))]
        if table.definite
        else [_absolute_products(table)]
    )
    cosines = [_cosine_products(products) for products in own]
    stretches = find_embedded_stretches(cosines, rows) if set_aside else [None] * len(rows)
    for sample, stretch in enumerate(stretches):
        if stretch:
            cosines[sample] = stretch.taken_from(cosines[sample])
    spectrum, dimensions = fit_embeddings(cosines, rows)
    if not spectrum.correlated.any() and not any(stretches):
        return None

    # The mean, the draws and the stretches are all weighted sums of the units' means.
    draws = _draw_count(spectrum, dimensions)
    by_sample = []
    for sample, stretch in enumerate(stretches):
        flattening = 1 / np.maximum(spectrum.fitted[:draws, sample], 1e-200)
        level = max(np.mean(flattening * np.diagonal(cosines[sample])[:draws]), 1e-30)
        scales = np.sqrt(flattening / level * spectrum.at_zero[sample] / units)
        to_cosines = stretch.projection() @ cosine_basis(units)[1:] if stretch else cosine_basis(units)[1:]
        by_sample.append(np.vstack([counts[sample] / rows[sample], scales[:, None] * to_cosines[:draws]]))
    weights = by_sample[0] if len(rows) == 1 else np.hstack([by_sample[0], -by_sample[1]])
    products = own[0]
    if len(rows) == 2:
        across = table.mean_products(0, 1)
        products = np.block([[own[0], across], [across.T, own[1]]])
    if table.definite:
        weights = _with_row_noise(weights, products, table)
    elif table.order == 2:
        products = _with_diagonal(table.terms)
    directions = np.zeros((len(rows), *counts.shape))
    for sample, stretch in enumerate(stretches):
        if stretch:
            directions[sample, sample] = stretch.direction @ cosine_basis(units)[1:]
    directions = directions.reshape(len(rows), -1)[[stretch is not None for stretch in stretches]]

    samples = tuple(
        _sample_noise(spectrum, sample, stretch, counts[sample]) for sample, stretch in enumerate(stretches)
    )
    return TableNoise(table, samples, weights @ products @ weights.T, directions @ products @ weights.T)


def row_noise(table: Table) -> float | None:
    """The variance that independent rows would give the mean embedding, where the table tells it."""
    expected = table.expected_diagonal()
    return None if expected is None else float(np.square(table.sizes / table.sizes.sum()) @ expected)


def _cosine_products(products: np.ndarray) -> np.ndarray:
    """The inner products of a sample's cosine coefficients. Runs that are all alike leave only rounding."""
    basis = cosine_basis(len(products))[1:]
    cosines = basis @ products @ basis.T
    return cosines if np.trace(cosines) > 1e-13 * np.abs(np.diagonal(products)).sum() else 0 * cosines


def _sample_noise(spectrum: Spectrum, sample: int, stretch: Stretch | None, counts: np.ndarray) -> SampleNoise:
    variance = float(spectrum.at_zero[sample]) / len(counts)
    inflation = float(spectrum.inflation[sample])
    if stretch is None:
        return SampleNoise(variance, inflation, None, stretch_is_plain=False)
    start, stop = (round(counts[:unit].sum()) for unit in stretch.units)
    return SampleNoise(variance, inflation, (start, stop), stretch.evidence > 2 * STRETCH_EVIDENCE and inflation < 2)


def _draw_count(spectrum: Spectrum, dimensions: np.ndarray) -> int:
    """How many of the lowest cosines stand for the noise at frequency zero.

    They carry no more information than the fit does, and end where the spectrum has fallen to half, since other
    directions vary beyond that. Two samples' counts are combined in proportion to their variances.
    """
    half_power = (spectrum.fitted >= spectrum.fitted[0] / 2).sum(0)
    counts = np.maximum(np.minimum(spectrum.freedom / dimensions, half_power), FEWEST_DRAWS)
    variances = spectrum.at_zero + 1e-300
    return int(min(round(variances.sum() / (variances / counts).sum()), spectrum.bandwidth.min()))


def _with_row_noise(weights: np.ndarray, products: np.ndarray, table: Table) -> np.ndarray:
    """Lengthen the draws along the mean by whatever they lack of the variance that independent rows would give.

    A few rows of a rare value can pass for a burst, or be absent from a small sample. Either leaves no trace as noise.
    """
    seen = weights @ products @ weights.T
    lack = (row_noise(table) or 0) - np.diagonal(seen)[1:].mean()
    if lack <= 0 or seen[0, 0] <= 0:
        return weights
    length = math.sqrt(seen[0, 0])
    along = seen[1:, 0] / length
    added = np.copysign(np.sqrt(along**2 + lack), along) - along
    return np.vstack([weights[0], weights[1:] + np.outer(added, weights[0] / length)])


def _absolute_products(table: Table) -> np.ndarray:
    """For an h that is no inner product, the nearest thing: the absolute value of its centred table, as a matrix."""
    if table.order == 1:
        return np.outer(table.centred, table.centred)
    terms = _with_diagonal(table.centred) if table.order == 2 else np.where(table.weights > 0, table.centred, 0)
    unfolded = terms.reshape(len(table), -1)
    squares, vectors = np.linalg.eigh(unfolded @ unfolded.T)
    return vectors * np.sqrt(np.maximum(squares, 0)) @ vectors.T


def _with_diagonal(terms: np.ndarray) -> np.ndarray:
    """The terms, with h between a run and itself taken from its neighbours, since a U-statistic leaves it out."""
    neighbours = np.pad(np.diagonal(terms, 1), 1, "edge")
    filled = terms.copy()
    np.fill_diagonal(filled, (neighbours[1:] + neighbours[:-1]) / 2)
    return filled
