"""Each piece of the model of long-run noise, against its definition."""

import numpy as np
import pytest
from scipy import fft, stats

from pipelines.studies.simulate import autoregressive, cycle, normal, random_walk
from streamtu.core.summary import Summary
from streamtu.core.table import Embeddings
from streamtu.core.two_sample_tables import FeatureTable, KernelTable
from streamtu.inference import spectra
from streamtu.inference.embeddings import effective_dimension, fit_embeddings
from streamtu.inference.laws import rotation_pvalue
from streamtu.inference.long_run import difference_pvalues, fit_noise
from streamtu.inference.shifts import compare_shifts
from streamtu.inference.stretches import best_bounds
from streamtu.inference.table_noise import fit_table_noise
from tests import definitions

ROWS, UNITS = 4096, 128


def summary(values):
    return Summary(np.full(UNITS, len(values) / UNITS), values.reshape(UNITS, -1, values.shape[1]).sum(1))


def cosine_products(embeddings):
    coefficients = fft.dct(embeddings, axis=0, norm="ortho")[1:]
    return coefficients @ coefficients.T


def test_the_basis_is_the_discrete_cosine_transform():
    assert spectra.cosine_basis(13) == pytest.approx(fft.dct(np.eye(13), axis=0, norm="ortho"))


def test_a_candidate_is_the_variance_of_the_cosine_coefficients_of_its_process():
    """Shape 1 + 3 × 6 + 2 has the fourth length, of 4 units, and the third gain, of 16."""
    slow = fft.dct(autoregressive(np.exp(-1 / 4))(np.random.default_rng(0), 32, 200_000), axis=0, norm="ortho").var(1)
    assert spectra.candidate_shapes(32)[21] == pytest.approx(1 + 16 * slow / slow[1], rel=0.02)


@pytest.mark.parametrize("phi", [0, 0.5, 0.9, 0.98])
def test_the_long_run_variance_is_that_of_an_autoregression(phi):
    noise = fit_noise(summary(autoregressive(phi)(np.random.default_rng(0), ROWS, 300)))
    ratio = np.median(noise.variance) / ((1 + phi) / (1 - phi) / ROWS)
    assert 0.85 < ratio < 1.5  # it errs on the safe side


def test_independent_units_are_seldom_called_correlated_and_slow_ones_always():
    rng = np.random.default_rng(0)
    assert fit_noise(summary(normal(rng, ROWS, 500))).correlated.mean() < 0.1
    assert fit_noise(summary(autoregressive(0.99)(rng, ROWS, 100))).correlated.all()


def test_a_random_walk_is_worth_a_few_units():
    assert np.median(fit_noise(summary(random_walk(np.random.default_rng(0), ROWS, 100))).effective_units) < 3


def test_a_cycle_is_not_counted_as_noise():
    values = cycle(128)(np.random.default_rng(0), ROWS, 100)
    half_a_turn = 128 / np.pi / ROWS  # the most that it adds to a mean. As noise among the units it would add 0.06
    assert np.median(fit_noise(summary(values)).variance) < 0.3**2 / ROWS + half_a_turn**2


def test_the_best_stretch_is_that_of_a_search_through_all():
    means = np.random.default_rng(0).normal(size=(20, 50))

    def strength(column, start, stop):
        inside = np.isin(np.arange(20), range(start, stop))
        return (column[inside].mean() - column[~inside].mean()) ** 2 * inside.sum() * (~inside).sum()

    for column, bounds in zip(means.T, best_bounds(means), strict=True):
        best = max(strength(column, a, b) for a in range(20) for b in range(a + 1, 21) if b - a < 20)
        assert strength(column, *bounds) == pytest.approx(best)


@pytest.mark.parametrize("height", [1, 1e6])
def test_a_step_is_set_aside_with_its_units_however_high_it_is(height):
    values = normal(np.random.default_rng(0), ROWS, 50)
    values[3210:] += height  # within unit 100
    noise = fit_noise(summary(values))
    assert np.abs(noise.stretch - [100, 128]).max() <= 1
    assert np.median(noise.variance) == pytest.approx(1 / ROWS, rel=0.2)


@pytest.mark.parametrize("kind", [normal, autoregressive(0.99), random_walk, cycle(300)], ids=range(4))
def test_scalar_differences_keep_the_level_and_noise_is_seldom_set_aside(kind):
    rng = np.random.default_rng(0)
    x, y = (summary(np.hstack([kind(rng, ROWS, 1) for _ in range(400)])) for _ in "xy")
    pvalues = difference_pvalues(x.mean - y.mean, fit_noise(x), fit_noise(y))
    assert np.sum(pvalues <= 0.05) <= definitions.most_rejections(400, 0.05)
    assert np.mean(fit_noise(x).stretch[:, 1] > 0) < 0.05


def test_constants_differ_exactly_when_they_are_not_equal():
    x, y = summary(np.full((ROWS, 2), 0.5)), summary(np.tile([0.5, 0.25], (ROWS, 1)))
    assert difference_pvalues(x.mean - y.mean, fit_noise(x), fit_noise(y)).tolist() == [1, 0]


