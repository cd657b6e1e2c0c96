"""The checks that every statistic enters: against its definition, under any chunking, and for level and power."""

from dataclasses import fields, replace
from functools import partial

import dask.array as da
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import streamtu as tu
from pipelines.studies.cases import CASES, METHODS
from pipelines.studies.simulate import pvalues
from streamtu.statistics.base import Statistic
from tests import definitions

every_case = pytest.mark.parametrize("name", CASES)


def with_options(statistic, **options):
    return replace(statistic, **{f.name: options[f.name] for f in fields(statistic) if f.name in options})


def linear(statistic, features=256):
    return with_options(statistic, features=min(features, 64) if statistic.signed else features, route="windows")


def each_sample(data, change):
    return tuple(map(change, data)) if isinstance(data, tuple) else change(data)


def test_every_public_statistic_has_a_case():
    public = {
        kind for name in tu.__all__ if isinstance(kind := getattr(tu, name), type) and issubclass(kind, Statistic)
    }
    assert public == {type(case.statistic) for case in CASES.values()}


@every_case
@pytest.mark.parametrize("order", [2, 3, 4])
def test_estimates_and_two_stage_statistic_match_their_definitions(name, order):
    statistic, data = (
        with_options(CASES[name].statistic, scale=False),
        CASES[name].draw(np.random.default_rng(1), 67, 0.4),
    )
    if statistic.degeneracy == 0 and order > 2:
        with pytest.raises(tu.InputError, match="degeneracy is 0"):
            tu.u_test(data, statistic, method=tu.TwoStage(order, 5))
        return
    result = tu.u_test(data, statistic, method=tu.TwoStage(order, 5), dependence="none")
    estimate = definitions.theta(statistic, data, result.bandwidths)
    parts = np.array_split(np.arange(67), 5)
    blocks = [definitions.theta(statistic, each_sample(data, lambda x, p=p: x[p]), result.bandwidths) for p in parts]
    tolerance = 1e-5 if name == "KSD" else 1e-10  # its definition is differentiated numerically
    assert result.estimate == pytest.approx(estimate, rel=tolerance)
    assert tu.u_statistic(data, statistic) == pytest.approx(estimate, rel=tolerance)
    assert result.block_estimates == pytest.approx(blocks, rel=tolerance)
    expected = definitions.two_stage(blocks, estimate, 67 / 5, statistic.degeneracy, order)
    assert result.statistic == pytest.approx(expected, rel=10 * tolerance)


@every_case
def test_the_linear_route_and_the_draws_estimate_the_same_theta(name):
    case = CASES[name]
    data = case.draw(np.random.default_rng(2), 600, 1.0)
    exact = tu.u_test(data, case.statistic, dependence="none")
    statistic = linear(case.statistic, 512)
    rough = tu.u_test(data, statistic, dependence="none")
    assert (exact.route, rough.route) == ("exact", "windows" if "custom" in name else "features")
    assert rough.estimate == pytest.approx(exact.estimate, rel=0.15)  # the error of a few hundred features
    assert rough.block_estimates.mean() == pytest.approx(exact.estimate, rel=0.25)
    drawn = tu.u_test(data, case.statistic, method=tu.Incomplete(200_000))
    assert drawn.estimate == pytest.approx(exact.estimate, rel=0.03)  # five standard errors of the noisiest h


@every_case
@pytest.mark.parametrize("route", ["exact", "linear"])
@settings(max_examples=3, deadline=None, derandomize=True, database=None)
@given(
    chunk=st.integers(20, 400), workers=st.integers(1, 4), form=st.sampled_from(["zarr 2", "zarr 3", "shards", "dask"])
)
def test_chunks_workers_and_scheduler_do_not_change_a_bit(name, route, chunk, workers, form):
    def stored(values):
        if form == "dask":
            return da.from_array(values, chunks=(chunk, 1))
        shards = (3 * chunk, values.shape[1]) if form == "shards" else None
        return zarr.create_array({}, data=values, chunks=(chunk, 1), shards=shards, zarr_format=2 if "2" in form else 3)

    case = CASES[name]
    statistic, rows = (
        (case.statistic, 150 if "x₃" in name else 1100) if route == "exact" else (linear(case.statistic), 1100)
    )
    data = case.draw(np.random.default_rng(3), rows, 0.05)
    plain = tu.u_test(data, statistic, engine=tu.Engine("sync"))
    other = tu.u_test(each_sample(data, stored), statistic, engine=tu.Engine("threads", workers))
    assert (other.pvalue, other.statistic, other.estimate) == (plain.pvalue, plain.statistic, plain.estimate)


@every_case
@pytest.mark.parametrize("route", ["exact", "linear"])
def test_the_level_holds(name, route):
    case, runs = CASES[name], 150
    statistic = case.statistic if route == "exact" else linear(case.statistic, 32)
    method = tu.Block(subsets="all") if getattr(statistic, "route", "") == "windows" else tu.Full()
    found = pvalues(name, runs, partial(case.draw, rows=100, change=0), statistic, method=method)
    assert np.sum(found <= 0.05) <= definitions.most_rejections(runs, 0.05)
    assert np.sum(found <= 0.5) >= runs - definitions.most_rejections(runs, 0.65)  # nor is it timid


@every_case
@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_a_large_change_or_is_refused_with_the_reason(name, method):
    case = CASES[name]
    data = case.draw(np.random.default_rng(4), 300 if "x₃" in name else 2000, 1.5)
    if (name.startswith("Kendall") and method in ("t = 3", "t = 4")) or ("x₃" in name and "spectral" in method):
        with pytest.raises(tu.InputError, match="degeneracy"):
            tu.u_test(data, case.statistic, method=METHODS[method])
    else:
        assert tu.u_test(data, case.statistic, method=METHODS[method]).verdict == "rejected"


@every_case
def test_a_missing_value_is_used_or_refused_but_never_passed_over(name):
    case = CASES[name]
    data = case.draw(np.random.default_rng(5), 3000 if "x₃" not in name else 200, 0)
    clean = tu.u_statistic(data, case.statistic)
    (data[0] if isinstance(data, tuple) else data)[100, 0] = np.nan
    if hasattr(case.statistic, "scale") and name != "KSD":
        assert 0 < abs(tu.u_statistic(data, case.statistic) - clean) < 1e-3
    else:
        with pytest.raises(tu.InputError, match="missing value in row 100, column 0"):
            tu.u_statistic(data, case.statistic)
