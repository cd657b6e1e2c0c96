import pickle
import subprocess
import sys

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from streamtu import InputError, Sample
from streamtu.sources import base
from tests.sources.helpers import opened, table_of, values_of

CUBE = np.arange(120).reshape(20, 3, 2) % 17
ROWS = CUBE.reshape(20, 6)


@pytest.mark.parametrize(
    ("stored", "read"), [("f4", "f4"), (">f8", "f8"), ("f2", "f4"), ("g", "f8"), (">i2", "i2"), ("u8", "u8")]
)
@pytest.mark.parametrize("order", "CF")
def test_every_real_dtype_in_memory_and_in_a_file(tmp_path, monkeypatch, stored, read, order):
    monkeypatch.setattr(base, "BATCH_BYTES", 100)
    values = CUBE.astype(stored, order)
    np.save(tmp_path / "a.npy", values)
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    for sample in (values, tmp_path / "a.npy", mapped, mapped[:], da.from_array(values, (7, 2, 1)) * 1):
        with opened(sample) as source:
            batches = list(pickle.loads(pickle.dumps(source.portable(3, 18))).batches(3, 18))
        assert {batch.dtype for batch in batches} == {np.dtype(read)}
        np.testing.assert_array_equal(np.concatenate(batches), ROWS[3:18])


@pytest.mark.parametrize(
    ("sample", "rows"),
    [
        ([1, 2], [[1], [2]]),
        ([[1.5, None], [2, 3]], [[1.5, np.nan], [2, 3]]),
        (np.array([True, False]), [[1], [0]]),
        (np.ma.masked_equal([1, 2], 2), [[1], [np.nan]]),
        (da.ma.masked_equal(da.arange(3, chunks=2), 1), [[0], [np.nan], [2]]),
        (da.arange(9, chunks=2)[da.arange(9, chunks=2) > 6], [[7], [8]]),
        (xr.DataArray(CUBE), ROWS),
        (xr.DataArray(CUBE).chunk(3), ROWS),
        (pd.Series(range(20), name="id"), np.arange(20)[:, None]),
        (np.arange(20), np.arange(20)[:, None]),
        (np.empty((0, 2)), np.empty((0, 2))),
    ],
)
def test_plain_arrays_keep_every_column(sample, rows):
    np.testing.assert_array_equal(values_of(sample), rows)


def test_text_and_records():
    assert table_of([[1, "a"], [2.5, "b"]]) == {0: [1, 2.5], 1: ["a", "b"]}
    assert table_of(np.array([(1.5, b"x")], [("v", ">f8"), ("w", "S1")])) == {"v": [1.5], "w": ["x"]}


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (np.ones(3, complex), "not real numbers"),
        (np.array(["NaT"], "M8[s]"), "not real numbers"),
        (3.0, "single value"),
        (None, "NoneType"),
        ([[1, 2], [3]], "differ in length"),
        (np.empty((4, 0)), "no columns"),
        (Sample(ROWS, rows=(5, 21)), "has 20 rows"),
        (Sample(ROWS, rows=(5, 5)), "not a range"),
        (Sample(ROWS, columns=[6]), "no column 6"),
        (Sample(ROWS, columns=[1, 1]), "twice"),
        (Sample(ROWS, decimal=","), "only to CSV"),
    ],
)
def test_what_cannot_be_rows_is_refused(sample, message):
    with pytest.raises(InputError, match=message):
        values_of(sample)


@pytest.mark.parametrize(
    "options", [{"rows": slice(0, 9, 2)}, {"rows": 5}, {"where": "a=1"}, {"separator": ";;"}, {"columns": []}]
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Sample("a.csv", **options)


def test_a_npy_file_that_is_cut_short_or_pickled_is_refused(tmp_path):
    np.save(tmp_path / "a.npy", ROWS)
    (tmp_path / "a.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-8])
    np.save(tmp_path / "b.npy", ROWS.astype(object))
    for name in ("a.npy", "b.npy"):
        with pytest.raises(InputError, match=name):
            values_of(tmp_path / name)


@pytest.mark.parametrize("rows", [(4, 15), range(4, 15), slice(4, -5)])
def test_rows_and_columns(rows):
    with opened(Sample(da.from_array(ROWS, (6, 6)), rows=rows, columns=[4, 0])) as source:
        assert [column.name for column in source.columns] == [4, 0]
        assert [source.align(row) for row in (0, 1, 2, 9)] == [0, 0, 2, 8]
        np.testing.assert_array_equal(source.stretches([(0, 1), (3, 5)]), ROWS[[4, 7, 8]][:, [4, 0]])


SCRIPT = """
import resource, sys
import numpy as np
from streamtu.sources.opening import open_samples
with open_samples([np.ones((9, 2)), sys.argv[1]], matched=True) as (_, large):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert sum(batch.max() for batch in large.batches(0, large.rows)) == 0
assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 64 << 10
assert not {"zarr", "pyarrow", "pandas", "dask"} & set(sys.modules)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in kilobytes only on Linux")
def test_arrays_need_no_heavy_import_and_a_large_file_stays_out_of_memory(tmp_path):
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", "f8", (1 << 25, 2))  # sparse, 512 MB
    subprocess.run([sys.executable, "-c", SCRIPT, tmp_path / "a.npy"], check=True)


def test_a_reduction_in_a_dask_graph_is_computed_once():
    calls = []
    x = da.from_array(np.arange(1200.0).reshape(600, 2), (10, 2)).map_blocks(lambda b: calls.append(1) or b, dtype="f8")
    centred = x - x.mean(0)
    scaled = centred / centred.std(0)
    expected = scaled.compute()
    for sample in (scaled, xr.Dataset({"v": (("i", "j"), scaled)})):
        calls.clear()
        with opened(sample) as source:
            rows = [source.read(start, start + source.rows // 60) for start in range(0, source.rows, source.rows // 60)]
        np.testing.assert_allclose(np.concatenate(rows).ravel(), expected.ravel(), rtol=1e-12)
        assert len(calls) <= 4 * 60  # afresh for each block, it would be 3,600


def test_big_endian_columns_of_pandas():
    assert table_of(pd.DataFrame({"v": np.array([1.5, 2], ">f8"), "n": np.array([3, 3], ">i4")})) == {
        "v": [1.5, 2],
        "n": [3, 3],
    }
