"""Which columns are named, and how often wrongly."""

import numpy as np
import pytest
from scipy.stats import binom

import streamtu as tu
from pipelines.studies import simulate
from pipelines.studies.explanation import names, shifted


def explain(*data, statistic=None, **options):
    return tu.u_test(data, statistic or tu.MMD(), explain=True, engine=simulate.ONE_THREAD, **options)


def most(runs, rate):
    """A count that events of this rate pass once in 1,000 times."""
    return binom.isf(0.001, runs, rate)


def test_three_shifted_columns_of_200_are_named_exactly():
    found = names("three of 200", 10, shifted(simulate.normal, 20_000, 200, 0.3))
    assert sum(each == {0, 1, 2} for each in found) >= 9


def test_under_the_null_a_column_is_seldom_named():
    found = names("null of 200", 30, shifted(simulate.normal, 400, 200, 0))
    assert sum(map(bool, found)) <= 0.07 * len(found)


@pytest.mark.parametrize(
    ("kind", "rows", "ratio", "shift"),
    [
        (simulate.normal, 300, 1, 2),
        (simulate.tied, 40, 20, 1),
        (simulate.autoregressive(0.9), 1500, 1, 8),
        (simulate.random_walk, 400, 1, 5000),
    ],
    ids=["normal", "tied and unequal", "autoregressive", "random walk"],
)
def test_steady_columns_are_seldom_named_beside_changed_ones(kind, rows, ratio, shift):
    found = names(f"beside {rows}", 60, shifted(kind, rows, 12, shift, ratio))
    assert sum(each >= {0, 1, 2} for each in found) >= 0.9 * len(found)
    assert sum(bool(each - {0, 1, 2}) for each in found) <= most(len(found), 0.05)


def test_dependence_that_is_too_weak_to_see_in_one_column_is_allowed_for():
    found = names("weak in each", 60, shifted(simulate.autoregressive(0.97), 2000, 20, 1.5))
    assert sum(bool(each - {0, 1, 2}) for each in found) <= most(len(found), 0.05)


def test_many_rare_categories_in_unequal_samples_are_seldom_named():
    sizes = ((0, 150), (2, 3000))

    def draw(rng):
        return tuple(
            {"level": rng.normal(mean, 1, n), "code": rng.integers(300, size=n).astype(str)} for mean, n in sizes
        )

    found = names("rare categories", 30, draw)
    assert all("level" in each for each in found)
    assert sum("code" in each for each in found) <= most(len(found), 0.05)


@pytest.mark.parametrize("statistic", [tu.MMD(), tu.Energy()], ids=["mmd", "energy"])
@pytest.mark.parametrize("method", [tu.TwoStage(), tu.Full(), tu.Block(), tu.Incomplete()], ids=repr)
def test_the_most_changed_column_comes_first(statistic, method):
    x, y = np.random.default_rng(1).normal(size=(2, 1000, 6))
    result = explain(x, y + np.array([0, 30, 0, 1, 60, 3]), statistic=statistic, method=method, alpha=0.01)
    assert result.changed_columns == [4, 1, 5, 3] == [change.name for change in result.column_details]


def test_changes_of_spread_shape_and_gaps_are_named():
    rng = np.random.default_rng(2)
    x, y = rng.normal(size=(2, 4000, 5))
    y[:, 0] *= 1.4
    y[:, 1] = np.round(y[:, 1])
    y[rng.random(4000) < 0.05, 2] = np.nan
    assert set(explain(x, y, alpha=0.01).changed_columns) == {0, 1, 2}


def test_a_ramp_far_beyond_a_steady_range_is_named_and_a_drift_is_not():
    rng = np.random.default_rng(3)
    x, y = np.split(np.c_[rng.normal(size=(1000, 2)), np.linspace(0, 1, 1000)], 2)
    y[:, 0] += np.linspace(0, 400, 500)
    result = explain(x, y)
    assert result.changed_columns == [0]
    assert "unsteady along the rows to judge: column 2" in result.explanation


@pytest.mark.parametrize("rows", [2000, 600_000], ids=["shuffled in memory", "dealt"])
def test_shuffle_lets_a_sorted_column_be_named(rows):
    x, y = np.random.default_rng(4).normal(size=(2, rows, 8)).astype(np.float32)
    x[:, 5], y[:, 5] = np.sort(x[:, 5]), np.sort(y[:, 5])[::-1] + 0.4
    result = explain(x, y, shuffle=True, alpha=0.01)
    assert result.changed_columns == [5]
    assert result.column_details[0].median == pytest.approx((0, 0.4), abs=0.1)


def test_paired_rows_show_a_change_far_smaller_than_their_spread():
    rng = np.random.default_rng(5)
    x = rng.normal(size=(1500, 4))
    y = x + 0.01 * rng.normal(size=x.shape) + [0, 0, 0.05, 0]
    assert explain(x, y, statistic=tu.MMD(paired=True), alpha=0.01).changed_columns == [2]


def test_a_change_of_relation_alone_is_said_to_be_one_and_its_pair_is_named():
    x, y = np.random.default_rng(6).normal(size=(2, 3000, 5))
    y[:, 1] = 0.8 * y[:, 3] + 0.6 * y[:, 1]
    result = explain(*(dict(zip("abcde", each.T, strict=True)) for each in (x, y)), alpha=0.01)
    assert result.changed_columns == []
    assert "relation between columns" in result.explanation
    (pair,) = result.changed_pairs
    assert pair.names == ("b", "d")
    assert pair.correlation == pytest.approx((0, 6 / np.pi * np.arcsin(0.4)), abs=0.06)  # 3 standard errors
    assert "b and d" in repr(result)


def test_a_slight_change_of_one_column_does_not_hide_a_large_change_of_relation():
    rng = np.random.default_rng(11)
    x = rng.normal(size=(3000, 3))
    x[:, 0] += 2 * x[:, 1]
    result = explain(x, rng.permuted(x, axis=0) + np.array([0, 0, 0.25]), alpha=0.01)
    assert (result.changed_columns, [pair.names for pair in result.changed_pairs]) == ([2], [(0, 1)])


def test_a_change_of_relation_that_leaves_correlations_alone_names_no_pair():
    rng = np.random.default_rng(7)
    x, y = rng.normal(size=(2, 2000, 2))
    y[:, 1] = y[:, 0] * rng.choice([-1, 1], 2000)
    result = explain(x, y, alpha=0.01)
    assert (result.verdict, result.changed_columns, result.changed_pairs) == ("rejected", [], [])
    assert "relation between columns" in result.explanation


def test_a_change_within_the_tolerance_is_named_and_said_to_be_within_it():
    x, y = np.random.default_rng(8).normal(size=(2, 20_000, 3))
    result = explain(x, y + np.array([0, 0.15, 0]), tolerance=0.5)
    assert (result.verdict, result.changed_columns) == ("not rejected", [1])
    assert "not shown to exceed the tolerance" in result.explanation


def test_float32_and_float64_copies_of_tied_values_do_not_differ():
    x, y = np.random.default_rng(9).integers(5, size=(2, 2000, 3)) / 10
    y[:, 0] += 1
    assert explain(x.astype(np.float32), y, alpha=0.01).changed_columns == [0]


def test_without_explain_or_for_another_statistic_nothing_is_named():
    x = np.random.default_rng(10).normal(size=(300, 2))
    for result in (tu.u_test((x, x + 1), tu.MMD()), explain(x, x + 1, statistic=tu.HSIC())):
        assert (result.verdict, result.changed_columns, result.explanation) == ("rejected", [], "")
