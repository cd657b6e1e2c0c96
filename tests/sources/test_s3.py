"""Against moto's S3 server, on loopback."""

import traceback

import aiohttp
import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from deltalake import write_deltalake
from distributed import Client

import streamtu as tu
from pipelines.cluster import servers
from tests.sources.helpers import DAY_ROWS, table_of, two_days, values_of

X, Y = np.random.default_rng(0).integers(0, 50, size=(2, 270_000, 16), dtype="u1")  # too large to be read at once


@pytest.fixture(scope="module", autouse=True)
def only_the_endpoint():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


def upload(folder, options):
    filesystem = fsspec.filesystem("s3", **options)
    filesystem.makedirs("data", exist_ok=True)
    filesystem.pipe({f"data/{p.relative_to(folder)}": p.read_bytes() for p in folder.rglob("*") if p.is_file()})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    zarr.create_array(folder / "x.zarr", data=X, chunks=(30_000, 16))
    zarr.create_array(folder / "old.zarr", data=Y, chunks=(90_000, 8), zarr_format=2)
    zarr.create_array(folder / "sharded", data=Y, chunks=(30_000, 16), shards=(90_000, 16))
    zarr.create_array(folder / "holed.zarr", data=X, chunks=(30_000, 16))
    (folder / "holed.zarr" / "c" / "4" / "0").unlink()
    (folder / "parts").mkdir()
    for part in range(2):
        table = pa.table({f"c{column}": Y[part::2, column] for column in range(16)})
        pq.write_table(table, folder / "parts" / f"{part}.parquet", row_group_size=50_000)
    return folder


@pytest.fixture(scope="module")
def options(folder):
    with servers.s3_server() as (options, _):
        upload(folder, options)
        yield options


def on_s3(options, *names):
    return tuple(tu.Sample(f"s3://data/{name}", storage_options=options) for name in names)


def bits(data, **options):
    result = tu.u_test(data, tu.MMD(), engine=tu.Engine(**options))
    return result.pvalue, result.estimate, result.block_estimates.tolist()


@pytest.mark.parametrize("name", ["old.zarr", "sharded", "parts"])
def test_the_result_is_the_local_one(folder, options, name):
    assert bits(on_s3(options, "x.zarr", name)) == bits((folder / "x.zarr", folder / name))


def test_workers_read_from_s3_and_threads_reuse_their_checkpoint(folder, options, tmp_path):
    pair, expected = on_s3(options, "x.zarr", "parts"), bits((folder / "x.zarr", folder / "parts"))
    with servers.scheduler() as (address, _), servers.worker(address, tmp_path), Client(address) as client:
        client.wait_for_workers(1, timeout=120)
        assert bits(pair, checkpoint=tmp_path / "saved") == expected
    assert bits(pair, checkpoint=tmp_path / "saved") == expected


@pytest.mark.parametrize(("name", "message"), [("absent.zarr", "s3://data/absent.zarr"), ("holed.zarr", "30,000 of")])
def test_what_is_not_there_is_an_error(options, name, message):
    with pytest.raises(tu.InputError, match=message):
        bits(on_s3(options, "x.zarr", name))


@pytest.mark.parametrize("name", ["x.zarr", "parts"])
def test_a_server_that_stops_is_an_error_that_shows_no_credential(folder, name, monkeypatch):
    monkeypatch.setattr("s3fs.S3FileSystem.retries", 1)
    with servers.s3_server() as (options, process):
        upload(folder, options)

        def score(rows):
            if len(rows) > 1024:  # not the pilot
                process.kill()
                process.wait()
            return -rows

        (sample,) = on_s3(options | {"config_kwargs": {"retries": {"total_max_attempts": 1}}}, name)
        with pytest.raises(tu.InputError, match=f"cannot read .*s3://data/{name}") as failure:
            tu.u_test(sample, tu.KSD(score), engine=tu.Engine("threads", workers=2))
    assert "dummy" not in "".join(traceback.format_exception(failure.value))


@pytest.mark.parametrize("by_handle", [False, True])
def test_rows_appended_since_the_last_call_are_read(options, tmp_path, by_handle):
    name = f"growing-{by_handle}.zarr"
    # With one axis, new chunks arrive in a folder that has been listed before.
    local = zarr.create_array(tmp_path / name, shape=(0,), chunks=(10,), dtype="f8", fill_value=np.nan)
    for rows in (20, 40):
        local.append(np.ones(20))
        upload(tmp_path, options)
        handle = zarr.open_array(f"s3://data/{name}", mode="r", storage_options=options)
        assert values_of(handle if by_handle else on_s3(options, name)[0]).sum() == rows


def test_two_days_of_five_hundred_cost_less_than_twice_their_bytes(options, tmp_path, monkeypatch):
    pair, size = two_days(tmp_path / "lake", "day", "s3://data/lake", storage_options=options)
    upload(tmp_path, options)
    received, feed = [], aiohttp.client_proto.ResponseHandler.data_received
    monkeypatch.setattr(
        aiohttp.client_proto.ResponseHandler, "data_received", lambda *a: received.append(len(a[1])) or feed(*a)
    )
    assert tu.u_test(pair, tu.MMD()).inputs[1].rows == DAY_ROWS
    assert size * 0.9 < sum(received) < 2 * size


def test_patterns_and_delta_tables(options, tmp_path):
    write_deltalake(tmp_path / "delta", pa.table({"v": [1.5, 2.5], "k": ["a b", "c"]}), partition_by="k")
    (tmp_path / "logs").mkdir()
    for name, text in [("1.jsonl", '{"v": 1}'), ("2.jsonl", '{"v": 2}'), ("3.csv", "v\n3\n")]:
        (tmp_path / "logs" / name).write_text(text)
    upload(tmp_path, options)
    delta, logs, tables = on_s3(
        options | {"client_kwargs": {"region_name": "us-east-1"}}, "delta", "logs/*.jsonl", "logs/*.csv"
    )
    assert table_of(delta) == {"v": [1.5, 2.5], "k": ["a b", "c"]}
    assert (table_of(logs), table_of(tables)) == ({"v": [1, 2]}, {"v": [3]})
