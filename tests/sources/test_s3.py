"""Against moto's S3 server, on loopback."""

import traceback

import fsspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from distributed import Client

import streamtu as tu
from pipelines.cluster import servers

X, Y = np.random.default_rng(0).integers(0, 50, size=(2, 270_000, 16), dtype="u1")  # too large to be read at once


@pytest.fixture(scope="module", autouse=True)
def only_the_endpoint():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


def upload(folder, options):
    filesystem = fsspec.filesystem("s3", **options)
    filesystem.mkdir("data")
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
