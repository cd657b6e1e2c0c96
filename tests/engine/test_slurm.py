"""The examples in pipelines/cluster, on a real SLURM. `tox -e slurm` starts one and runs these."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import streamtu as tu
from pipelines.cluster.data import repeated_store

EXAMPLES = Path(__file__).parents[2] / "pipelines" / "cluster"
pytestmark = pytest.mark.skipif("STREAMTU_TEST_SLURM" not in os.environ, reason="run by tox -e slurm")


@pytest.mark.parametrize(
    "command",
    [
        ["sbatch", "--wait", "--cpus-per-task=2", "--mem=1G", EXAMPLES / "mmd.sbatch"],
        [sys.executable, EXAMPLES / "jobqueue.py", "--jobs=2", "--cores=1", "--memory=1GB", "--interface=lo"],
    ],
    ids=["sbatch", "jobqueue"],
)
def test_an_example_writes_the_result_that_threads_give(tmp_path, command):
    pair = tuple(repeated_store(tmp_path / name, 1_000_000, 16, seed) for seed, name in enumerate("xy"))
    done = subprocess.run([*command, *pair, "result.json"], cwd=tmp_path, timeout=300, check=False)
    assert done.returncode == 0, [log.read_text() for log in tmp_path.glob("slurm-*.out")]
    written, expected = json.loads((tmp_path / "result.json").read_text()), tu.u_test(pair, tu.MMD()).to_dict()
    for field in ("verdict", "pvalue", "statistic", "estimate", "block_estimates"):
        assert written[field] == expected[field]
    assert [path.name for path in tmp_path.glob("result*")] == ["result.json"]
