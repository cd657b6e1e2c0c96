import math
from functools import partial

import numpy as np
import pytest

import streamtu as tu
from pipelines.studies.cases import angles, concordance, correlated, product, sample
from pipelines.studies.simulate import autoregressive, pvalues
from tests import definitions

ROWS = np.random.default_rng(0).normal(size=(400, 2))


@pytest.mark.parametrize(("order", "rows", "route"), [(2, 4000, "exact"), (3, 300, "exact"), (3, 3000, "windows")])
def test_v_of_a_product_is_the_root_of_k_factorial(order, rows, route):
    statistic = tu.CustomStatistic(product, order, order - 1, route=route)
    found = [
        tu.u_test(np.random.default_rng(seed).normal(size=rows), statistic, dependence="none") for seed in range(6)
    ]
    size = rows / found[0].blocks
    finite = math.sqrt(size**order / math.perm(round(size), order)) if route == "windows" else 1
    assert np.mean([result.v for result in found]) == pytest.approx(finite * math.sqrt(math.factorial(order)), rel=0.25)


@pytest.mark.parametrize("order", [1, 4, 6])
def test_any_order_matches_the_definition(order):
    expected = definitions.over_subsets(ROWS[:17], product, order)
    assert tu.u_statistic(ROWS[:17], tu.CustomStatistic(product, order, 0)) == pytest.approx(expected, rel=1e-10)


def test_windows_are_the_mean_of_the_windows_u_statistics():
    statistic = tu.CustomStatistic(product, 2, 1, null_value=0.5, route="windows")
    result = tu.u_test(ROWS, statistic, method=tu.TwoStage(blocks=100), dependence="none")
    assert result.block_estimates == pytest.approx(
        [definitions.over_subsets(b, product, 2) for b in np.split(ROWS, 100)]
    )
    windows = np.split(ROWS, range(12, 400, 12))  # three blocks each, since there must be 32 windows
    values = [definitions.over_subsets(window, product, 2) for window in windows]
    assert result.estimate == pytest.approx(np.average(values, weights=list(map(len, windows))))


def test_a_null_value_moves_the_test_and_not_the_estimate():
    def run(null_value):
        return tu.u_test(
            ROWS, tu.CustomStatistic(lambda a, b: (a - b)[:, 0] ** 2 / 2, 2, 0, null_value), dependence="none"
        )

    variance = ROWS[:, 0].var(ddof=1)
    assert [run(value).verdict for value in (0.6, variance, 1.6)] == ["rejected", "not rejected", "rejected"]
    assert run(0.6).estimate == pytest.approx(variance)


@pytest.mark.parametrize("method", [tu.TwoStage(), tu.TwoStage(null="resample"), tu.Full("spectral"), tu.Block()])
@pytest.mark.parametrize(
    ("statistic", "draw"), [(tu.CustomStatistic(concordance, 2, 0), correlated), (tu.CircularAssociation(), angles)]
)
def test_negative_association_is_found_as_readily_as_positive(method, statistic, draw):
    rows = np.hstack(data) if isinstance(data := draw(np.random.default_rng(1), 600, 0.4), tuple) else data

    def run(sign, alternative=None):
        return tu.u_test(rows * [1, sign], statistic, method=method, alternative=alternative)

    assert run(-1).pvalue == pytest.approx(run(1).pvalue) and run(-1).verdict == "rejected"
    assert run(-1).estimate == pytest.approx(-run(1).estimate)
    assert (run(-1, "less").verdict, run(-1, "greater").verdict) == ("rejected", "not rejected")


@pytest.mark.parametrize(
    ("h", "order", "degeneracy", "draw"),
    [
        (concordance, 2, 1, correlated),
        (product, 2, 0, sample),
        (product, 3, 1, sample),
        (lambda *r: sum(r)[:, 0], 3, 1, sample),
    ],
)
@pytest.mark.parametrize("method", [tu.TwoStage(), tu.TwoStage(null="resample")])
def test_a_degeneracy_that_is_off_by_one_keeps_the_level(h, order, degeneracy, draw, method):
    found = pvalues(
        "off by one", 150, partial(draw, rows=80, change=0), tu.CustomStatistic(h, order, degeneracy), method=method
    )
    assert np.sum(found <= 0.05) <= definitions.most_rejections(150, 0.05)


@pytest.mark.parametrize(
    ("h", "message"),
    [
        (lambda a, b: (a - b)[:, 0], "not symmetric"),
        (lambda a, b: a * b, r"shape \(257,\).*shape \(257, 2\)"),
        (lambda a, b: 1.0, "shape"),
        (lambda a, b: np.where(a[:, 0] + b[:, 0] > 0, np.nan, 1), "returned NaN"),
        (lambda a, b: a[:, 5], "IndexError"),
        (lambda a, b: np.add(a, b, out=a)[:, 0], "read-only"),
    ],
)
def test_a_faulty_h_is_named(h, message):
    with pytest.raises(tu.InputError, match=message):
        tu.u_test(ROWS, tu.CustomStatistic(h, 2, 0))


def test_windows_give_no_verdict_on_ordered_rows_and_full_says_why_it_cannot_use_them():
    rows, statistic = (
        autoregressive(0.9)(np.random.default_rng(0), 2000, 1),
        tu.CustomStatistic(product, 2, 1, route="windows"),
    )
    result = tu.u_test(rows, statistic)
    assert (result.verdict, result.pvalue, result.unsteady_columns) == ("inconclusive", 1, (0,))
    assert tu.u_test(rows, statistic, dependence="none").verdict == "rejected"
    with pytest.raises(tu.InputError, match="whole-sample"):
        tu.u_test(rows, statistic, method=tu.Full())


@pytest.mark.parametrize("method", [tu.TwoStage(), tu.Full(), tu.Block(), tu.Incomplete()])
def test_an_h_that_never_varies_is_judged_by_how_long_it_did_not(method):
    def pvalue(rows, h, order, null_value):
        return tu.u_test(rows, tu.CustomStatistic(h, order, 0, null_value), method=method).pvalue

    assert pvalue(np.zeros(200), product, 1, 0.001) >= 0.999**200
    assert pvalue(np.zeros(200), product, 1, 0.5) <= 0.01
    assert pvalue(np.full(200, 0.1), lambda a, b, c: (a + b + c)[:, 0] / 3, 3, 0.1) == 1


def test_a_high_order_on_few_rows_is_summed_exactly():
    assert tu.u_statistic(ROWS[:14], tu.CustomStatistic(product, np.int8(8), 5)) == pytest.approx(
        definitions.over_subsets(ROWS[:14], product, 8)
    )
