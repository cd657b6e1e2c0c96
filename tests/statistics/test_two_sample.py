import numpy as np
import pandas as pd
import pytest
import zarr

import streamtu as tu
from pipelines.studies import order
from pipelines.studies.simulate import cauchy, normal, pvalues, rate, tied, two_samples
from tests import definitions

both_routes = pytest.mark.parametrize("features", [None, 512])


@pytest.mark.parametrize("kernel", ["gaussian", "laplace", "imq"])
def test_float32_tiles_match_the_definition_on_unequal_samples(kernel):
    """Rounding leaves up to 1e-9 in θ̂, so a relative bound needs a θ̂ that is not itself near zero."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(1701, 80)), rng.normal(0.1, size=(1230, 80))
    y[:200] = x[:200] + 1e-7  # near-duplicates, where a square root would magnify cancellation
    result = tu.u_test((x, y), tu.MMD(scale=False, kernel=kernel), dependence="none")
    parts = zip(np.array_split(x, 4), np.array_split(y, 4), strict=True)
    blocks = [definitions.mmd(*part, kernel, result.bandwidths) for part in parts]
    estimate = definitions.mmd(x, y, kernel, result.bandwidths)
    assert result.estimate == pytest.approx(estimate, rel=1e-5)
    assert result.block_estimates == pytest.approx(blocks, rel=1e-5)
    size = 2 / (1 / 1701 + 1 / 1230)
    assert result.statistic == pytest.approx(definitions.two_stage(blocks, estimate, size / 4, 1, 2), rel=1e-5)


@both_routes
@pytest.mark.parametrize("scale", [True, False])
def test_neither_an_offset_nor_the_dtype_changes_the_answer(features, scale):
    x, y = np.random.default_rng(0).integers(0, 50, (2, 900, 3))
    statistic, offset = tu.MMD(scale=scale, features=features), np.array([10**9, 0, 0])
    expected = tu.u_test((x.astype(float), y.astype(float)), statistic)
    for data in ((x, y), (x.astype("u1"), y.astype(">f4")), (x + offset, y + offset), (x + 1e9, y + 1e9)):
        result = tu.u_test(data, statistic)
        assert (result.statistic, result.pvalue) == (expected.statistic, expected.pvalue)


def test_streamed_feature_sums_are_the_same_bits_under_any_chunking(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 300_007, 16)).astype("f4")
    for shuffle in (False, True):
        expected = tu.u_test((x, y), tu.MMD(), shuffle=shuffle)
        for chunks in ((7001, 16), (170_000, 5)):
            stores = tuple(zarr.create_array({}, data=values, chunks=chunks, compressors=None) for values in (x, y))
            result = tu.u_test(stores, tu.MMD(), shuffle=shuffle)
            assert (result.statistic, result.pvalue) == (expected.statistic, expected.pvalue)


@both_routes
def test_every_row_counts(features):
    x, y = np.random.default_rng(0).normal(size=(2, 2003, 2))
    statistic = tu.MMD(1, scale=False, features=features)
    before = tu.u_test((x, y[:1999]), statistic).estimate
    for row in (0, 500, 1001, 2002):
        moved = x.copy()
        moved[row] += 2
        assert abs(tu.u_test((moved, y[:1999]), statistic).estimate - before) > 1e-8


@both_routes
@pytest.mark.parametrize("dependence", ["auto", "none"])
def test_copies_and_constants(features, dependence):
    def run(x, y):
        return tu.u_test((x, y), tu.MMD(features=features), dependence=dependence)

    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 1500, 64))
    assert run(x, x).pvalue == 1
    assert run(x, rng.permutation(x)).pvalue > 0.5
    assert run(np.full(100, 0.1), np.full(77, 0.1, "f4")).pvalue == 1
    assert run(np.zeros(100), np.ones(77)).verdict == "rejected"
    if features is None:
        padded = run(*(np.c_[values, np.full(1500, 7.3)] for values in (x, y)))
        assert padded.pvalue == pytest.approx(run(x, y).pvalue, rel=1e-5)


@pytest.mark.parametrize(("kind", "columns", "ratio"), [(tied, 1, 20), (tied, 8, 20), (cauchy, 64, 1), (normal, 1, 1)])
def test_the_level_holds_on_small_awkward_samples(kind, columns, ratio):
    found = pvalues("awkward", 400, two_samples(kind, 50, columns, ratio=ratio), tu.MMD(), method=tu.Full("spectral"))
    assert np.sum(found <= 0.05) <= definitions.most_rejections(400, 0.05)


def test_a_small_shift_is_found():
    assert rate("shift", 20, two_samples(normal, 4096, 4, 0.2), tu.MMD()) >= 0.9


@pytest.mark.parametrize("change", [order.gaps, order.new_category, order.tiny_column, order.wild_cell])
@pytest.mark.parametrize("statistic", [tu.MMD(), tu.MMD(features=1024), tu.Energy()])
def test_changes_in_awkward_columns_are_found(change, statistic):
    assert rate("awkward columns", 3, order.changed(change), statistic) == 1


def test_infinity_is_a_value_beyond_all_others_and_not_a_gap():
    x = np.random.default_rng(0).normal(size=(2, 500))
    marked = {value: np.where(np.arange(500) % 2, x, value) for value in (np.inf, -np.inf, np.nan)}
    for other in (-np.inf, np.nan):
        assert tu.u_test((marked[np.inf][0], marked[other][1]), tu.MMD()).verdict == "rejected"
    assert tu.u_test((marked[np.inf][0], marked[np.inf][0]), tu.MMD()).pvalue == 1


def test_categories_that_the_pilot_never_saw_still_differ():
    x, y = (pd.DataFrame({"kind": ["usual"] * 100_000}) for _ in "xy")
    rows = np.flatnonzero((np.arange(100_000) % 6662 > 200) & (np.random.default_rng(0).random(100_000) < 0.02))
    x.loc[rows, "kind"], y.loc[rows, "kind"] = "one", "another"
    assert tu.u_test((x, y), tu.MMD()).verdict == "rejected"


def test_raw_values_refuse_what_has_no_distance():
    x = np.random.default_rng(0).normal(size=(5000, 2))
    wild = x.copy()
    wild[100, 1] = 1e300
    with pytest.raises(tu.InputError, match=r"1e\+300 in row 100, column 1.*scale=True"):
        tu.u_test((x, wild), tu.MMD(scale=False))
    table = pd.DataFrame({"kind": list("ab") * 20})
    with pytest.raises(tu.InputError, match=r"'kind'.*categories"):
        tu.u_test((table, table), tu.MMD(scale=False))