@pytest.mark.parametrize("mean", [1, 3, 10, 100])
def test_the_rotation_law_of_numbers_is_students(mean):
    values = np.append(mean, np.random.default_rng(0).normal(size=12))
    expected = 2 * stats.t.sf(mean / np.sqrt(np.mean(values[1:] ** 2)), 12)
    assert rotation_pvalue(np.outer(values, values)) == pytest.approx(expected, rel=0.2)  # the saddlepoint's error


def test_the_rotation_law_of_vectors_is_that_of_random_rotations():
    rng = np.random.default_rng(0)
    vectors = rng.normal(size=(9, 5)) * [3, 2, 1, 1, 0.5]
    vectors[0] = [5, 2, 1, 0, 0]
    directions = stats.uniform_direction(9).rvs(200_000, random_state=rng)
    expected = np.mean(np.square(directions @ vectors).sum(1) >= vectors[0] @ vectors[0])
    assert rotation_pvalue(vectors @ vectors.T) == pytest.approx(expected, rel=0.1)


def test_the_effective_dimension_follows_the_eigenvalues():
    variances = np.array([4, 2, 1, 1, 1, 1])
    vectors = np.random.default_rng(0).normal(size=(1000, 6)) * np.sqrt(variances)
    assert effective_dimension(vectors @ vectors.T) == pytest.approx(10**2 / 24, rel=0.1)


def test_one_slow_direction_is_not_hidden_by_many_fast_ones():
    rng = np.random.default_rng(0)
    draws = [np.c_[normal(rng, UNITS, 30), 3 * autoregressive(0.8)(rng, UNITS, 1)] for _ in range(40)]
    spectrum, _ = fit_embeddings([*map(cosine_products, draws)], np.full(40, ROWS))
    assert np.median(spectrum.at_zero) > 0.9 * (30 + 9 * 1.8 / 0.2)


def test_the_embedding_of_a_wandering_series_gets_the_noise_that_its_mean_really_has():
    rng = np.random.default_rng(0)
    frequencies = rng.normal(size=64) * np.repeat([0.1, 0.4], 32)
    angles = random_walk(rng, UNITS, 200).T[..., None] * frequencies
    draws = np.concatenate([np.cos(angles), np.sin(angles)], axis=2)
    spectrum, _ = fit_embeddings([*map(cosine_products, draws)], np.full(200, ROWS))
    assert np.median(spectrum.at_zero) / UNITS > draws.mean(1).var(0).sum()


def test_a_few_rare_rows_that_pass_for_a_burst_keep_the_noise_of_independent_rows():
    """Two ones among 8,192 rows fall in the same sample half of the time."""
    sums = np.zeros((UNITS, 2, 1))
    sums[40, 1] = 2
    noise = fit_table_noise(FeatureTable(np.full((UNITS, 2), 32.0), sums, None, np.ones(1)), set_aside=True)
    assert noise.has_stretch and noise.pvalue("greater") > 0.1


def test_the_whitened_table_keeps_the_mean_and_takes_the_long_run_noise_from_it():
    means = autoregressive(0.7)(np.random.default_rng(0), UNITS, 5) + 1
    noise = fit_table_noise(Embeddings(np.ones(UNITS), means, np.zeros(UNITS)), set_aside=False)
    assert noise.whitened().run_estimate() == pytest.approx(means.mean(0) @ means.mean(0) - noise.variance)


def test_uneven_and_empty_units_add_up_to_the_difference_of_the_means():
    rng = np.random.default_rng(0)
    counts = np.array([[3, 0], [1, 4], [0, 2], [5, 1]], float)
    sums = rng.normal(size=(4, 2, 3)) * counts[..., None]
    x, y = sums[:, 0], sums[:, 1]
    difference = x.sum(0) / 9 - y.sum(0) / 7
    by_features = FeatureTable(counts, sums, None, np.zeros(3))
    by_kernel = KernelTable(counts, np.stack([x @ x.T, y @ y.T, x @ y.T], axis=-1), None, 1e-16)
    assert by_features.shares @ by_features.terms @ by_features.shares == pytest.approx(difference @ difference)
    assert by_kernel.terms == pytest.approx(by_features.terms)


def shifts_of(x, y):
    return compare_shifts(*(np.exp(-(np.subtract.outer(side, side) ** 2)).reshape(16, 32, 16, 32) for side in (x, y)))


def test_a_common_cycle_survives_a_shift_and_a_real_relation_does_not():
    rng = np.random.default_rng(0)
    assert shifts_of(*(cycle(24)(rng, 512, 1)[:, 0] for _ in "xy")).coincidence > 0
    x, other = autoregressive(0.9)(rng, 512, 2).T
    related = shifts_of(x, x + other / 2)
    assert related.coincidence == 0 and related.local_pvalue < 1e-6 < 0.01 < shifts_of(x, other).local_pvalue
