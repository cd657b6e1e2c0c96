"""A step or a burst in one sample is a difference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streamtu as tu
from pipelines.studies.simulate import cycle, normal, pvalues, results, stretch_shifted, two_samples
from tests import definitions

QUICK = tu.MMD(features=256)


@pytest.mark.parametrize("shift", [1, 3, 100])
@pytest.mark.parametrize("start", [0, 0.4, 0.8])
def test_a_fifth_of_one_column_is_found_wherever_it_lies(start, shift):
    found = pvalues("fifth", 10, stretch_shifted(8192, 4, start, start + 0.2, shift), QUICK)
    assert np.sum(found <= 0.05) >= 9


def test_the_last_fifth_of_a_short_sample_is_found():
    found = pvalues("short fifth", 50, stretch_shifted(1000, 1, 0.8, 1, 1), tu.MMD())
    assert np.sum(found > 0.05) <= definitions.most_rejections(50, 0.1)


@settings(deadline=None, max_examples=25, derandomize=True)
@given(
    seed=st.integers(0, 2**32),
    start=st.floats(0, 0.5),
    share=st.floats(0.05, 0.5),
    shift=st.floats(0.5, 10),
    factor=st.floats(1.5, 1000),
)
def test_a_larger_change_is_never_much_less_sure(seed, start, share, shift, factor):
    """Past 10⁻⁶, where a kernel has long saturated, the order of p-values means nothing."""
    smaller, larger = (
        tu.u_test(stretch_shifted(8192, 4, start, start + share, size)(np.random.default_rng(seed)), QUICK).pvalue
        for size in (shift, shift * factor)
    )
    assert larger <= max(10 * smaller, 1e-6)


def test_half_of_a_column_is_found_more_surely_as_it_moves_farther():
    draws = (stretch_shifted(20_000, 4, 0.5, 1, shift)(np.random.default_rng(0)) for shift in (0.5, 1, 3))
    found = [tu.u_test(data, tu.MMD()) for data in draws]
    assert 0.05 > found[0].pvalue > found[1].pvalue > found[2].pvalue
    assert {result.evidence for result in found} == {"long-run"}


@pytest.mark.parametrize(("start", "stop"), [(0.5, 0.51), (0.005, 0.055)], ids=["1%", "5%"])
def test_a_burst_that_the_pilot_misses_is_found_and_nothing_else_is_blamed(start, stop):
    result = tu.u_test(stretch_shifted(1_000_000, 4, start, stop, 100)(np.random.default_rng(0)), QUICK)
    assert (result.verdict, result.unsteady_columns) == ("rejected", ())
    (note,) = result.notes
    rows = [int(word.replace(",", "")) for word in note.split() if word[0].isdigit()]
    assert note.startswith("Y changes") and rows == pytest.approx([1e6 * start, 1e6 * stop], abs=1e6 / 128)


@pytest.mark.parametrize("rows", [150, 400])
@pytest.mark.parametrize("bursts", [2, 3, 5, 10])
def test_several_bursts_are_found(bursts, rows):
    def draw(rng):
        x, y = rng.normal(size=(2, 20_000, 4))
        for start in rng.choice(np.arange(0, 19_000, 1000), bursts, replace=False):
            y[start : start + rows, 1] += 100
        return x, y

    assert {result.verdict for result in results("bursts", 4, draw, QUICK)} == {"rejected"}


def test_regimes_that_both_samples_switch_between_are_noise():
    def regimes(rng, rows, columns):
        return 3 * ((np.cumsum(rng.random((rows, 1)) < 0.005, axis=0) + rng.integers(2)) % 2) + normal(rng, rows, 1)

    found = pvalues("regimes", 100, two_samples(regimes, 1000, 1), tu.MMD())
    assert np.sum(found <= 0.05) <= definitions.most_rejections(100, 0.05)


@pytest.mark.parametrize(
    ("draw", "statistic"),
    [
        (lambda rng: tuple(1.0 * (rng.random((2, 2000)) < 0.001)), tu.MMD()),
        (lambda rng: tuple(rng.standard_cauchy((2, 500))), tu.Energy(scale=False)),
        (lambda rng: tuple(rng.normal(size=(2, 20))), tu.MMD()),
    ],
    ids=["rare events", "heavy tails", "few rows"],
)
def test_independent_rows_are_seldom_inconclusive(draw, statistic):
    verdicts = [result.verdict for result in results("plain", 60, draw, statistic)]
    assert 60 - verdicts.count("not rejected") <= definitions.most_rejections(60, 0.05)


def test_a_burst_under_a_signed_statistic_gets_no_all_clear():
    _, rows = stretch_shifted(4000, 1, 0.5, 0.52, 100)(np.random.default_rng(0))
    assert tu.u_test(rows, tu.CustomStatistic(lambda x: x[:, 0], 1, 0)).verdict != "not rejected"


def test_a_small_shift_is_found_beside_a_large_cycle():
    found = pvalues("cycle", 10, two_samples(cycle(288), 8640, 1, 0.15), QUICK)
    assert np.sum(found <= 0.05) >= 9


def test_ordered_units_are_dealt_to_the_blocks_and_independent_rows_are_not():
    x, y = stretch_shifted(2048, 1, 0.75, 1, 3)(np.random.default_rng(0))
    dealt, consecutive = (tu.u_test((x, y), tu.MMD(), dependence=way).block_estimates for way in ("auto", "none"))
    assert dealt.min() > 0.7 * dealt.max()
    assert np.abs(consecutive[:3]).max() < 0.05 * consecutive[3]
