"""What xarray holds, and what it stores by the CF conventions."""

import numpy as np
import pytest
import xarray as xr
import zarr

from streamtu import InputError, Sample
from tests.sources.helpers import matched, table_of, values_of

VALUES = np.random.default_rng(0).normal(size=(12, 3))


def stored(path, values, **attributes):
    zarr.create_array(path, data=np.asarray(values), attributes=attributes)
    return path


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("units", ["seconds", "minutes", "hours"])
def test_durations_are_seconds_whatever_they_were_stored_in(tmp_path, units, zarr_format):
    data = xr.Dataset({"wait": ("i", np.array([3600, "NaT", 7200], "m8[s]").astype("m8[ns]"))})
    data.to_zarr(tmp_path, encoding={"wait": {"units": units}}, zarr_format=zarr_format, consolidated=False)
    assert table_of(tmp_path) == table_of(data) == {"wait": [3600, None, 7200]}
    assert table_of(tmp_path / "wait") == {0: [3600, None, 7200]}


@pytest.mark.parametrize(
    ("units", "calendar", "origin"),
    [
        ("days since 2001-01-01", "standard", "2001-01-01"),
        ("days since 2020-01-01 00:00:00 UTC", "Gregorian", "2020-01-01"),
        ("days since 1800-1-1 00:00:0.0", "gregorian", "1800-01-01"),
    ],
)
def test_a_time_keeps_its_origin(tmp_path, units, calendar, origin):
    expected = np.datetime64(origin, "s").astype(float) + 86400 * np.array([[0.5], [2]])
    np.testing.assert_array_equal(values_of(stored(tmp_path / "t", [0.5, 2], units=units, calendar=calendar)), expected)


def test_a_calendar_without_real_days_is_an_error_only_where_it_is_used(tmp_path):
    zarr.create_group(tmp_path)
    stored(tmp_path / "t", [1, 2], units="days since 2001-01-01", calendar="360_day")
    stored(tmp_path / "v", [3, 4])
    assert table_of(tmp_path) == {"v": [3, 4]}
    for sample in (tmp_path / "t", Sample(tmp_path, columns="t")):
        with pytest.raises(InputError, match="calendar"):
            values_of(sample)


@pytest.mark.parametrize(
    ("dtype", "unsigned", "value"), [("u1", "false", -7), ("i1", "true", 249), ("i1", "false", -7)]
)
def test_a_sign_that_the_attributes_give(tmp_path, dtype, unsigned, value):
    assert values_of(stored(tmp_path / "a", np.array([249], "u1").view(dtype), _Unsigned=unsigned)) == value


@pytest.mark.parametrize("name", ["depth_bnds", "edges"])
def test_bounds_are_not_data(tmp_path, name):
    depth = ("depth", np.arange(12.0), {"bounds": name} if name == "edges" else {})
    data = xr.Dataset({"v": ("depth", VALUES[:, 0]), name: (("depth", "side"), VALUES[:, 1:])}, {"depth": depth})
    data.to_zarr(tmp_path, consolidated=False)
    assert table_of(data) == table_of(tmp_path) == {"v": VALUES[:, 0].tolist()}


def test_a_variable_that_a_broken_append_left_short_is_an_error(tmp_path):
    xr.Dataset({name: ("i", VALUES[:, 0]) for name in "abc"}).to_zarr(tmp_path, consolidated=False)
    for name in "ab":
        zarr.open_array(tmp_path / name).append(VALUES[:, 1])
    with pytest.raises(InputError, match=r"'a' and 'c'.*\(24 and 12\).*append"):
        table_of(tmp_path)
    zarr.open_group(tmp_path).attrs["committed_rows"] = 12
    assert values_of(tmp_path).shape == (12, 3)


@pytest.mark.parametrize("labels", [["u", "v", "w"], [10.0, 20.0, 30.0]])
def test_labelled_columns_match_by_label(labels):
    x = xr.DataArray(VALUES, coords={"column": labels}, dims=("row", "column"))
    for y in (x[:, [2, 0, 1]], x[:, ::-1].T, Sample(x[:, ::-1].chunk(5))):
        first, second = matched(x, y)
        assert first == second


def test_other_labels_are_other_columns():
    x = xr.DataArray(VALUES, coords={"column": ["u", "v", "w"]}, dims=("row", "column"))
    with pytest.raises(InputError, match="only X has 'u'; only Y has 'z'"):
        matched(x, x.assign_coords(column=["v", "w", "z"]))


def test_an_array_that_is_not_loaded_is_read_in_slices(tmp_path, monkeypatch):
    monkeypatch.setattr("streamtu.sources.base.BATCH_BYTES", 100)
    xr.Dataset({"v": (("i", "j"), VALUES)}).to_zarr(tmp_path, encoding={"v": {"chunks": (4, 3)}}, consolidated=False)
    lazy = xr.open_zarr(tmp_path, chunks=None, consolidated=False)["v"]
    (tmp_path / "v" / "c" / "2" / "0").write_bytes(b"damaged")
    np.testing.assert_array_equal(values_of(Sample(lazy, rows=(1, 8))), VALUES[1:8])
