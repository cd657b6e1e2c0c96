"""Tables with many rows for each user."""

import json

import numpy as np
import pandas as pd
import pytest

import streamtu as tu
from pipelines.studies.cases import concordance
from pipelines.studies.simulate import interleaved_groups, pvalues
from streamtu.cli.main import main
from tests import definitions


def tables(seed=0, rows=3000, key="user"):
    return [
        pd.DataFrame(each, columns=[key, "a", "b"]).astype({key: int})
        for each in interleaved_groups(rows, 2)(np.random.default_rng(seed))
    ]


@pytest.mark.parametrize("features", [None, 64])
@pytest.mark.parametrize("kind", [tu.MMD, tu.HSIC])
def test_interleaved_groups_keep_the_level_only_with_group(kind, features):
    draw, statistic = interleaved_groups(1200, 2, related_sides=kind is tu.HSIC), kind(features=features)
    found = pvalues("groups", 60, draw, statistic, group=0, method=tu.Full())
    assert np.sum(found <= 0.05) <= definitions.most_rejections(60, 0.05)
    unaware = pvalues("groups", 10, lambda rng: tuple(each[:, -2:] for each in draw(rng)), statistic, method=tu.Full())
    assert np.mean(unaware <= 0.05) > 0.5


@pytest.mark.parametrize("features", [None, 256])
def test_a_shift_is_found_and_the_key_is_not_tested(features):
    x, y = tables()
    result = tu.u_test((x, y.assign(a=y.a + 1.5)), tu.MMD(features=features), group="user")
    assert (result.verdict, result.group, result.inputs[0].columns) == ("rejected", "user", ("a", "b"))


def test_users_in_both_samples_are_compared_with_themselves():
    """The shift is a third of the standard error that other users would give."""
    rng = np.random.default_rng(0)
    users, levels = np.tile(np.arange(100), 200), rng.normal(size=100)
    x, y = ({"user": users, "a": levels[users] + 0.1 * rng.normal(size=20_000) + shift} for shift in (0, 0.05))
    assert tu.u_test((x, y), tu.MMD(), group="user").verdict == "rejected"


@pytest.mark.parametrize("features", [None, 256])
def test_neither_the_order_of_the_rows_nor_the_type_of_the_key_matters(features):
    x, y = tables()
    statistic = tu.MMD(2.0, scale=False, features=features)
    mixed = [each.sample(frac=1, random_state=0).astype({"user": float}) for each in (x, y)]
    first, second = (tu.u_test(tuple(data), statistic, group="user") for data in ((x, y), mixed))
    assert second.estimate == pytest.approx(first.estimate, rel=1e-4)


def test_the_estimate_leaves_out_pairs_within_a_unit():
    """Each of these users has a unit to itself, and 5 rows in both samples, so this is a U-statistic of users."""
    x, y = np.random.default_rng(0).normal(size=(2, 8, 5))
    users = np.repeat(np.arange(8), 5)
    data = {"user": users, "a": x.ravel()}, {"user": users, "a": y.ravel()}
    result = tu.u_test(data, tu.MMD(1, scale=False), group="user")

    def kernel(first, second):
        return np.exp(-(np.subtract.outer(first, second) ** 2) / 2).mean((1, 3))

    h = kernel(x, x) + kernel(y, y) - kernel(x, y) - kernel(y, x)
    assert (result.units, result.estimate) == (8, pytest.approx(h[~np.eye(8, dtype=bool)].mean()))


@pytest.mark.parametrize(
    "statistic", [tu.KSD(np.negative), tu.CircularAssociation(), tu.CustomStatistic(concordance, 2, 0)], ids=type
)
def test_statistics_of_one_sample_take_groups(statistic):
    def draw(rng):
        users = rng.integers(40, size=600)
        return np.c_[users, np.sqrt(0.5) * (rng.normal(size=(40, 2))[users] + rng.normal(size=(600, 2)))]

    assert np.sum(pvalues("one", 30, draw, statistic, group=0) <= 0.05) <= definitions.most_rejections(30, 0.05)


def test_a_few_groups_are_inconclusive_and_fewer_are_refused():
    found = [
        tu.u_test(tuple(each.assign(user=each.user % 5) for each in tables(seed)), tu.MMD(), group="user")
        for seed in range(20)
    ]
    unsure = [result for result in found if result.verdict != "rejected"]
    assert 20 - len(unsure) <= definitions.most_rejections(20, 0.05)
    assert all(result.verdict == "inconclusive" and "5 groups" in result.reason for result in unsure)
    x, y = tables()
    with pytest.raises(tu.InputError, match="only 2 groups"):
        tu.u_test((x.assign(user=x.user % 2), y.assign(user=y.user % 2)), tu.MMD(), group="user")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group": "nobody"}, "no column 'nobody'"),
        ({"group": ["user", "a"]}, "one column"),
        ({"group": "user", "shuffle": True}, "give one"),
        ({"group": "user", "method": tu.Block()}, "cannot take group="),
    ],
)
def test_what_cannot_be_grouped_is_refused(options, message):
    with pytest.raises(tu.InputError, match=message):
        tu.u_test(tuple(tables()), tu.MMD(), **options)


@pytest.mark.parametrize("key", ["user", "who"])
def test_a_column_that_looks_like_a_key_is_pointed_out(key):
    x, y = tables(key=key)
    y[key] -= y[key].min()  # the same numbers, for other people
    assert f"group={key!r}" in tu.u_test((x, y), tu.MMD()).notes[0]


def test_an_ordinary_category_is_not_taken_for_a_key():
    rng = np.random.default_rng(0)
    kinds, levels = rng.integers(40, size=(2, 3000)), rng.normal(size=40)
    x, y = ({"kind": each.astype(str), "a": levels[each] + rng.normal(size=3000)} for each in kinds)
    assert tu.u_test((x, y), tu.MMD()).notes == ()


def test_the_command_groups_files_by_a_text_key_as_python_does(tmp_path, capsys):
    x, y = (each.assign(user="u" + each.user.astype(str)) for each in tables(rows=30_000))
    x.to_parquet(tmp_path / "x.parquet", row_group_size=7000)
    y.to_csv(tmp_path / "y.csv", index=False)
    main(["test", "mmd", str(tmp_path / "x.parquet"), str(tmp_path / "y.csv"), "--group", "user", "--json"])
    result = json.loads(capsys.readouterr().out)
    assert result["route"] == "features"
    assert result["pvalue"] == pytest.approx(tu.u_test((x, y), tu.MMD(), group="user").pvalue)


@pytest.mark.parametrize("sizes", [[100] * 3, [500] + [5] * 100], ids=["three users", "one giant"])
def test_few_or_uneven_groups_in_one_sample_keep_the_level(sizes):
    def draw(rng):
        users = np.repeat(np.arange(len(sizes)), sizes), 200 + np.repeat(np.arange(100), 10)
        levels = rng.normal(size=300)
        return tuple(np.c_[each, levels[each] + rng.normal(size=len(each))] for each in users)

    found = pvalues("uneven", 100, draw, tu.MMD(), group=0, method=tu.Full())
    assert np.sum(found <= 0.05) <= definitions.most_rejections(100, 0.05)


def test_centring_on_the_means_of_few_groups_adds_nothing_to_a_relation():
    draw = interleaved_groups(300, 4, related_sides=True)
    estimates = [tu.u_test(draw(np.random.default_rng(seed)), tu.HSIC(), group=0).estimate for seed in range(100)]
    assert np.mean(estimates) < 3 * np.std(estimates) / 10
