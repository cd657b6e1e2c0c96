from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamtu as tu
from pipelines.studies.cases import concordance
from pipelines.studies.simulate import (
    autoregressive,
    cycle,
    day_effects,
    normal,
    pvalues,
    random_walk,
    rate,
    results,
    two_samples,
    with_slow_part,
)
from tests import definitions

FLIGHTS = pd.read_csv(files("streamtu") / "data/flights.csv.gz")


@pytest.mark.parametrize("kind", [autoregressive(0.9), random_walk], ids=["AR(0.9)", "random walk"])
@pytest.mark.parametrize(
    ("statistic", "columns"),
    [
        (tu.MMD(), 1),
        (tu.Energy(features=256), 4),
        (tu.HSIC(), 4),
        (tu.DistanceCovariance(features=32), 1),
        (tu.CircularAssociation(), 1),
        (tu.CustomStatistic(concordance, 2, 0), 1),
    ],
)
def test_unrelated_series_of_one_kind_keep_the_level(kind, statistic, columns):
    found = pvalues("series", 100, two_samples(kind, 1024, columns), statistic)
    assert np.sum(found <= 0.05) <= definitions.most_rejections(100, 0.05)


def test_the_units_follow_the_dependence_and_a_shift_is_still_found():
    ordered = list(results("units", 20, two_samples(autoregressive(0.9), 4096, 4, 0.8), tu.MMD()))
    independent = list(results("units", 20, two_samples(normal, 4096, 4), tu.MMD()))
    # 4,096 rows of AR(0.9) are worth n (1 − ρ) / (1 + ρ) = 216 rows, and their 128 runs about 90 independent ones.
    assert 60 < np.median([result.units for result in ordered]) < 110
    assert np.median([result.units for result in independent]) == 128
    assert {result.verdict for result in ordered} == {"rejected"}
    assert rate("none", 10, two_samples(autoregressive(0.9), 2048, 4), tu.MMD(), dependence="none") > 0.5


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (np.sort, "is sorted by column 'b'"),
        (lambda b: b + np.linspace(-2, 2, len(b)), "has a trend in column 'b'"),
        (lambda b: b + np.where(np.arange(len(b)) < len(b) / 2, -1, 1), "changes part-way through in column 'b'"),
    ],
)
def test_an_inconclusive_result_names_the_cause_the_columns_and_the_way_out(change, cause):
    rng = np.random.default_rng(0)
    x, y = (pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc")) for _ in "xy")
    x["b"], y["b"] = rng.permutation(change(x["b"].to_numpy())), change(y["b"].to_numpy())
    result = tu.u_test((x, y), tu.MMD())
    assert (result.verdict, result.unsteady_columns) == ("inconclusive", ("b",))
    assert f"Y {cause}" in result.reason and "shuffle=True" in result.reason


def test_wandering_samples_that_are_far_apart_are_rejected():
    assert rate("far", 5, two_samples(random_walk, 2000, 1, 500), tu.MMD()) == 1


def test_few_units_can_still_show_a_huge_change_at_a_tiny_alpha():
    found = list(results("huge", 5, two_samples(autoregressive(0.98), 4096, 2, 10), tu.MMD(), alpha=1e-6))
    assert {result.verdict for result in found} == {"rejected"}
    assert max(result.units for result in found) < 64  # n (1 − ρ) / (1 + ρ) is 41


@pytest.mark.parametrize(("rows", "runs"), [(500, 150), (1_100_000, 2)], ids=["in memory", "dealt"])
def test_shuffling_a_sorted_sample_keeps_the_level_and_finds_a_shift(rows, runs):
    def draw(shift):
        return lambda rng: (
            np.sort(normal(rng, rows, 1), axis=0).repeat(4, 1),
            normal(rng, rows, 1).repeat(4, 1) + shift,
        )

    found = list(results("shuffle", runs, draw(0), tu.MMD(), shuffle=True, method=tu.Full()))
    assert sum(result.verdict != "not rejected" for result in found) <= definitions.most_rejections(runs, 0.05) - (
        runs == 2
    )
    assert rate("shuffle", 2, draw(12 / rows**0.5), tu.MMD(), shuffle=True) == 1


@pytest.mark.parametrize("sort", [False, True])
def test_arrival_delay_depends_on_departure_delay_in_any_order(sort):
    flights = FLIGHTS.sort_values("dep_delay", kind="stable") if sort else FLIGHTS
    assert tu.u_test((flights[["dep_delay"]], flights[["arr_delay"]]), tu.HSIC()).verdict == "rejected"


@pytest.mark.parametrize("features", [None, 64])
def test_series_that_wander_together_step_by_step_are_related(features):
    x, y = two_samples(random_walk, 4000, 1)(np.random.default_rng(0))
    assert tu.u_test((x, x + y / 2), tu.HSIC(features=features)).verdict == "rejected"


def test_drawn_methods_give_no_verdict_on_ordered_rows():
    result = tu.u_test(two_samples(autoregressive(0.5), 2000, 2)(np.random.default_rng(0)), tu.MMD(), method=tu.Block())
    assert result.verdict == "inconclusive" and "TwoStage or Full" in result.reason


@pytest.mark.parametrize("rows", [12, 15, 30, 100])
@pytest.mark.parametrize("kind", [autoregressive(0.9), random_walk], ids=["AR(0.9)", "random walk"])
def test_short_series_keep_the_level(kind, rows):
    found = pvalues("short", 200, two_samples(kind, rows, 1), tu.MMD())
    assert np.sum(found <= 0.05) <= definitions.most_rejections(200, 0.05)


@pytest.mark.parametrize("phi, sensors", [(0.9, 10), (-0.9, 1)], ids=["interleaved sensors", "alternating"])
def test_drawn_methods_notice_dependence_at_other_lags_and_signs(phi, sensors):
    x, y = two_samples(autoregressive(phi), 800, sensors)(np.random.default_rng(0))
    assert tu.u_test((x.ravel(), y.ravel()), tu.MMD(), method=tu.Block()).verdict == "inconclusive"


def test_a_table_that_is_sorted_by_a_category_shows_its_relation():
    iris = pd.read_csv(Path(__file__).parents[1] / "data/iris.csv")
    result = tu.u_test((iris[["Species"]], iris.drop(columns="Species")), tu.DistanceCovariance())
    assert result.verdict == "rejected" and "sorted by column 'Species'" in result.notes[0]


@pytest.mark.parametrize(
    "kind", [with_slow_part, day_effects, cycle(24), cycle(288)], ids=["slow", "days", "24", "288"]
)
@pytest.mark.parametrize("statistic", [tu.MMD(), tu.HSIC()], ids=["MMD", "HSIC"])
def test_days_cycles_and_slow_parts_keep_the_level_of_the_full_test(kind, statistic):
    found = pvalues("kinds", 60, two_samples(kind, 1024, 2), statistic, method=tu.Full())
    assert np.sum(found <= 0.05) <= definitions.most_rejections(60, 0.05)


def test_sides_that_share_only_a_cycle_are_inconclusive():
    result = tu.u_test(two_samples(cycle(24), 4096, 1)(np.random.default_rng(0)), tu.HSIC())
    assert result.verdict == "inconclusive" and "shuffle=True" in result.reason


@pytest.mark.parametrize(("walks", "ones"), [(1, 1), (1, 600), (0, 600)], ids=["last row", "flag", "flag alone"])
def test_a_column_that_happens_to_rise_does_not_make_a_side_sorted(walks, ones):
    def noisy(rng):
        return random_walk(rng, 2000, 1) + 10 * normal(rng, 2000, 1)

    def draw(rng):
        return np.c_[random_walk(rng, 2000, walks), np.arange(2000) >= 2000 - ones], noisy(rng)

    assert np.sum(pvalues("flag", 30, draw, tu.HSIC()) <= 0.05) <= definitions.most_rejections(30, 0.05)


def test_only_the_sample_and_the_column_that_wander_are_blamed():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 5000, 4))
    y[:, 2] = autoregressive(0.9995)(rng, 5000, 1)[:, 0]
    result = tu.u_test((x, y), tu.MMD())
    assert (result.verdict, result.unsteady_columns) == ("inconclusive", (2,))
    assert result.reason.startswith("Y ") and "X" not in result.reason


