"""Against real `dask scheduler` and `dask worker` processes."""

import json
import os
import signal
import threading
from importlib import import_module

import cloudpickle
import dask
import dask.array
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from distributed import Client, get_task_stream

import streamtu as tu
from pipelines.cluster import servers
from streamtu.cli.main import main
from streamtu.engine import cluster
from tests.engine.helpers import numbered_store
from tests.sources.helpers import table_of

X, Y = np.random.default_rng(0).normal(size=(2, 300_000, 16))
THREADS = tu.Engine("threads", workers=2)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workers")
    with (
        servers.scheduler() as (address, _),
        servers.worker(address, folder),
        servers.worker(address, folder, threads=2),
        Client(address, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=120)
        yield client


@pytest.mark.parametrize(
    ("data", "statistic", "options"),
    [
        ((X[:90_000], Y[:50_000] + 0.1), tu.MMD(), {"explain": True}),
        ((X[:3000], Y[:2000]), tu.MMD(features=None), {}),
        ((X, Y), tu.Energy(), {"shuffle": True}),
        ((X[:90_000], Y[:90_000]), tu.MMD(paired=True), {"method": tu.Block()}),
        ((X[:30_000, :2], Y[:30_000, :3]), tu.HSIC(), {}),
        ((X[:2000, :2], Y[:2000, :3]), tu.DistanceCovariance(features=None), {"method": tu.Full()}),
        (X[:, :2] % 1, tu.CircularAssociation(), {}),
        (X[:50_000, :2], tu.KSD(lambda rows: -rows), {}),
        (X[:3000, :2], tu.CustomStatistic(lambda a, b: (a * b).sum(1), 2, 1), {}),
        (X[:30_000, :1], tu.CustomStatistic(lambda a, b: (a * b)[:, 0], 2, 1, route="windows"), {}),
    ],
)
def test_workers_give_the_bits_of_threads(client, data, statistic, options):
    there, here = (tu.u_test(data, statistic, engine=engine, **options) for engine in (tu.Engine(client), THREADS))
    assert there.to_dict() == here.to_dict()


def test_workers_read_stored_rows_themselves_and_all_of_them_work(client, tmp_path):
    zarr.create_array(tmp_path / "x", data=X, chunks=(10_000, 16))
    (tmp_path / "y").mkdir()
    for part in range(3):
        table = pa.table({f"c{column}": Y[part::3, column] for column in range(16)})
        pq.write_table(table, tmp_path / "y" / f"{part}.parquet", row_group_size=20_000)
    pair, method = (tmp_path / "x", tmp_path / "y"), tu.TwoStage(blocks=4)
    with get_task_stream(client) as stream, pytest.MonkeyPatch.context() as patch:
        sizes, pack = [], cluster.Parcel.of
        patch.setattr(cluster.Parcel, "of", lambda value: sizes.append(len(pack(value).data)) or pack(value))
        result = tu.u_test(pair, tu.MMD(), method=method, engine=tu.Engine(client))
    assert result.to_dict() == tu.u_test(pair, tu.MMD(), method=method, engine=THREADS).to_dict()
    assert 0 < sum(sizes) < X.nbytes / 100
    assert len({task["worker"] for task in stream.data if "summarise" in task["key"][0]}) == 2
    servers.wait_until(lambda: not client.who_has())


def test_dask_arrays_whether_lazy_or_persisted(client):
    lazy = dask.array.random.default_rng(0).normal(size=X.shape, chunks=(40_000, 8))
    expected = tu.u_statistic((lazy, lazy + 1), tu.MMD(), engine=THREADS)
    assert tu.u_statistic((lazy, client.persist(lazy + 1)), tu.MMD(), engine=tu.Engine(client)) == expected


def test_an_address_and_the_active_client(client, tmp_path, capsys):
    pair, address = (X[:50_000], Y[:50_000]), client.scheduler.address
    with Client(address):
        assert tu.plan(pair, tu.MMD()).workers == 3
        assert tu.plan(pair, tu.MMD(), engine=tu.Engine("sync")).workers == 1
    for name, values in zip("xy", pair, strict=True):
        np.save(tmp_path / name, values)
    assert main(["test", "mmd", f"{tmp_path}/x.npy", f"{tmp_path}/y.npy", "--scheduler", address, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["statistic"] == tu.u_test(pair, tu.MMD(), engine=THREADS).statistic


def test_ingest(client, tmp_path, monkeypatch):
    monkeypatch.setattr(import_module("streamtu.analyses.ingest"), "CHUNK_BYTES", 1024)
    table = {"v": X[:3000, 0].tolist(), "town": ["a", None, "b"] * 1000}
    pq.write_table(pa.table(table), tmp_path / "t.parquet", row_group_size=100)
    for _ in range(2):
        tu.ingest(tmp_path / "t.parquet", tmp_path / "s", append=True, engine=tu.Engine(client))
    assert table_of(tmp_path / "s") == {name: 2 * cells for name, cells in table.items()}
    with pytest.raises(tu.InputError, match="no checkpoint"):
        tu.ingest(table, tmp_path / "t", engine=tu.Engine(checkpoint=tmp_path / "saved"))


def test_a_function_that_cannot_travel_is_an_error_and_not_a_hang(client, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def first(a): return a[:, 0]")
    monkeypatch.syspath_prepend(tmp_path)
    module, lock, engine = import_module("only_here"), threading.Lock(), tu.Engine(client)
    with pytest.raises(tu.InputError, match="cannot be sent"):
        tu.u_statistic(X[:99], tu.CustomStatistic(lambda a: a[:, int(lock.locked())], 1, 0), engine=engine)
    with pytest.raises(tu.InputError, match=r"No module named 'only_here'.*register_pickle_by_value"):
        tu.u_statistic(X[:99], tu.CustomStatistic(module.first, 1, 0), engine=engine)
    cloudpickle.register_pickle_by_value(module)
    assert tu.u_statistic([1, 2, 6], tu.CustomStatistic(module.first, 1, 0), engine=engine) == 3


def test_bad_input_in_a_task_reaches_the_caller(client):
    values = np.where(np.arange(50_000) == 12_345, np.nan, X[:50_000, 0])
    with pytest.raises(tu.InputError, match="a missing value in row 12,345"):
        tu.u_test(values, tu.KSD(np.negative), engine=tu.Engine(client))


def test_workers_that_are_unfit_are_refused(client, tmp_path, monkeypatch):
    large = zarr.create_array(tmp_path / "x", shape=(10**8, 16), chunks=(4 * 10**6, 16), dtype="f8")
    with pytest.raises(tu.InputError, match=r"worker of 2 threads, but its limit is 2 GB.* at most 1 thread"):
        tu.u_test((large, large), tu.MMD(), engine=tu.Engine(client))
    monkeypatch.setattr(cluster, "VERSION", "0.0")
    with pytest.raises(tu.InputError, match=r"the client has 0\.0"):
        tu.u_test((X[:99], Y[:99]), tu.MMD(), engine=tu.Engine(client))


def killing(flag, victim=None):
    """A score that kills a process, by default its own, the first time that it sees row 200,000."""

    def score(rows):
        if len(rows) > 1024 and rows[0, 0] <= 200_000 <= rows[-1, 0] and not os.path.exists(flag):
            os.mkdir(flag)
            os.kill(victim or os.getpid(), signal.SIGKILL)
        return -rows

    return tu.KSD(score)


def test_killed_workers_change_nothing_and_with_none_left_the_job_can_be_resumed(tmp_path):
    store = numbered_store(tmp_path / "x")
    expected = tu.u_test(store, tu.KSD(np.negative), engine=THREADS).block_estimates.tolist()
    with (
        servers.scheduler() as (address, _),
        servers.worker(address, tmp_path),
        servers.worker(address, tmp_path),
        Client(address, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=120)
        assert tu.u_test(store, killing(tmp_path / "a"), engine=tu.Engine(client)).block_estimates.tolist() == expected
        assert len(client.nthreads()) == 1
        last, saved = killing(tmp_path / "b"), tmp_path / "saved"
        impatient = dask.config.set({"distributed.scheduler.no-workers-timeout": "1s"})
        with impatient, pytest.raises(tu.InputError, match="no workers for 1 s"):
            tu.u_test(store, last, engine=tu.Engine(client, workers=1, checkpoint=saved))
    assert list(saved.glob("test/*.npz"))
    assert tu.u_test(store, last, engine=tu.Engine("sync", checkpoint=saved)).block_estimates.tolist() == expected


def test_a_scheduler_that_dies_or_is_not_there_is_an_error(tmp_path):
    store, key = numbered_store(tmp_path / "x"), "distributed.comm.timeouts.connect"
    with servers.scheduler() as (address, process), servers.worker(address, tmp_path):
        with dask.config.set({key: "5s"}), pytest.raises(tu.InputError, match="lost the Dask scheduler"):
            tu.u_test(store, killing(tmp_path / "a", process.pid), engine=tu.Engine(address))
        with dask.config.set({key: "0.2s"}), pytest.raises(tu.InputError, match="cannot reach a Dask scheduler"):
            tu.u_test(store, tu.KSD(np.negative), engine=tu.Engine(address))
