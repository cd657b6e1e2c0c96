import importlib
import pickle
import subprocess
import sys

import numpy as np
import pytest
import typer
import zarr
from filelock import FileLock
from typer.testing import CliRunner

import streamtu as tu
from streamtu.cli.ingest import ingest as ingest_command
from streamtu.cli.reading import parse_columns, parse_rows, parse_where
from tests.sources.helpers import cells_of, opened, table_of, values_of

ingesting = importlib.import_module("streamtu.analyses.ingest")
FIRST = {"v": [1.5, None], "town": ["a", "é"], "when": ["1970-01-02", "1970-01-03"], "late": [None, None]}
SECOND = {"Town": ["c"], "late": ["x"], "when": ["1970-01-04"], "V": [3]}
BOTH = {"v": [1.5, None, 3], "town": ["a", "é", "c"], "late": [None, None, "x"]}


@pytest.fixture
def store(tmp_path):
    tu.ingest(FIRST, tmp_path / "s.zarr")
    return tmp_path / "s.zarr"


def test_a_store_keeps_names_kinds_and_texts_through_an_append(store):
    result = tu.ingest(SECOND, store, append=True)
    assert (result.rows_added, result.rows) == (1, 3)
    with opened(store) as source:
        assert cells_of(pickle.loads(pickle.dumps(source))) == BOTH
        assert source.left_out == (("when", "a timestamp"),)
    assert table_of(tu.Sample(store, columns="when", where={"town": "c"})) == {"when": [3 * 86400]}
    array = zarr.open_array(store, mode="r")
    assert (array.attrs["committed_rows"], array.attrs["streamtu"]["format"]) == (3, 1)
    assert np.isnan(array.fill_value)
    assert array.compressors[0].checksum


def test_labels_do_not_travel_with_the_source(tmp_path):
    tu.ingest({"c": [f"text {i % 3000}" for i in range(6000)]}, tmp_path / "s")
    with opened(tmp_path / "s") as source:
        assert len(pickle.dumps(source)) < 5000
        assert len(source.labels(0, 0, 6000)) == 3000


def test_rows_arrive_in_order_across_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(ingesting, "CHUNK_BYTES", 64)
    monkeypatch.setattr("streamtu.sources.base.BATCH_BYTES", 16 * 9)
    values = np.random.default_rng(0).normal(size=(150, 2))
    values[8:20] = np.nan
    tu.ingest([values[:45], values[45:46]], tmp_path / "s", append=True)
    tu.ingest(values[46:], tmp_path / "s", append=True)
    np.testing.assert_array_equal(values_of(tmp_path / "s"), values)


@pytest.mark.parametrize(
    ("bad", "message"), [({"v": [1]}, "only one has 'town'"), (SECOND | {"V": ["x"]}, "number in .* but a category")]
)
def test_a_failed_append_adds_no_row_and_the_next_one_works(store, bad, message):
    before = table_of(store)
    with pytest.raises(tu.InputError, match=message):
        tu.ingest([SECOND, SECOND, bad], store, append=True)
    with opened(store) as source:
        assert cells_of(source) == before
        assert "not committed" in source.notes[0]
    tu.ingest(SECOND, store, append=True)
    assert table_of(store) == BOTH
    assert zarr.open_array(store, mode="r").shape == (3, 4)


def test_nothing_is_overwritten_unasked(store, tmp_path):
    (tmp_path / "notes").mkdir()
    (tmp_path / "notes" / "keep").touch()
    zarr.create_array(tmp_path / "foreign", data=np.ones((2, 4)))
    for data, target, options, message in [
        (SECOND, store, {}, "--append"),
        (SECOND, tmp_path / "notes", {"overwrite": True}, "not a Zarr store"),
        (SECOND, tmp_path / "foreign", {"append": True}, "not written by ingest"),
        (store, store, {"overwrite": True}, "an input"),
        (tmp_path / "absent.csv", store, {"overwrite": True}, "no such file"),
        (tmp_path / "absent.csv", tmp_path / "new", {}, "no such file"),
    ]:
        with pytest.raises(tu.InputError, match=message):
            tu.ingest(data, target, **options)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["foreign", "notes", "s.zarr"]
    assert len(values_of(store)) == 2
    tu.ingest({"w": [7]}, store, overwrite=True)
    assert table_of(store) == {"w": [7]}


def test_one_appender_at_a_time(store):
    with FileLock(store / ingesting.LOCK_FILE), pytest.raises(tu.InputError, match="another ingest"):
        tu.ingest(SECOND, store, append=True)


def test_a_lost_chunk_is_damage(store):
    (store / "c" / "0" / "0").unlink()
    for use in (lambda: values_of(store), lambda: tu.ingest(SECOND, store, append=True)):
        with pytest.raises(tu.InputError, match="is missing"):
            use()


def test_a_newer_format_is_refused(store):
    zarr.open_array(store).attrs["streamtu"] = {"format": 2}
    with pytest.raises(tu.InputError, match="upgrade"):
        values_of(store)


def test_the_command_takes_reading_options(tmp_path):
    (tmp_path / "t.tsv").write_text("1,5\t7\nerr\t8\n")
    app = typer.Typer()
    app.command()(ingest_command)
    options = ["--separator", "tab", "--no-header", "--skip-rows", "0", "--missing", "err", "--categories", "1"]
    result = CliRunner().invoke(app, [str(tmp_path / "t.tsv"), str(tmp_path / "s"), *options], catch_exceptions=False)
    assert "Wrote 2 rows" in result.output
    assert table_of(tmp_path / "s") == {0: [1.5, None], 1: ["7", "8"]}


def test_the_command_line_parsers():
    assert parse_columns('a, "b,c",2') == ["a", "b,c", "2"]
    assert parse_where(["month=6,7", "sex="]) == {"month": ["6", "7"], "sex": [None]}
    assert (parse_rows("0:500"), parse_rows("-5:")) == (slice(0, 500), slice(-5, None))
    for parse, text in [(parse_rows, "5"), (parse_where, ["month!=7"]), (parse_where, ["month"]), (parse_columns, ",")]:
        with pytest.raises(tu.InputError):
            parse(text)


def test_the_command_loads_no_heavy_library():
    script = "import sys, streamtu.cli.ingest; assert not {'numpy', 'zarr', 'pyarrow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