def test_a_drift_too_slight_to_matter_is_not_inconclusive():
    x, y = np.random.default_rng(0).normal(size=(2, 1_000_000))
    result = tu.u_test((x, y + np.linspace(-0.02, 0.02, len(y))), tu.MMD(features=64))
    assert "long-run" in result.pvalues and result.verdict == "not rejected"


def test_columns_that_wander_do_not_hide_a_steady_one_that_moved():
    def draw(shift):
        return lambda rng: tuple(np.c_[normal(rng, 600, 1) + each, random_walk(rng, 600, 3)] for each in (0, shift))

    found = list(results("hidden", 10, draw(2), tu.MMD()))
    assert {result.verdict for result in found} == {"rejected"} and "levels" in {result.evidence for result in found}
    assert np.sum(pvalues("hidden", 60, draw(0), tu.MMD()) <= 0.05) <= definitions.most_rejections(60, 0.05)


def test_a_shared_cycle_is_seen_when_the_pilot_falls_at_one_phase_of_it():
    found = pvalues("phase", 20, two_samples(cycle(288), 30 * 288 + 64, 1), tu.HSIC(features=64), method=tu.Full())
    assert np.sum(found <= 0.05) <= definitions.most_rejections(20, 0.05)


def test_a_column_that_goes_missing_is_found_among_columns_that_wander():
    x, y = two_samples(random_walk, 3000, 12)(np.random.default_rng(0))
    y[:, 3] = np.nan
    assert tu.u_test((x, y), tu.MMD()).verdict == "rejected"


def test_a_relation_between_series_has_the_effect_that_its_rows_show():
    iris = pd.read_csv(Path(__file__).parents[1] / "data/iris.csv")
    data = iris[["Sepal.Length"]], iris[["Petal.Length"]]
    result = tu.u_test(data, tu.HSIC())
    assert result.verdict == "rejected"
    assert result.effect == pytest.approx(tu.u_test(data, tu.HSIC(), dependence="none").effect, rel=0.05)


def test_faint_correlation_in_the_product_of_two_series_keeps_the_level():
    found = pvalues("faint", 200, two_samples(autoregressive(0.5), 300, 4), tu.HSIC(), method=tu.Full())
    assert np.sum(found <= 0.05) <= definitions.most_rejections(200, 0.05)
