import numpy as np
import pytest

import streamtu as tu
from pipelines.studies.simulate import normal, pvalues, results, tied, two_samples
from tests import definitions

X, Y = np.random.default_rng(0).normal(size=(2, 400, 2))
RAW = tu.MMD(1, scale=False)


@pytest.mark.parametrize("method", [tu.Full(), tu.TwoStage(null="resample"), tu.TwoStage(3, null="resample")])
def test_resampled_pvalues_are_uniform_under_the_null(method):
    found = pvalues("uniform", 500, two_samples(normal, 64, 2), tu.MMD(), method=method)
    for alpha in (0.05, 0.5):
        assert 500 - definitions.most_rejections(500, 1 - alpha) <= np.sum(found <= alpha)
        assert np.sum(found <= alpha) <= definitions.most_rejections(500, alpha)


def test_a_resampled_pvalue_counts_the_observed_value_and_ties():
    assert tu.u_test((X, Y + 2), RAW, method=tu.Full(n_resamples=99)).pvalue == 1 / 100
    assert tu.u_test((X, X), RAW, method=tu.Full(n_resamples=99)).pvalue == 1
    assert tu.u_test((X, Y + 2), RAW, method=tu.Full(), alpha=1e-4).verdict == "rejected"
    with pytest.raises(tu.InputError, match="99 resamples cannot"):
        tu.u_test((X, Y), RAW, method=tu.Full(n_resamples=99), alpha=0.001)


def test_the_guard_is_the_larger_pvalue():
    methods = tu.TwoStage(), tu.TwoStage(null="hermite"), tu.Full("spectral")
    guarded, hermite, spectral = (
        pvalues("guard", 30, two_samples(normal, 200, 2, 0.2), RAW, method=m) for m in methods
    )
    assert np.array_equal(guarded, np.maximum(hermite, spectral)) and (hermite < spectral).any()


def test_the_exponent_sets_the_blocks():
    assert tu.u_test((X, Y), RAW, method=tu.TwoStage(exponent=0.5), dependence="none").blocks == 20
    assert tu.plan((np.broadcast_to(0.0, 10**9),) * 2, tu.MMD()).blocks == 22
    many = tu.u_test(tuple(np.random.default_rng(0).normal(size=(2, 60_000))), RAW, method=tu.TwoStage(blocks=3000))
    assert many.block_estimates.shape == (3000,)


def test_the_b_test_is_the_mean_of_the_blocks_u_statistics():
    result = tu.u_test((X, Y), RAW, method=tu.Block(10, subsets="all"), dependence="none")
    blocks = [definitions.mmd(*pair, "gaussian", [1]) for pair in zip(np.split(X, 10), np.split(Y, 10), strict=True)]
    assert result.statistic == pytest.approx(np.mean(blocks))


def test_the_block_statistic_draws_l_different_pairs_within_each_block():
    rows = np.arange(400.0)
    inside = tu.CustomStatistic(lambda a, b: ((a // 25 == b // 25) & (a != b))[:, 0], 2, 0)
    result = tu.u_test(rows, inside, method=tu.Block(16), dependence="none")
    assert (result.statistic, result.estimate) == (25**-0.5 * 25, 1)


def test_the_incomplete_statistic_draws_pairs_evenly_from_the_whole_sample():
    gap = tu.CustomStatistic(lambda a, b: abs(a - b)[:, 0], 2, 0)
    result = tu.u_test(np.arange(400.0), gap, method=tu.Incomplete(400_000), dependence="none")
    assert result.estimate == pytest.approx(401 / 3, rel=0.005)


def test_the_seed_is_recorded_and_repeats_the_run():
    first = tu.u_test((X, Y), RAW, method=tu.Block(), rng=None)
    assert tu.u_test((X, Y), RAW, method=tu.Block(), rng=first.seed).statistic == first.statistic
    assert tu.u_test((X, Y), RAW, method=tu.Block(), rng=first.seed + 1).statistic != first.statistic


def test_the_verdict_follows_the_pvalue():
    found = list(results("verdict", 40, two_samples(normal, 100, 1, 0.4), tu.MMD(), alpha=0.1))
    assert {(result.verdict, result.pvalue <= 0.1) for result in found} == {("rejected", True), ("not rejected", False)}


def test_the_b_test_keeps_its_level_when_a_small_sample_lacks_a_rare_value():
    found = pvalues("rare", 200, two_samples(tied, 40, 1, ratio=20), tu.MMD(), method=tu.Block(subsets="all"))
    assert np.sum(found <= 0.05) <= definitions.most_rejections(200, 0.05)


def test_a_wild_value_that_swamps_the_statistic_is_not_read_as_a_fit():
    def draw(rng):
        return np.where(np.arange(2000) == 1500, 1e12, rng.normal(1, size=2000))

    unsure = [result for result in results("wild", 12, draw, tu.KSD(np.negative)) if result.verdict != "rejected"]
    assert {result.verdict for result in unsure} == {"inconclusive"} and "about 75% of the way" in unsure[0].reason


def test_an_error_names_the_row_as_stored_though_the_rows_are_shuffled():
    rows = X.copy()
    rows[7, 1] = np.nan
    with pytest.raises(tu.InputError, match="X has a missing value in row 7, column 1"):
        tu.u_test(rows, tu.KSD(np.negative), shuffle=True)


@pytest.mark.parametrize("size", [1e-170, 1e170])
def test_scales_that_would_overflow_are_refused_or_make_no_difference(size):
    with pytest.raises(tu.InputError, match="too extreme"):
        tu.u_test((size * X, size * Y), tu.Energy(scale=False))
    assert tu.u_test((size * X, size * Y), tu.Energy()).pvalue == pytest.approx(tu.u_test((X, Y), tu.Energy()).pvalue)


def test_a_result_records_each_law_and_the_one_that_decided():
    result = tu.u_test((X, Y + 0.2), RAW, dependence="none", tolerance=0.01)
    assert set(result.pvalues) == {"hermite", "spectral", "tolerance"}
    assert result.pvalue == result.pvalues[result.evidence] == max(result.pvalues.values())


def test_a_null_value_gives_the_answer_of_subtracting_it():
    """An event of chance 0.001 is absent from 200 rows with the chance 0.999²⁰⁰."""
    given = tu.CustomStatistic(lambda x: x[:, 0], 1, 0, null_value=0.001)
    subtracted = tu.CustomStatistic(lambda x: x[:, 0] - 0.001, 1, 0)
    assert [tu.u_test(np.zeros(200), each).pvalue for each in (given, subtracted)] == pytest.approx([0.999**200] * 2)


def test_an_option_that_has_no_effect_gets_a_note():
    assert "explain=True" in tu.u_test((X, Y), tu.HSIC(), explain=True).notes[0]
    assert "n_resamples" in tu.u_test((X, Y), RAW, method=tu.TwoStage(null="hermite", n_resamples=99)).notes[0]
    assert tu.u_test((X, Y), RAW, method=tu.TwoStage(null="resample", n_resamples=99)).notes == ()


def test_an_estimate_below_its_interval_is_explained():
    result = tu.u_test((X, X[::-1]), RAW, dependence="none")
    assert result.estimate < result.interval[0] == 0 and "can fall below 0" in repr(result)
