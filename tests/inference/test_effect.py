import numpy as np
import pytest

import streamtu as tu
from pipelines.studies.cases import concordance, product, sample
from pipelines.studies.effect import gaussian_mmd
from pipelines.studies.simulate import autoregressive, normal, results, two_samples
from tests import definitions


def misses(found, theta):
    return sum(not result.interval[0] <= theta <= result.interval[1] for result in found)


@pytest.mark.parametrize("kind", [normal, autoregressive(0.7)], ids=["independent", "AR(0.7)"])
@pytest.mark.parametrize("shift", [0, 0.25, 1.5])
def test_the_interval_covers_theta_and_is_no_wider_than_it_needs(kind, shift):
    found = list(results("cover", 200, two_samples(kind, 800, 2, shift), tu.MMD(2, scale=False)))
    assert misses(found, gaussian_mmd(shift, 2, 2)) <= definitions.most_rejections(200, 0.05)
    assert np.mean([np.diff(result.interval) for result in found]) < 6.5 * np.std([result.estimate for result in found])


@pytest.mark.parametrize("method", [tu.TwoStage(), tu.Block(), tu.Block(subsets="all"), tu.Incomplete()])
def test_the_interval_of_a_signed_statistic_covers_theta_away_from_the_null(method):
    found = results("signed", 150, lambda rng: sample(rng, 200, 0.7), tu.CustomStatistic(product, 2, 1), method=method)
    assert misses(found, 0.49) <= definitions.most_rejections(150, 0.05)


@pytest.mark.parametrize("statistic", [tu.MMD(), tu.MMD(scale=False), tu.MMD(kernel="imq"), tu.Energy()])
@pytest.mark.parametrize("shift", [0.4, 3])
def test_the_effect_is_the_shift_in_standard_deviations(statistic, shift):
    x, y = two_samples(normal, 30_000, 4, shift)(np.random.default_rng(0))
    result = tu.u_test((100 * x, 100 * y), statistic)
    assert result.effect == pytest.approx(shift, rel=0.15)
    assert result.effect_interval[0] < result.effect < result.effect_interval[1]


def test_the_effect_of_a_misfit_is_the_shift():
    rows = np.random.default_rng(0).normal(size=(20_000, 3)) + np.array([0.4, 0, 0])
    assert tu.u_test(5 * rows, tu.KSD(lambda x: -x / 25)).effect == pytest.approx(0.4, rel=0.15)


@pytest.mark.parametrize("statistic", [tu.HSIC(), tu.DistanceCovariance()])
def test_the_effect_of_a_relation_runs_from_0_to_1(statistic):
    x, y = np.random.default_rng(0).normal(size=(2, 3000))
    none, some, whole = (tu.u_test((x, other), statistic).effect for other in (y, x + y, x))
    assert none < 0.06 and 0.4 < some < 0.75 and 0.93 < whole <= 1


@pytest.mark.parametrize(("shift", "verdict"), [(0.05, "not rejected"), (0.18, "not rejected"), (0.4, "rejected")])
def test_a_tolerance_rejects_only_a_change_that_is_shown_to_be_larger(shift, verdict):
    data = two_samples(normal, 200_000, 8, shift)(np.random.default_rng(0))
    assert tu.u_test(data, tu.MMD()).verdict == "rejected"
    assert tu.u_test(data, tu.MMD(), tolerance=0.2).verdict == verdict


@pytest.mark.parametrize(("tolerance", "verdict"), [(0.4, "rejected"), (0.6, "not rejected")])
def test_a_tolerance_applies_to_both_sides_of_a_signed_statistic(tolerance, verdict):
    x, y = np.random.default_rng(0).normal(size=(2, 1000))  # Kendall's tau is −0.5 at a correlation of −0.707
    assert tu.u_test((x, y - x), tu.CustomStatistic(concordance, 2, 0), tolerance=tolerance).verdict == verdict


def test_a_change_exactly_at_the_tolerance_keeps_the_level():
    found = results("at", 60, two_samples(normal, 50_000, 2, 0.5), tu.MMD(features=128), tolerance=0.5)
    assert sum(result.verdict == "rejected" for result in found) <= definitions.most_rejections(60, 0.05)
