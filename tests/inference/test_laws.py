import numpy as np
import pytest
from scipy import special, stats

from streamtu.inference.laws import Spectral, hermite_pvalue
from streamtu.inference.two_stage import two_stage
from tests import definitions


@pytest.mark.parametrize(
    ("order", "five", "one"), [(2, 2.8414588, 5.6348966), (3, 1.9905419, 5.6109055), (4, 2.9879991, 7.2124733)]
)
def test_the_hermite_law_has_its_known_upper_points(order, five, one):
    assert hermite_pvalue(five, order, "greater") == pytest.approx(0.05, rel=1e-6)
    assert hermite_pvalue(one, order, "greater") == pytest.approx(0.01, rel=1e-6)


@pytest.mark.parametrize("order", [2, 3])
def test_the_law_with_windows_matches_a_simulation(order):
    rest, window = np.random.default_rng(0).normal(size=(2, 400_000)) * np.sqrt([[0.75], [0.25]])
    simulated = np.mean(special.eval_hermitenorm(order, rest) + window**order >= 2)
    assert hermite_pvalue(2, order, "greater", 0.25) == pytest.approx(simulated, rel=0.04)


@pytest.mark.parametrize("freedom", [1, 3, 40])
@pytest.mark.parametrize("tail", [0.9, 0.5, 0.3173, 0.05, 1e-3, 1e-30])
def test_the_spectral_tail_is_near_the_chi_square_far_out(freedom, tail):
    """Far out, a saddlepoint is off by as much as Stirling's formula is: 17% for Γ(1/2)."""
    value = 3 * (stats.chi2.isf(tail, freedom) - freedom)
    assert Spectral(np.full(freedom, 3.0)).tail(value) == pytest.approx(tail, rel=0.17 if tail < 0.01 else 0.05, abs=0)


def test_the_spectral_law_takes_either_sign_and_a_normal_part():
    assert Spectral(np.array([1.0, 1, -1, -1])).pvalue(8, "two-sided") == pytest.approx(np.exp(-4), rel=0.05)  # Laplace
    assert Spectral(np.zeros(0), 4).pvalue(-5, "less") == pytest.approx(stats.norm.sf(2.5))
    assert Spectral(np.ones(2)).tail(-3) == 1
    assert Spectral(-np.ones(2)).tail(3) < 1e-12


def test_the_symmetric_polynomial_matches_its_subsets():
    blocks = np.random.default_rng(0).normal(size=11)
    for order in (2, 5, 11):
        assert two_stage(blocks, 0.3, order) == pytest.approx(definitions.two_stage(blocks, 0.3, 1, 1, order))
