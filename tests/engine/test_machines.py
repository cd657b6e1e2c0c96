"""Containers, batch systems, terminals and caches, as jobs meet them."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
import zarr

import streamtu as tu
from streamtu.cli.output import say
from streamtu.engine import memory


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "2000000000"}),
        ("0::/", {"memory.max": "2000000000"}),
        ("5:cpu:/other\n4:memory:/docker/a1", {"memory/memory.limit_in_bytes": "2000000000"}),
    ],
)
def test_a_containers_limit_is_seen(tmp_path, groups, files):
    for name, text in ({"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory.container_bytes(tmp_path) == 2 * 10**9


def test_chunks_of_two_gigabytes_fit_in_eight(tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "machine_bytes", lambda: 64 * 10**9)
    array = zarr.create_array(tmp_path, shape=(32 * 10**6, 16), chunks=(16 * 10**6, 16), dtype="f8")
    assert tu.plan((array, array), tu.MMD(), engine=tu.Engine(memory="8GB")).workers == 1


@pytest.mark.skipif(os.name != "posix", reason="needs bash")
@pytest.mark.parametrize(
    ("variables", "options"),
    [
        ({"SLURM_MEM_PER_NODE": "8192"}, "--workers 4 --memory 8192MiB --checkpoint"),
        ({"SLURM_MEM_PER_CPU": "1000"}, "--workers 4 --memory 4000MiB --checkpoint"),
        ({}, "--workers 4 --checkpoint"),
    ],
)
def test_the_batch_script_takes_either_way_to_ask_for_memory(tmp_path, variables, options):
    (tmp_path / "streamtu").write_text('#!/bin/sh\nmkdir out.checkpoint\necho "$@"\n')
    (tmp_path / "streamtu").chmod(0o755)
    script = Path(__file__).parents[2] / "pipelines" / "cluster" / "mmd.sbatch"
    variables |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_CPUS_PER_TASK": "4"}
    subprocess.run(["bash", script, "x", "y", "out"], cwd=tmp_path, env=variables, check=True)
    assert options in (tmp_path / "out").read_text()


def test_a_terminal_without_arrows(monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252", newline=""))
    say("größe 1 → 2, θ")
    assert stream.buffer.getvalue() == "größe 1 -> 2, \\u03b8\n".encode("cp1252")


def test_a_cache_file_that_was_cut_short_is_made_again(tmp_path):
    (tmp_path / "loop.py").write_text(
        "from streamtu.numerics.simd import compiled\n@compiled\ndef one():\n    return 1\nassert one() == 1\n"
    )
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, tmp_path / "loop.py"], env=variables, check=True)
    (index,) = tmp_path.rglob("*.nbi")
    index.write_bytes(b"")
    subprocess.run([sys.executable, tmp_path / "loop.py"], env=variables, check=True)
    assert index.stat().st_size


CALLS = """
import multiprocessing
from concurrent.futures import ThreadPoolExecutor
import numpy as np, streamtu as tu, threadpoolctl

X, Y = np.random.default_rng(0).normal(size=(2, 30_000, 3))

def call(_=None):
    return tu.u_test((X, Y), tu.HSIC(), engine=tu.Engine("threads", workers=2)).to_dict()

def blas_threads():
    return {library["num_threads"] for library in threadpoolctl.threadpool_info() if library["user_api"] == "blas"}

before, alone = blas_threads(), call()
with ThreadPoolExecutor(3) as pool:
    assert list(pool.map(call, range(3))) == [alone] * 3
assert blas_threads() == before
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(call).get(60) == alone
"""


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
def test_calls_from_threads_and_from_a_forked_process_give_the_bits_of_a_lone_one():
    subprocess.run([sys.executable, "-c", CALLS], env=os.environ | {"OPENBLAS_NUM_THREADS": "2"}, check=True)


def test_the_machine_is_asked_for_its_memory_once(monkeypatch):
    known = memory.machine_bytes()
    monkeypatch.setattr(memory, "container_bytes", lambda root: pytest.fail("asked again"))
    assert memory.machine_bytes() == known
